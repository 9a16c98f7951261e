"""For arbitrary JSON, bytes, keys and metadata, an entry is rebuilt equal or rejected."""

import pytest

from tests.support.project import entries_of
from tests.support.round_trip import FAMILIES, Inputs, check
from tests.support.trees import Tree, check_a_tree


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


@pytest.mark.parametrize("seed", range(24))
def test_trees_of_arrays_maps_and_lookups(project, seed):
    tree = Tree(seed)

    def back_to_kv():
        (project.folder / "kv.json").unlink()
        project.spec(tree.families, to="kv").run("copy")
        return project.dumped()

    accepted, tried = check_a_tree(tree, 40, project, project.sql, project.dump, back_to_kv)
    assert accepted > tried / 2, "rejecting everything would pass too"
