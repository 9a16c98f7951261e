"""What people read: the terminal, the HTML page in a real browser, Markdown and the README."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest
from markdown_it import MarkdownIt

from tests.support.project import SESSIONS, record, sessions

HOSTILE = "<img src=x onerror=document.title='hit'></code>[bold red]\x1b[2J|`*x*`"
MEASURE = """<iframe src="plan.html" width="%d" onload="
  const page = this.contentDocument, all = (s) => [...page.querySelectorAll(s)];
  document.body.textContent = JSON.stringify({
    title: page.title, first: page.body.firstElementChild.innerText, text: page.body.innerText,
    headings: all('h2').map((h) => h.firstChild.data.trim()),
    active: all('img,script,link,a').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture
def hostile(project):
    project.dump(sessions(30)).spec().run("copy")
    changed = record("session:u1:s1", {"status": HOSTILE})
    odd = [
        record(f"session:{HOSTILE}:1", {"n": HOSTILE}),
        record(f"session:{HOSTILE}:2", {HOSTILE: HOSTILE}),
        record(HOSTILE, ""),
    ]
    return project.dump([*sessions(30)[2:], changed, *odd])


def in_browser(folder, width):
    browser = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    browser = os.environ.get("CHROME") or browser
    assert browser, "This test needs Chromium or Chrome on PATH, or its path in CHROME."
    (folder / "measure.html").write_text(MEASURE % width)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "measure.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(unescape(re.search("<body>(.*)</body>", page, re.S)[1]))


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_in_a_browser(hostile, width):
    hostile.run("plan", "--html", "plan.html", expect=1)
    page = in_browser(hostile.folder, width)
    assert (page["title"], page["active"], page["overflow"]) == ("kvd1 plan: test", 0, 0)
    assert "leave 1 different, 1 extra, 1 rejected, 1 unmatched" in page["first"]
    assert HOSTILE.replace("\x1b", "\\x1b") in page["text"]
    assert page["headings"] == [
        *("Mapping", "Counts", "An entry beside its rows", "Differs", "Extra", "Unmatched"),
        *("Rejected, by cause", "Sizes of values", "Cost"),
    ]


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


def test_probe_and_document(real):
    real.kv.put(sessions(150))
    real.spec(SESSIONS.replace("keep = true", 'keep = true\nwhy = "Read on <every> request"'))
    readme = real.folder / "README.md"
    readme.write_bytes(b"# Mine\r\n\r\nKeep this.\r\n")
    real.run("probe", expect=3)
    real.run("document", "--check", expect=1)
    real.run("document")
    real.run("document", "--check")
    assert "moving to D1" in readme.read_text()

    real.run("copy")
    figures = real.json("probe", "--reads", "4", "--column", "status").json
    assert "over REST" in figures["measured_from"]
    assert [(p["store"], p["operations"], p["runs"]) for p in figures["paths"]] == [
        ("KV", 1, 4),
        ("D1", 1, 4),
        ("KV", 151, 3),
        ("D1", 1, 3),
    ]
    assert figures["paths"][3]["rows_read"] >= 150
    readme.write_bytes(readme.read_bytes() + b"And this.\r\n")
    real.run("document", "--check", expect=1)
    real.run("document")
    text = readme.read_bytes().decode()
    assert text.startswith("# Mine\r\n\r\nKeep this.\r\n") and text.endswith("And this.\r\n")
    assert text.count("## Where") == 1 and "list by status" in text and "\\<every\\>" in text
