"""Files as people save them, and files that only their owner can read."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from kvd1 import limits
from kvd1.errors import StoreError, UsageError

FREE_SPACE = "Free some space, then repeat the command."


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 or UTF-16 text, with or without a BOM, in any line ending."""
    try:
        with path.open("rb") as raw:
            head = raw.read(4)
        with path.open(encoding=json.detect_encoding(head)) as file:
            yield file
    except UnicodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 or UTF-16 text.",
            "Check that it is the right file, and save it as UTF-8.",
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def read_config(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(limits.CONFIG_CHARS + 1)
    if len(text) > limits.CONFIG_CHARS:
        raise UsageError(
            f"{path} is over {limits.CONFIG_CHARS:,} characters, the limit for a spec or config.",
            "Check that this is the right file.",
        )
    return text


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that hold users' data."""
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path, *, secret: bool = False) -> Iterator[TextIO]:
    """Write `path` whole or not at all. `secret` makes it private to its owner."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        opener = private if secret else None
        with open(draft, "w", encoding="utf-8", newline="", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if is_disk_full(error):
            raise StoreError(f"Cannot write {path}: the disk is full.", FREE_SPACE) from error
        raise UsageError(f"Cannot write {path}: {error.strerror}.", "Check the path.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: Path, text: str, *, secret: bool = False) -> None:
    with replacing(path, secret=secret) as file:
        file.write(text)


def refuse_to_replace(export: Path) -> None:
    """Raises if a file is in the way of an export."""
    if export.exists():
        raise UsageError(
            f"{export} already exists, and may be the only copy of its values.", "Name a new file."
        )
