"""A key template means the same in JavaScript as in Python."""

import json
import subprocess

from hypothesis import given
from hypothesis import strategies as st

from kvd1.spec.keys import parse_template
from tests.support.templates import KEYS, TEMPLATES, seeded
from tests.support.toolchain import environment


def test_javascript_splits_keys_as_python_does():
    cases = []

    @seeded
    @given(TEMPLATES, st.lists(KEYS | st.sampled_from(["1", "-1"]), min_size=6, max_size=6))
    def collect(text, values):
        try:
            template = parse_template(text)
        except ValueError:
            return
        key = template.key_for(values[: len(template.parts)])
        parts = template.match(key)
        cases.append((template.pattern, key, None if parts is None else list(parts)))

    collect()
    script = """const cases = JSON.parse(require("fs").readFileSync(0, "utf8"));
    console.log(JSON.stringify(cases.map(([p, key]) => new RegExp(p, "u").exec(key)?.slice(1))))"""
    done = subprocess.run(
        ["node", "-e", script],
        input=json.dumps(cases),
        capture_output=True,
        encoding="utf-8",
        env=environment(),
        check=True,
    )
    assert len(cases) > 50
    assert json.loads(done.stdout) == [parts for *_, parts in cases]
