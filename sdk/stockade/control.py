"""An exec over a supervisor's control socket, which saves starting `stockade exec`."""

import contextlib
import errno
import json
import os
import select
import socket
import struct
from collections.abc import Generator, Sequence
from typing import IO, Literal, NamedTuple

from .errors import Refused, Unavailable
from .interrupt import hang_up, on_interrupt
from .request import Exec
from .results import Chunk, Json, Result

_HEADER = struct.Struct("=II")
_VERSION = 1
_LONGEST_MESSAGE = 16 << 20
_BLOCK = 1 << 16


def _gone() -> Unavailable:
    return Unavailable("the sandbox has ended", "start another")


class Place(NamedTuple):
    """A task's directory, and the socket of the launcher if only that can open it."""

    directory: str
    launcher: str | None

    @classmethod
    def of(cls, task: Json) -> "Place":
        return cls(task["directory"], task.get("launcher"))

    def open_journal(self) -> IO[bytes]:
        if self.launcher:
            return open(self.ask_launcher(wants_journal=True), "rb")
        return open(f"{self.directory}/journal.jsonl", "rb")

    def ask_launcher(self, wants_journal: bool) -> int:
        """A descriptor of the task's journal, or of a connection to its control socket."""
        *_, store, _, task = self.directory.split("/")
        with contextlib.closing(_Connection(is_to_launcher=True)) as link:
            try:
                link.connect(str(self.launcher))
            except OSError as error:
                cause = f"the launcher cannot be reached: {error}"
                raise Unavailable(cause, "have root start it") from error
            link.fds += [os.open("/", os.O_PATH), os.open("/proc/self/ns/mnt", os.O_RDONLY)]
            request = {"type": "reach", "store": store, "id": task, "wants_journal": wants_journal}
            with contextlib.suppress(ConnectionError):  # The reason for that is still to be read.
                link.send(request, link.fds)
            link.receive()
            return link.fds.pop()


class _Connection:
    def __init__(self, is_to_launcher: bool = False) -> None:
        self.is_to_launcher = is_to_launcher
        self.socket = socket.socket(socket.AF_UNIX)
        self.fds: list[int] = []

    def connect(self, path: str) -> None:
        self.fds.append(fd := os.open(path, os.O_PATH))  # It may be too long for an address.
        self.socket.connect(f"/proc/self/fd/{fd}")
        self.drop(fd)

    def open(self, place: Place) -> None:
        if place.launcher:
            connected = socket.socket(fileno=place.ask_launcher(wants_journal=False))
            self.socket.close()
            self.socket = connected
        else:
            self.connect(f"{place.directory}/control")

    def send(self, message: Json, fds: Sequence[int] = ()) -> None:
        body = json.dumps(message, ensure_ascii=False).encode(errors="surrogateescape")
        if len(body) > _LONGEST_MESSAGE:
            raise Refused("the command is longer than 16MiB", "pass it through stdin")
        frame = _HEADER.pack(_VERSION, len(body)) + body
        sent = socket.send_fds(self.socket, [frame[: _HEADER.size]], fds) if fds else 0
        self.socket.sendall(frame[sent:])

    def receive(self) -> Json:
        header, fds, _, _ = socket.recv_fds(
            self.socket, _HEADER.size, 4, socket.MSG_CMSG_CLOEXEC | socket.MSG_WAITALL
        )
        self.fds += fds
        if len(header) < _HEADER.size:
            raise _gone()
        size = _HEADER.unpack(header)[1]
        body = b""
        while len(body) < size:
            if not (more := self.socket.recv(size - len(body))):
                raise _gone()
            body += more
        message: Json = json.loads(body.decode(errors="replace"))
        if message["type"] == "failed":
            if message.get("code") in (errno.ENOENT, errno.ECONNREFUSED) and self.is_to_launcher:
                raise _gone()
            exception = Unavailable if message.get("kind") == "unavailable" else Refused
            raise exception(message["cause"], message["cure"] or "run fewer commands at once")
        return message

    def drop(self, fd: int) -> None:
        self.fds.remove(fd)
        os.close(fd)

    def close(self) -> None:
        hang_up(self.socket)  # A fork of this process may hold the socket open too.
        self.socket.close()
        for fd in self.fds:
            os.close(fd)


def _exchange(link: _Connection, stdin: bytes) -> Generator[Chunk | Result, None, None]:
    first = link.receive()
    if first["type"] != "streams":
        yield Result(first["result"])
        return
    feed, unread, out, err = (link.fds[first[n]] for n in ("input", "unread", "output", "error"))
    outputs: dict[int, Literal["stdout", "stderr"]] = {out: "stdout", err: "stderr"}
    link.drop(unread)
    poller = select.poll()
    for fd in (link.socket.fileno(), out, err):
        poller.register(fd, select.POLLIN)
    if unsent := memoryview(stdin):
        os.set_blocking(feed, False)
        poller.register(feed, select.POLLOUT)
    else:
        link.drop(feed)

    result = None
    while result is None or outputs:
        for fd, _ in poller.poll():
            if fd in outputs:
                if data := os.read(fd, _BLOCK):
                    yield Chunk(outputs[fd], data)
                    continue
                del outputs[fd]
            elif fd == feed:
                try:
                    unsent = unsent[os.write(feed, unsent) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if unsent:
                    continue
                link.drop(feed)
            elif (result := link.receive().get("result")) is None:
                continue
            poller.unregister(fd)
    yield Result(result)


def execute(place: Place, exec: Exec) -> Generator[Chunk | Result, None, None]:
    """Closing the generator hangs up, and the supervisor then kills all of the command."""
    settings = exec.settings
    with contextlib.closing(_Connection()) as link:
        try:
            link.open(place)
            link.send(
                {
                    "type": "exec",
                    "command": exec.command,
                    "environment": [f"{k}={v}" for k, v in settings.get("env", {}).items()],
                    **{name: settings.get(name, "") for name in ("user", "cwd", "time")},
                }
            )
            with on_interrupt(lambda: hang_up(link.socket)):
                yield from _exchange(link, exec.stdin)
        except (FileNotFoundError, ConnectionError) as error:
            raise _gone() from error
