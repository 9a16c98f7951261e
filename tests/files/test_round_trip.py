"""For arbitrary JSON, bytes, keys and metadata, an entry is rebuilt equal or rejected."""

import pytest

from tests.support.project import entries_of
from tests.support.round_trip import FAMILIES, Inputs, check


@pytest.mark.parametrize("seed", range(4))
def test_on_embedded_stores(project, seed):
    inputs = Inputs(seed)
    records = [inputs.record(number) for number in range(2500)]
    project.dump(records).spec(FAMILIES)
    rejected = project.json("copy", expect=1).found("rejected")
    assert project.json("verify", expect=1).counts.keys() == {"same", "rejected"}
    (project.folder / "kv.json").unlink()
    project.spec(FAMILIES, to="kv").run("copy")
    check(entries_of(records), rejected, project.dumped())
