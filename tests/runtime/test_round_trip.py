"""For arbitrary JSON, bytes, keys and metadata, an entry is rebuilt equal or rejected."""

import pytest

from tests.support.project import entries_of
from tests.support.round_trip import FAMILIES, WHOLE, Inputs, check
from tests.support.trees import Tree, check_a_tree


def test_on_the_real_runtime(real, runtime):
    inputs = Inputs(99)
    records = [inputs.record(number) for number in range(290)]
    # A bulk read hides the BOM of a document, whose rows hold the same JSON value without it.
    records = [
        r for r in records if r["key"].startswith(WHOLE) or not r["value"].startswith("\ufeff")
    ]
    real.kv.put(records)
    real.spec(FAMILIES)
    rejected = real.json("copy", expect=1).found("rejected")
    second, _ = runtime.new_stores()
    real.bind(second.id, real.d1.id, runtime.url)
    real.spec(FAMILIES, to="kv").run("copy")
    check(entries_of(records), rejected, second.entries())


@pytest.mark.parametrize("seed", range(100, 106))
def test_trees_within_d1s_limits(real, runtime, seed):
    tree = Tree(seed)

    def back_to_kv():
        second, _ = runtime.new_stores()
        real.bind(second.id, real.d1.id, runtime.url)
        real.spec(tree.families, to="kv").run("copy")
        return second.entries()

    accepted, tried = check_a_tree(tree, 15, real, real.d1.sql, real.kv.put, back_to_kv)
    assert accepted > tried / 2, "rejecting everything would pass too"
