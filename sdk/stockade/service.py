"""Tasks of a `stockade serve`, here or elsewhere."""

import base64
import contextlib
import json
import os
import ssl
import threading
import time
import urllib.parse
from collections.abc import Generator, Sequence

import tomllib

from .errors import Error, Refused, Unavailable
from .interrupt import under
from .request import Exec, Path, Request, merged
from .results import Chunk, Json, Result
from .wire import Wire


def _route(task: str, rest: str = "") -> str:
    if "@" in task:
        raise Refused(f"{task} is a turn, which a service can only fork", "name the task")
    return f"tasks/{urllib.parse.quote(task, safe='')}{rest}"


def _read_policy(name: str) -> Json:
    if "/" not in name and "." not in name:
        return {"extends": [name]}
    try:
        with open(os.path.expanduser(name), encoding="utf-8-sig") as file:
            text = file.read()
        return dict(json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text))
    except (OSError, ValueError) as error:
        raise Refused(f"{name}: {error}", "name a policy in TOML or JSON") from error


def _new_task(request: Request) -> Json:
    options = request.options
    if options.get("name"):
        raise Refused("a service's tasks have no names", "use labels")
    policy = _read_policy(request.named_policy) if request.named_policy else {}
    workspace = options.get("workspace")
    body = {
        "command": request.command or None,
        "harness": request.harness,
        "input": None if request.input is None else request.input_text,
        "fork": request.fork,
        "sync": True if options.get("sync") else None,
        "policy": merged(policy, request.document) or None,
        "workspace": workspace and os.fspath(workspace),
        "checks": list(options.get("checks") or ()) or None,
        "labels": dict(options.get("labels") or {}) or None,
        "digest": options.get("digest"),
        "disposable": True if options.get("disposable") else None,
    }
    return {key: value for key, value in body.items() if value is not None}


class Service:
    """`address` is a URL, or the path of its socket, where no token is needed."""

    most_stdin = 2 << 20

    def __init__(
        self, address: Path, token: str | None = None, *, tls: ssl.SSLContext | None = None
    ) -> None:
        self._wire = Wire(os.fspath(address), token, tls)

    def run(self, request: Request, stdin: bytes) -> Result:
        if stdin:
            raise Refused("a service's task has no stdin", "use Sandbox.exec, which has")
        task = self.start(request)
        try:
            return self.wait(task)
        except BaseException:
            self._abandon(task)
            raise

    def start(self, request: Request) -> str:
        key = request.options.get("key")
        with under(None):
            headers = {"Idempotency-Key": urllib.parse.quote(key)} if key else {}
            state = Result(self._wire.call("POST", "tasks", _new_task(request), headers))
        try:
            tied = threading.Event()
            threading.Thread(target=self._tie, args=[state.id, tied], daemon=True).start()
            tied.wait()
            while not state.json.get("started"):
                state = Result(self._wire.call("GET", _route(state.id, "?wait=300&until=started")))
        except BaseException:
            self._abandon(state.id)
            raise
        if state.has_ended and not state.json["command_started"]:
            state.check()
        return state.id

    def exec(self, task: str, exec: Exec) -> Generator[Chunk | Result, None, None]:
        stdin = base64.b64encode(exec.stdin).decode()
        body = {"command": exec.command, "stdin_base64": stdin, **exec.settings}
        events = self._wire.events("POST", _route(task, "/exec/stream"), body)
        try:
            for name, data in events:
                if name == "end":
                    yield Result(data)
                else:
                    yield Chunk("stdout" if name == "stdout" else "stderr", base64.b64decode(data))
        except Refused as error:
            if self.show(task).has_ended:
                raise Unavailable(error.cause, error.cure) from None
            raise
        finally:
            events.close()

    def show(self, task: str) -> Result:
        return Result(self._wire.call("GET", _route(task)))

    def wait(self, task: str) -> Result:
        while not (state := Result(self._wire.call("GET", _route(task, "?wait=300")))).has_ended:
            pass
        return Result(state.json, self._output(task, "stdout"), self._output(task, "stderr"))

    def cancel(self, task: str, grace: float) -> None:
        with under(None):
            self._wire.call("POST", _route(task, "/cancel"), {"grace_ms": round(grace * 1000)})

    def remove(self, task: str) -> None:
        self._wire.call("DELETE", _route(task))

    def send(self, task: str, text: str) -> None:
        self._wire.call("POST", _route(task, "/messages"), {"text": text})

    def events(self, task: str) -> Generator[Json, None, None]:
        with contextlib.closing(self._wire.events("GET", _route(task, "/events"))) as events:
            yield from (data for name, data in events if name != "end")

    def audit(self, task: str) -> Json:
        return self._wire.call("GET", _route(task, "/audit"))

    def turns(self, task: str) -> Json:
        return self._wire.call("GET", _route(task, "/turns"))

    def checkpoint(self, task: str) -> str:
        raise Refused("a service makes no checkpoints", "fork the sandbox, or one of its turns")

    def diff(self, task: str) -> Json:
        return self._wire.call("GET", _route(task, "/diff"))

    def apply(self, task: str, paths: Sequence[str], markers: bool) -> Json:
        body: Json = {"paths": list(paths)}
        if markers:
            body["markers"] = True
        return self._wire.call("POST", _route(task, "/apply"), body)

    def apply_as_branch(self, task: str, name: str) -> Json:
        return self._wire.call("POST", _route(task, "/apply"), {"branch": name})

    def undo(self, task: str) -> Json:
        return self._wire.call("POST", _route(task, "/undo"))

    def sync(self, task: str) -> Json:
        return self._wire.call("POST", _route(task, "/sync"))

    def _output(self, task: str, stream: str) -> bytes:
        whole = bytearray()
        while True:
            route = _route(task, f"/output?stream={stream}&offset={len(whole)}")
            with self._wire.open("GET", route) as reply:
                if not (piece := reply.read()):
                    return bytes(whole)
            whole += piece

    def _abandon(self, task: str) -> None:
        with contextlib.suppress(Error):
            self.cancel(task, 0)

    def _tie(self, task: str, tied: threading.Event) -> None:
        """Holds the connection whose loss ends the task, and makes it anew after a restart."""
        while True:
            try:
                with self._wire.open("POST", _route(task, "/tie")) as reply:
                    tied.set()
                    while reply.read1():
                        pass
                if self.show(task).has_ended:
                    return
            except Unavailable:
                time.sleep(1)
            except Error:
                return
            finally:
                tied.set()
