"""Data that would be markup, if a report did not keep it as text."""

from tests.support.project import record, sessions

HOSTILE = "<img src=x onerror=document.title='hit'></code>[bold red]\x1b[2J|`*x*`"


def with_hostile_data(project):
    project.dump(sessions(30)).spec().run("copy")
    changed = record("session:u1:s1", {"status": HOSTILE})
    odd = [
        record(f"session:{HOSTILE}:1", {"n": HOSTILE}),
        record(f"session:{HOSTILE}:2", {HOSTILE: HOSTILE}),
        record(HOSTILE, ""),
    ]
    return project.dump([*sessions(30)[2:], changed, *odd])
