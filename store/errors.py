"""The ways in which a call can be refused. Each face (REST, OTLP, CLI) maps them to its own statuses."""


class NotFound(Exception):
    """The named thing does not exist."""


class Conflict(Exception):
    """The call is well formed, but clashes with what is stored."""


class Invalid(Exception):
    """One field of the call is wrong. The message says how to mend it."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message


class StorageUnavailable(Exception):
    """The database is locked, full or unreachable. The same call may work later."""
