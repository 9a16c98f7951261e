"""Misfits: entries that a live migration holds raw in D1 because the tables cannot take them."""

import base64
from collections.abc import Callable, Iterator
from itertools import groupby

from kvd1.entry import Entry, Reason, to_json, to_text
from kvd1.mapping.fit import parse_reason
from kvd1.state.statements import MISFIT_CHUNK_BYTES, ControlSql
from kvd1.stores.base import Row, Statement

_DECODERS: dict[str, Callable[[str], bytes]] = {
    "text": str.encode,
    "base64": base64.b64decode,
    "hex": bytes.fromhex,
}


def add_misfit(control: ControlSql, entry: Entry, reason: Reason) -> list[Statement]:
    value = entry.value
    text = to_text(value) if len(value) <= MISFIT_CHUNK_BYTES else None
    starts = range(0, len(value), MISFIT_CHUNK_BYTES)
    encoded = (base64.b64encode(value[at : at + MISFIT_CHUNK_BYTES]).decode() for at in starts)
    encoding, chunks = ("base64", encoded) if text is None else ("text", iter([text]))
    described = [encoding, entry.metadata, entry.expiration, "\t".join(reason)]
    return [
        Statement(control.misfit_add, (to_json([entry.key, number, *described]), chunk))
        for number, chunk in enumerate(chunks)
    ]


def read_misfits(rows: list[Row]) -> Iterator[tuple[Entry, Reason]]:
    """From the rows of `ControlSql.misfit_read`."""
    for key, group in groupby(rows, lambda row: row[0]):
        chunks = list(group)
        *_, encoding, metadata, expiration, reason = chunks[0]
        value = _DECODERS[encoding]("".join(chunk[1] for chunk in chunks))
        yield Entry(key, value, metadata, expiration), parse_reason(reason)
