"""A task that is live, or stored."""

import os
from collections.abc import Generator

from .backend import Backend
from .local import Local
from .request import Path
from .results import Json, Result


class Task:
    def __init__(self, id: str, *, on: Backend | None = None) -> None:
        self.id = id
        self._on = on or Local()

    def show(self) -> Result:
        """Returns the task's present state."""
        return self._on.show(self.id)

    def wait(self) -> Result:
        """Waits for the task's end, and returns its result with its output."""
        return self._on.wait(self.id)

    def cancel(self, grace: float = 5) -> None:
        """Ends the task, and returns once its resources have been released."""
        self._on.cancel(self.id, grace)

    def remove(self) -> None:
        self._on.remove(self.id)

    def send(self, text: str) -> None:
        """Gives a harness's model a message."""
        self._on.send(self.id, text)

    def events(self) -> Generator[Json, None, None]:
        """Yields the journal's events from the start, as they are written, until the seal."""
        return self._on.events(self.id)

    def audit(self) -> Json:
        return self._on.audit(self.id)

    def turns(self) -> list[Json]:
        """Each model call, and what the task did before the next. Changes need `keep_turns`."""
        return list(self._on.turns(self.id)["turns"])

    def diff(self) -> list[Json]:
        return list(self._on.diff(self.id)["changes"])

    def apply(self, *paths: Path, markers: bool = False) -> Json:
        """Merges the task's files and commits into the host's, or only the files at `paths`.

        A conflict raises `Conflict`. Nothing is then written, unless `markers` is true.
        """
        return self._on.apply(self.id, [os.fspath(path) for path in paths], markers)

    def apply_as_branch(self, name: str) -> Json:
        """Takes the task's commits as a new branch, and leaves the working tree alone."""
        return self._on.apply_as_branch(self.id, name)

    def undo(self) -> Json:
        """Takes back the task's latest apply, which must be its workspace's latest too.

        Edits since then are kept. If they overlap, or a ref has moved, this raises `Conflict`.
        """
        return self._on.undo(self.id)

    def sync(self) -> Json:
        """Merges the host's newer commits and files into the live task, or raises `Conflict`."""
        return self._on.sync(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"
