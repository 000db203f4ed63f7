"""An exec over a supervisor's control socket, which saves starting `stockade exec`."""

import contextlib
import json
import os
import select
import socket
import struct
from collections.abc import Generator
from typing import Literal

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


class _Connection:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.fds: list[int] = []

    def open(self, directory: str) -> None:
        self.fds.append(os.open(directory, os.O_PATH))  # Its path may be too long for an address.
        self.socket.connect(f"/proc/self/fd/{self.fds[0]}/control")
        self.drop(self.fds[0])

    def send(self, message: Json) -> None:
        body = json.dumps(message, ensure_ascii=False).encode(errors="surrogateescape")
        if len(body) > _LONGEST_MESSAGE:
            raise Refused("the command is longer than 16MiB", "pass it through stdin")
        self.socket.sendall(_HEADER.pack(_VERSION, len(body)) + body)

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


def execute(directory: str, exec: Exec) -> Generator[Chunk | Result, None, None]:
    """Closing the generator hangs up, and the supervisor then kills all of the command."""
    settings = exec.settings
    with contextlib.closing(_Connection()) as link:
        try:
            link.open(directory)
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
