"""The package, for asyncio. Cancelling a call ends its task or command before it returns."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, Self, TypeVar, Unpack

from . import sandbox, task
from .backend import Backend
from .errors import Refused
from .interrupt import Interrupt, under
from .request import Command, ExecOptions, Options, Path
from .results import Chunk, Json, Result

T = TypeVar("T")


async def in_thread(
    work: Callable[[], T],
    undo: Callable[[T], object] | None = None,
    interrupt: Interrupt | None = None,
) -> T:
    """A thread for each call, since a pool would make long commands wait for each other.

    `undo` takes a value that came too late to be returned.
    """
    interrupt = interrupt or Interrupt()
    done: concurrent.futures.Future[tuple[T] | BaseException] = concurrent.futures.Future()

    def body() -> None:
        try:
            with under(interrupt):
                done.set_result((work(),))
        except BaseException as error:
            done.set_result(error)

    threading.Thread(target=body, daemon=True).start()
    ended = asyncio.wrap_future(done)
    try:
        outcome = await asyncio.shield(ended)
    except asyncio.CancelledError:
        interrupt.fire()
        while not ended.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        if undo and isinstance(late := ended.result(), tuple):
            await in_thread(lambda: undo(late[0]))
        raise
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]


async def _iterate(items: Generator[T, None, None]) -> AsyncGenerator[T, None]:
    interrupt = Interrupt()
    with contextlib.closing(items):
        while (item := await in_thread(lambda: next(items, None), None, interrupt)) is not None:
            yield item


async def run(
    command: Command,
    *,
    stdin: str | bytes | None = None,
    on: Backend | None = None,
    **options: Unpack[Options],
) -> Result:
    return await in_thread(lambda: sandbox.run(command, stdin=stdin, on=on, **options))


async def run_harness(
    harness: Path, input: Any = None, *, on: Backend | None = None, **options: Unpack[Options]
) -> Result:
    return await in_thread(lambda: sandbox.run_harness(harness, input, on=on, **options))


class Task:
    def __init__(self, id: str, *, on: Backend | None = None) -> None:
        self._stored = task.Task(id, on=on)

    @property
    def _task(self) -> task.Task:
        return self._stored

    @property
    def id(self) -> str:
        return self._task.id

    async def show(self) -> Result:
        return await in_thread(self._task.show)

    async def wait(self) -> Result:
        return await in_thread(self._task.wait)

    async def cancel(self, grace: float = 5) -> None:
        await in_thread(lambda: self._task.cancel(grace))

    async def remove(self) -> None:
        await in_thread(self._task.remove)

    async def send(self, text: str) -> None:
        await in_thread(lambda: self._task.send(text))

    def events(self) -> AsyncGenerator[Json, None]:
        return _iterate(self._task.events())

    async def audit(self) -> Json:
        return await in_thread(self._task.audit)

    async def turns(self) -> list[Json]:
        return await in_thread(self._task.turns)

    async def diff(self) -> list[Json]:
        return await in_thread(self._task.diff)

    async def apply(self, *paths: Path, markers: bool = False) -> Json:
        return await in_thread(lambda: self._task.apply(*paths, markers=markers))

    async def apply_as_branch(self, name: str) -> Json:
        return await in_thread(lambda: self._task.apply_as_branch(name))

    async def undo(self) -> Json:
        return await in_thread(self._task.undo)

    async def sync(self) -> Json:
        return await in_thread(self._task.sync)


class Sandbox(Task):
    """As `stockade.Sandbox`, but nothing runs until `async with` or `start`."""

    def __init__(
        self,
        command: Command | None = None,
        *,
        harness: Path | None = None,
        input: Any = None,
        on: Backend | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._started: sandbox.Sandbox | None = None
        self._make = lambda: sandbox.Sandbox(
            command, harness=harness, input=input, on=on, **options
        )

    @classmethod
    def of(cls, started: sandbox.Sandbox) -> Self:
        made = cls()
        made._started = started
        return made

    @property
    def _task(self) -> sandbox.Sandbox:
        if self._started is None:
            raise Refused("the sandbox has not started", "use async with, or await its start()")
        return self._started

    async def start(self) -> Self:
        if self._started is None:
            started = await in_thread(self._make, sandbox.Sandbox.close)
            self._started = started
        return self

    async def close(self) -> None:
        if self._started:
            await in_thread(self._started.close)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def fork(self, command: Command | None = None, **options: Unpack[Options]) -> "Sandbox":
        """The files are copied when the new sandbox is started."""
        twin = Sandbox()
        twin._make = lambda: self._task.fork(command, **options)
        return twin

    async def checkpoint(self) -> "Checkpoint":
        made = await in_thread(self._task.checkpoint, sandbox.Checkpoint.remove)
        return Checkpoint(made.id, on=made._on)

    def stream(
        self, command: Command, **options: Unpack[ExecOptions]
    ) -> AsyncGenerator[Chunk | Result, None]:
        return _iterate(self._task.stream(command, **options))

    async def exec(
        self, command: Command, *, most_output: int | None = None, **options: Unpack[ExecOptions]
    ) -> Result:
        return await in_thread(lambda: self._task.exec(command, most_output=most_output, **options))

    async def read_file(
        self, path: Path, *, user: str | None = None, most: int | None = None
    ) -> bytes:
        return await in_thread(lambda: self._task.read_file(path, user=user, most=most))

    async def write_file(self, path: Path, data: str | bytes, *, user: str | None = None) -> None:
        await in_thread(lambda: self._task.write_file(path, data, user=user))


class Checkpoint(Task):
    """As `stockade.Checkpoint`."""

    def __init__(self, id: str, *, on: Backend | None = None) -> None:
        self._stored: sandbox.Checkpoint = sandbox.Checkpoint(id, on=on)

    def fork(self, command: Command | None = None, **options: Unpack[Options]) -> Sandbox:
        """Nothing runs until the new sandbox is started."""
        twin = Sandbox()
        twin._make = lambda: self._stored.fork(command, **options)
        return twin
