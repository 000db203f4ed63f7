"""What can go wrong. Every error has a cause and a cure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .results import Result


class Error(Exception):
    def __init__(self, cause: str, cure: str, result: "Result | None" = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.cure = cure
        self.result = result
        """The task's or command's result, with its output so far. None if nothing ran."""

    def __str__(self) -> str:
        return f"{self.cause}\n  cure: {self.cure}" if self.cure else self.cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.cure, self.result)


class Refused(Error):
    """Bad input, no approval, or a layer that cannot be enforced. Nothing ran."""


class Unavailable(Error):
    """The program, the service or the sandbox cannot be reached."""


class Conflict(Error):
    """The host has changed too, so nothing was applied."""


class Failed(Error):
    """The task or command ran, and did not succeed."""


class TimedOut(Failed, TimeoutError):
    """The task or command ran out of wall time."""


class OutputLimit(Failed):
    """There was more to read than the caller allowed."""


class FileError(Error, OSError):
    """A file in the sandbox cannot be read or written."""


class FileNotFound(FileError, FileNotFoundError):
    pass


class FileForbidden(FileError, PermissionError):
    pass


class FileIsADirectory(FileError, IsADirectoryError):
    pass


def error_from(described: Mapping[str, Any]) -> Error:
    """The exception for the "error" that the command line or the service gives in JSON."""
    kind = described.get("kind")
    exception: type[Error] = Refused
    if kind in ("busy", "unavailable"):
        exception = Unavailable
    elif kind == "conflict" and described.get("conflicts"):  # The rest are about a task's state.
        exception = Conflict
    return exception(described["reason"], described["cure"])
