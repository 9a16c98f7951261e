"""One state of the model. A value is the number of the write that made it."""

from typing import NamedTuple

from kvd1.protocol.modes import Mode

NOTHING = frozenset()


class Write(NamedTuple):
    """A call, or a push, that has not ended or may yet land."""

    value: int
    steps: tuple  # those left, each a store and whether the call needs it to succeed
    marks_dirty: bool = False
    abandoned: bool = False  # its caller has given up, and only its first step can still land
    overlaps: frozenset = NOTHING  # the writes that ran beside it, any of which may win
    awaited: bool = False  # the CLI's wait will not end before it has
    by_relay: bool = False
    early: bool = False  # a push by `refresh`, or by a write that goes through


class Process(NamedTuple):
    """The CLI, or a relay."""

    step: str
    value: int | None = None  # what it has read
    seq_moved: bool = False  # whether the key has been journalled since it last read the seq

    def seeing_a_new_seq(self):
        return self._replace(seq_moved=self.step != "idle")


class World(NamedTuple):
    mode: Mode = Mode.KV
    modes_in_use: frozenset = frozenset([Mode.KV])  # some wrapper may begin a call in each
    kv: int = 0
    stale: frozenset = NOTHING  # earlier values that a read of KV may still give
    d1: int = -1  # no write made this, so it is never legal
    dirty: bool = False
    stamp: int = 0
    writes: tuple = ()
    begun: int = 0
    may_push_early: bool = False  # it happens at most once, which keeps the states few
    legal: frozenset = frozenset([0])  # what a read may give, once every write has ended
    cli: Process = Process("publish")
    goal: tuple | None = None  # the `ladder.Step` that the CLI is taking
    checkpoint: str | None = None  # how far its gate's pass had come: "marked" or "done"
    relay: Process = Process("idle")

    def written_to_kv(self, value):
        return self._replace(kv=value, stale=(self.stale | {self.kv}) - {value})

    def journalled(self, value, dirty):
        # A process that has read no seq has none to compare, which keeps the states few.
        cli_looks = self.checkpoint == "marked" or self.cli.step in WATCHING_THE_SEQ
        return self._replace(
            d1=value,
            dirty=self.dirty or dirty,
            stamp=max(self.stamp, value),
            cli=self.cli._replace(seq_moved=cli_looks),
            relay=self.relay.seeing_a_new_seq(),
        )

    def readable_in_kv(self):
        return self.stale | {self.kv}


WATCHING_THE_SEQ = frozenset(["read dirty", "read value", "push", "clear"])
