import re

from tests.support.toolchain import ROOT


def test_the_demo_passes_and_prints_what_the_readme_shows(project):
    ran = project.json("demo")
    steps = {step["command"] for step in ran.json["steps"]}
    assert {"plan", "resume", "verify", "cutover", "rollback", "cleanup"} < steps
    shown = re.search(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert [line for line in shown.splitlines() if line not in [*ran.err.splitlines(), "…"]] == []
