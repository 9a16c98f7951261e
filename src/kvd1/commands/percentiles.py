"""How `probe` and `shadow` sum up a list of times."""

import math
from collections.abc import Collection


def percentile(times: Collection[float], percent: int) -> float:
    """By nearest rank, so it is always a time that was measured."""
    return round(sorted(times)[math.ceil(len(times) * percent / 100) - 1], 2)
