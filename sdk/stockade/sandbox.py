"""Starting tasks, and working in a live one."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Generator
from typing import Any, Self, Unpack

from .backend import Backend
from .errors import (
    FileError,
    FileForbidden,
    FileIsADirectory,
    FileNotFound,
    OutputLimit,
    Refused,
    Unavailable,
)
from .local import Local
from .request import Command, ExecOptions, Options, Path, Request, bytes_of, exec_of, words_of
from .results import Chunk, Result
from .task import Task

_FILE_ERRORS = {
    errno.ENOENT: (FileNotFound, "check the path; a relative one starts at the working directory"),
    errno.EACCES: (FileForbidden, "give a user who may, or change its mode"),
    errno.EROFS: (FileForbidden, "write in the workspace, $HOME or /tmp, or use an image"),
    errno.EISDIR: (FileIsADirectory, "name a file"),
}
# The task's own PATH could have one user run another's programs.
_PLAIN = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_WRITE = 'mkdir -p -- "$1" && shift && exec tee "$@" >/dev/null'


def run(
    command: Command,
    *,
    stdin: str | bytes | None = None,
    on: Backend | None = None,
    **options: Unpack[Options],
) -> Result:
    """Runs a command in a sandbox of its own. It raises only if nothing ran; see `Result.check`."""
    return (on or Local()).run(Request(options, words_of(command)), bytes_of(stdin))


def run_harness(
    harness: Path, input: Any = None, *, on: Backend | None = None, **options: Unpack[Options]
) -> Result:
    """Runs a folder, or a service's harness of that name, to a verdict. `input` is text or JSON."""
    return (on or Local()).run(Request(options, harness=os.fspath(harness), input=input), b"")


def _check_file(result: Result, path: str) -> None:
    if result.status != "exited":
        result.check()
    if result.ok:
        return
    said = result.stderr.decode(errors="replace").strip() or result.reason
    for code, (kind, cure) in _FILE_ERRORS.items():
        if said.endswith(os.strerror(code)):
            error = kind(f"{path}: {os.strerror(code)}", cure)
            error.errno = code
            raise error
    raise FileError(f"{path}: {said}", "check the path, and that there is room")


class Sandbox(Task):
    """A task that idles, or runs `command` or `harness`, until it is closed or Python ends.

    Its record is kept, so `diff`, `apply` and `audit` work afterwards.
    """

    def __init__(
        self,
        command: Command | None = None,
        *,
        harness: Path | None = None,
        input: Any = None,
        on: Backend | None = None,
        **options: Unpack[Options],
    ) -> None:
        words = [] if command is None else words_of(command)
        folder = os.fspath(harness) if harness else None
        self._start(on or Local(), Request(options, words, folder, input))

    def _start(self, on: Backend, request: Request) -> None:
        super().__init__(on.start(request), on=on)
        self._is_open = True

    @classmethod
    def of(cls, task: str, *, on: Backend | None = None) -> Self:
        """A live task that something else has started."""
        sandbox = cls.__new__(cls)
        Task.__init__(sandbox, task, on=on)
        sandbox._is_open = True
        return sandbox

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_open:
            self.cancel(0)
            self._is_open = False

    def remove(self) -> None:
        self.close()
        super().remove()

    def fork(self, command: Command | None = None, **options: Unpack[Options]) -> "Sandbox":
        """A new sandbox, from a copy of this one's files."""
        return Checkpoint(self.id, on=self._on).fork(command, **options)

    def checkpoint(self) -> "Checkpoint":
        """Keeps the sandbox's files as they are now. The checkpoint outlives the sandbox."""
        return Checkpoint(self._on.checkpoint(self.id), on=self._on)

    def stream(
        self, command: Command, **options: Unpack[ExecOptions]
    ) -> Generator[Chunk | Result, None, None]:
        """Output as it comes, and last the result. Closing it early kills the command."""
        try:
            with contextlib.closing(self._on.exec(self.id, exec_of(command, options))) as parts:
                for part in parts:
                    yield part if isinstance(part, Chunk) else part.unless_refused()
        except Unavailable as error:
            if not (state := self.show()).has_ended:
                raise
            cause = f"the sandbox {self.id} has ended: {state.reason}"
            raise Unavailable(cause, "start another", state) from error

    def exec(
        self, command: Command, *, most_output: int | None = None, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs a command. Past `most_output` bytes of either stream, kills it and raises."""
        kept = {"stdout": bytearray(), "stderr": bytearray()}
        with contextlib.closing(self.stream(command, **options)) as parts:
            while isinstance(part := next(parts), Chunk):
                kept[part.stream] += part.data
                if most_output is not None and len(kept[part.stream]) > most_output:
                    cause = f"there are more than {most_output} bytes of {part.stream}"
                    cut = (bytes(data[:most_output]) for data in kept.values())
                    so_far = Result({"id": self.id, "status": "limit", "reason": cause}, *cut)
                    raise OutputLimit(cause, "allow more, or read it in parts", so_far)
        return Result(part.json, bytes(kept["stdout"]), bytes(kept["stderr"]))

    def read_file(self, path: Path, *, user: str | None = None, most: int | None = None) -> bytes:
        """Reads a file as a process inside would. Raises `OutputLimit` past `most` bytes."""
        name = _operand(path)
        result = self.exec(["/bin/cat", "--", name], user=user, env=_PLAIN, most_output=most)
        _check_file(result, name)
        return result.stdout

    def write_file(self, path: Path, data: str | bytes, *, user: str | None = None) -> None:
        """Writes a file as a process inside would, and makes its directory."""
        name = _operand(path)
        whole = bytes_of(data)
        step = self._on.most_stdin
        for start in range(0, len(whole) or 1, step):
            operands = [posixpath.dirname(name) or ".", "-a" if start else "-i", "--", name]
            result = self.exec(
                ["/bin/sh", "-c", _WRITE, "sh", *operands],
                stdin=whole[start : start + step],
                user=user,
                env=_PLAIN,
            )
            _check_file(result, name)


class Checkpoint(Task):
    """Stored files that sandboxes can start from. The id may also be a turn, as in `ID@6`."""

    def fork(self, command: Command | None = None, **options: Unpack[Options]) -> Sandbox:
        """A new sandbox with these files. It runs `command`, or what the original ran."""
        words = [] if command is None else words_of(command)
        twin = Sandbox.__new__(Sandbox)
        twin._start(self._on, Request(options, words, fork=self.id))
        return twin


def _operand(path: Path) -> str:
    name = os.fspath(path)
    if not name:
        raise Refused("the path is empty", "name a file")
    return "./-" if name == "-" else name
