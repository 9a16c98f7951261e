"""The base errors. A message gives the subject and the cause; `hint`, the next step.

Kvd1Error
├── UsageError            bad usage, spec, config or input file
├── GateError             a safety check refused
└── StoreError            a store failed
    ├── TransientError    worth repeating; a write may have landed
    │   └── OverloadedError
    ├── QuotaError
    ├── CursorError
    └── SqlError          D1 ran the batch and rolled it back
"""


class Kvd1Error(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(Kvd1Error):
    pass


class GateError(Kvd1Error):
    pass


class StoreError(Kvd1Error):
    pass


class TransientError(StoreError):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message, "When the store answers again, repeat the command.")
        self.wait = wait


class OverloadedError(TransientError):
    """A smaller or later request may succeed."""


class QuotaError(StoreError):
    pass


class CursorError(StoreError):
    """KV no longer accepts a listing's cursor."""


class SqlError(StoreError):
    pass
