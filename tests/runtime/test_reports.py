"""What `probe` measures, and what `document` writes into a README."""

from tests.support.project import SESSIONS, sessions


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
