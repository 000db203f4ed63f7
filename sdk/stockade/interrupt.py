"""How a coroutine that is cancelled stops the blocking call that its thread is in."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Interrupted(BaseException):
    pass


class Interrupt:
    def __init__(self) -> None:
        self.fired = threading.Event()
        self._lock = threading.Lock()
        self._actions: list[Callable[[], object]] = []

    def fire(self) -> None:
        with self._lock:
            self.fired.set()
            for action in self._actions:
                action()

    @contextlib.contextmanager
    def armed(self, action: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._actions.append(action)
            if self.fired.is_set():
                action()
        try:
            yield
        finally:
            with self._lock:
                self._actions.remove(action)


_current: ContextVar[Interrupt | None] = ContextVar("interrupt", default=None)


@contextlib.contextmanager
def under(interrupt: Interrupt | None) -> Iterator[None]:
    """Sets what may interrupt the calls in this block. None, for cleaning up, is nothing."""
    token = _current.set(interrupt)
    try:
        yield
    finally:
        _current.reset(token)


def on_interrupt(action: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    interrupt = _current.get()
    return interrupt.armed(action) if interrupt else contextlib.nullcontext()


def pause(seconds: float) -> None:
    if (_current.get() or Interrupt()).fired.wait(seconds):
        raise Interrupted


def hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Bypasses TLS's own shutdown.
