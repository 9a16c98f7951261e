"""One check that kvd1 may write must not cover writes that go on for longer than R."""

import json
import subprocess

from tests.support.toolchain import environment

# A clock that each write moves on by 400 ms.
_SCRIPT = """
let now = 0;
Date.now = () => now;
const began = [];
const keys = Array.from({ length: 250 }, (_, n) => `k${n}`);
const write = async () => { began.push(now); now += 400; };
const { result } = await writeEach(keys, (key) => key, write);
console.log(JSON.stringify({ began, failed: result.unsuccessful_keys }));
"""


def test_it_stops_starting_writes_and_reports_the_rest_as_failed(project):
    project.bind("a" * 32, "b" * 32)
    project.spec().run("gateway")
    code = (project.folder / "kvd1-gateway/gateway.js").read_text()
    printed = subprocess.check_output(
        ["node", "--input-type=module"], input=code + _SCRIPT, text=True, env=environment()
    )
    done = json.loads(printed)
    assert 0 < max(done["began"]) < 15_000
    assert done["failed"] == [f"k{n}" for n in range(len(done["began"]), 250)]
