"""Spares a long pass most of the garbage collector's work."""

import gc


class Freezer:
    """Hides the objects that exist, mostly modules, from the garbage collector until it is closed.

    Otherwise every few batches set off a search of them all. Collecting less often instead would
    cost memory, since a finished HTTP request is in a cycle with its body.
    """

    def __init__(self) -> None:
        self._has_frozen = False

    def freeze(self) -> None:
        if not (self._has_frozen or gc.get_freeze_count()):  # a host's own freeze must stand
            gc.freeze()
            self._has_frozen = True

    def close(self) -> None:
        if self._has_frozen:
            gc.unfreeze()
