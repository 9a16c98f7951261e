"""A few of the seeds that `python -m tests.faults.soak` runs."""

import pytest

from tests.faults.chaos import Chaos


@pytest.mark.parametrize("seed", [0, 5, 7])
def test_random_faults_and_kills_end_with_equal_stores(account, seed):
    chaos = Chaos(account, seed)
    chaos.run()
    assert chaos.seen.keys() - {"passing faults"}, "nothing stopped it"
