"""What people read: the terminal and Markdown."""

from markdown_it import MarkdownIt

from tests.support.project import sessions


def test_markup_and_escape_codes_stay_text(hostile, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    said = hostile.run("plan", "--markdown", "plan.md", expect=1).out
    assert "[bold red]\\x1b[2J" in said and "\x1b[2J" not in said
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(
        (hostile.folder / "plan.md").read_text()
    )
    assert "&lt;img src=x" in rendered and "<img" not in rendered and "<em>" not in rendered


def test_plan_warns_before_a_free_quota_would_be_spent(project):
    project.dump(sessions(1500)).spec().run("copy")
    (project.folder / "kv.json").unlink()
    ran = project.spec(to="kv").json("plan")
    assert ran.json["cost"]["copy"]["kv_writes"] == 1500
    assert any("KV writes" in note and "1,000 a day" in note for note in ran.json["notes"])
