"""Deployed wrappers and checkpoints hold a mapping's fingerprint, so it must never drift."""

import json

import pytest

import kvd1
from tests.release import CORPORA

RELEASED = [
    spec for corpus in CORPORA for spec in json.loads((corpus / "fingerprints.json").read_text())
]


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["name"])
def test_a_released_spec_keeps_its_fingerprint(project, released):
    project.spec(released["families"], to="cache")
    migration = kvd1.Migration(project.folder / "kvd1.toml")
    assert migration.mapping.fingerprint == released["fingerprint"]
