"""Deployed wrappers and checkpoints hold a mapping's fingerprint, so it must never drift."""

import json

import pytest

from tests.release import CORPUS

RELEASED = json.loads((CORPUS / "fingerprints.json").read_text())


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["name"])
def test_a_released_spec_keeps_its_fingerprint(project, released):
    status = project.spec(released["families"]).json("status")
    assert status.json["mapping"] == released["fingerprint"]
