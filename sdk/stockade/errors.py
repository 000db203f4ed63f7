"""What can go wrong. Every error has a cause and a cure."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .results import Result


class Error(Exception):
    def __init__(self, cause: str, cure: str, result: "Result | None" = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.cure = cure
        self.result = result
        """With the output so far, if there was a task or a command."""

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
    """It ran, and did not succeed."""


class TimedOut(Failed, TimeoutError):
    """It ran out of wall time."""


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
