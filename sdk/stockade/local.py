"""Tasks on this machine, through the command line."""

import contextlib
import errno
import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import IO, Unpack

from . import control
from .errors import Conflict, Error, Refused, Unavailable, error_from
from .interrupt import on_interrupt, pause, under
from .request import Exec, Options, Path, Request
from .results import Chunk, Json, Result

Client = subprocess.Popen[bytes]
Finished = subprocess.CompletedProcess[bytes]

_USUAL_CURE = "see stockade doctor"
# How a message names the policy that this module passes in memory.
_IN_MEMORY = re.compile(r"/proc/self/fd/\d+(:\d+)*: ")


def _kill(client: Client) -> None:
    client.kill()  # Its supervisor then cancels the task.


def _let_finish(client: Client) -> None:
    client.wait()


def _error_in(finished: Finished, otherwise: type[Error] = Refused) -> Error:
    """The error that a command printed as JSON. Its stdout must hold no output of a task."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        described = json.loads(finished.stdout)["error"]
        reason, cure = _IN_MEMORY.sub("", described["reason"]), described["cure"]
        return error_from(described | {"reason": reason, "cure": cure or _USUAL_CURE})
    return _error_on_stderr(finished, otherwise)


def _error_on_stderr(finished: Finished, exception: type[Error] = Refused) -> Error:
    """An `exception` that quotes a command's stderr. A task cannot choose its class."""
    said = _IN_MEMORY.sub("", finished.stderr.decode(errors="replace"))
    causes = re.findall(r"^stockade: (.*)", said, re.MULTILINE)
    cures = re.findall(r"^  cure: (.*)", said, re.MULTILINE) or [_USUAL_CURE]
    cause = "; ".join(causes) or said or f"it exited with {finished.returncode}"
    return exception(cause, cures[-1])


def _result_in(text: bytes, stdout: bytes = b"", stderr: bytes = b"") -> Result:
    fields = json.loads(text)
    fields["reason"] = _IN_MEMORY.sub("", fields["reason"])
    return Result(fields, stdout, stderr).unless_refused()


@contextlib.contextmanager
def _memory_file(text: str = "") -> Iterator[IO[bytes]]:
    with open(os.memfd_create("stockade"), "w+b") as file:
        file.write(text.encode(errors="surrogateescape"))
        file.flush()
        yield file


def _path_of(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _policy_words(request: Request, document: IO[bytes]) -> list[str]:
    options = request.options
    words = []
    if request.named_policy:
        words.append(f"--policy={request.named_policy}")
    elif options.get("policy") is None and not request.harness and not request.fork:
        words.append("--policy=default")
    words.append(f"--policy={_path_of(document)}")
    if options.get("workspace") is not None:
        words.append(f"--workspace={os.fspath(options['workspace'])}")
    return words


def _run_words(request: Request, document: IO[bytes]) -> list[str]:
    options = request.options
    words = ["fork", request.fork] if request.fork else ["run"]
    words += ["--quiet", f"--tie={os.getpid()}", *_policy_words(request, document)]
    words += [f"--check={check}" for check in options.get("checks") or ()]
    words += [f"--label={key}={value}" for key, value in (options.get("labels") or {}).items()]
    words += [f"--{n}={options.get(n)}" for n in ("name", "key", "digest") if options.get(n)]
    words += [f"--{flag}" for flag in ("disposable", "sync") if options.get(flag)]
    if request.harness:
        words += [os.path.join(".", request.harness), "--input-file=-"]
    return words


class Local:
    """`home` stands for STOCKADE_HOME. Relative paths start at `directory`."""

    most_stdin = sys.maxsize

    def __init__(
        self, program: Path = "stockade", *, home: Path | None = None, directory: Path | None = None
    ) -> None:
        self._program = program
        self._home = {"STOCKADE_HOME": os.path.abspath(home)} if home else {}
        self._directory = directory
        self._places: dict[str, control.Place] = {}

    def command(self, *words: str) -> bytes:
        """Runs any command of `stockade`, and returns its stdout."""
        finished = self._call(words)
        if finished.returncode != 0:
            raise _error_on_stderr(finished)
        return finished.stdout

    def report(self, verb: str, *words: str) -> Json:
        """Runs a command with --json, and returns what it prints, parsed."""
        finished = self._call([verb, "--json", "--quiet", *words])
        if finished.returncode != 0:
            raise _error_in(finished)
        report: Json = json.loads(finished.stdout)
        return report

    def report_under(self, options: Options, verb: str, *words: str) -> Json:
        """As `report`, for a command that takes a policy and has no default one."""
        request = Request(options)
        with _memory_file(json.dumps(request.document)) as document:
            policy = [w for w in _policy_words(request, document) if w != "--policy=default"]
            finished = self._call([verb, "--json", "--quiet", *policy, *words], files=[document])
        if finished.returncode != 0:
            raise _error_in(finished)
        return dict(json.loads(finished.stdout))

    def validate(self, harness: Path | None = None, **options: Unpack[Options]) -> Json:
        """What `stockade validate` says: the `digest`, and the whole `policy`."""
        request = Request(options, harness=os.fspath(harness) if harness else None)
        with _memory_file(json.dumps(request.document)) as document:
            words = _policy_words(request, document)
            if request.harness:
                words.append(os.path.join(".", request.harness))
            else:
                words[0] = words[0].removeprefix("--policy=")
            finished = self._call(["validate", "--json", "--quiet", *words], files=[document])
        if finished.returncode != 0:
            raise _error_in(finished)
        return dict(json.loads(finished.stdout))

    def run(self, request: Request, stdin: bytes) -> Result:
        finished, result = self._launch(request, [], stdin)
        if not result:
            raise _error_on_stderr(finished, Unavailable)
        return _result_in(result, finished.stdout, finished.stderr)

    def start(self, request: Request) -> str:
        words = ["--detach", "--json"]
        abandon: Callable[[Client], object] = _let_finish
        if not request.options.get("name") and not request.options.get("key"):
            name = f"python-{secrets.token_hex(6)}"  # The id is not known until set-up ends.
            words.append(f"--name={name}")

            def abandon(client: Client) -> None:
                while True:
                    was_last = client.poll() is not None
                    self._call(["cancel", "--grace=0", name])
                    if was_last:
                        return

        finished, _ = self._launch(request, words, b"", abandon)
        if not finished.stdout or "error" in json.loads(finished.stdout):
            raise _error_in(finished)
        task = _result_in(finished.stdout)
        if "directory" not in task.json:
            task.check()
        self._places[task.id] = control.Place.of(task.json)
        return task.id

    def exec(self, task: str, exec: Exec) -> Generator[Chunk | Result, None, None]:
        return control.execute(self._place_of(task), exec)

    def show(self, task: str) -> Result:
        return Result(self.report("show", "--", task))

    def wait(self, task: str) -> Result:
        logs = self._call(["logs", "--quiet", "--follow", "--", task])
        if logs.returncode != 0:
            raise _error_on_stderr(logs)
        return Result(self.show(task).json, logs.stdout, logs.stderr)

    def cancel(self, task: str, grace: float) -> None:
        self._places.pop(task, None)
        with under(None):
            self.report("cancel", f"--grace={grace:g}", "--", task)

    def remove(self, task: str) -> None:
        self.report("rm", "--", task)

    def send(self, task: str, text: str) -> None:
        self.report("send", "--", task, text)

    def events(self, task: str) -> Generator[Json, None, None]:
        with self._place_of(task).open_journal() as journal:
            idle = 0
            while True:
                if (line := journal.readline()).endswith(b"\n"):
                    event = json.loads(line)
                    yield event
                    if event["type"] == "seal":
                        return
                    continue
                journal.seek(-len(line), os.SEEK_CUR)
                pause(0.02)
                if (idle := idle + 1) % 100 == 0:
                    self.show(task)  # This seals the journal if the supervisor has died.

    def audit(self, task: str) -> Json:
        return self.report("audit", "--", task)

    def turns(self, task: str) -> Json:
        return self.report("turns", "--", task)

    def checkpoint(self, task: str) -> str:
        with under(None):  # Or the checkpoint could be stored with nobody knowing its id.
            return str(self.report("checkpoint", "--", task)["id"])

    def diff(self, task: str) -> Json:
        return self.report("diff", "--", task)

    def apply(self, task: str, paths: Sequence[str], markers: bool) -> Json:
        flags = ["--markers"] if markers else []
        return self._merge(["apply", "--json", "--quiet", *flags, "--", task, *paths])

    def apply_as_branch(self, task: str, name: str) -> Json:
        return self._merge(["apply", "--json", "--quiet", f"--branch={name}", "--", task])

    def undo(self, task: str) -> Json:
        return self._merge(["undo", "--json", "--quiet", "--", task])

    def sync(self, task: str) -> Json:
        return self._merge(["sync", "--json", "--quiet", "--", task])

    def _merge(self, words: Sequence[str]) -> Json:
        finished = self._call(words)
        if finished.returncode != 0:
            raise _error_in(finished, Conflict if finished.returncode == 1 else Refused)
        return dict(json.loads(finished.stdout))

    def _place_of(self, task: str) -> control.Place:
        return self._places.get(task) or control.Place.of(self.show(task).json)

    def _launch(
        self,
        request: Request,
        more: list[str],
        stdin: bytes,
        abandon: Callable[[Client], object] = _kill,
    ) -> tuple[Finished, bytes]:
        """Runs `stockade run`. The result goes to a file, since a task could forge stdout."""
        with _memory_file(json.dumps(request.document)) as document, _memory_file() as result:
            words = [*_run_words(request, document), *more, f"--result={_path_of(result)}"]
            if request.command:
                words += ["--", *request.command]
            if request.harness:
                stdin = b"" if request.input is None else request.input_text.encode()
            return self._call(words, stdin, [document, result], abandon), result.read()

    def _call(
        self,
        words: Sequence[str],
        stdin: bytes = b"",
        files: Sequence[IO[bytes]] = (),
        abandon: Callable[[Client], object] = _kill,
    ) -> Finished:
        try:
            client = subprocess.Popen(
                [self._program, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[file.fileno() for file in files],
                cwd=self._directory,
                env=os.environ | self._home if self._home else None,
                start_new_session=True,
            )
        except ValueError as error:
            raise Refused("an argument holds a NUL", "take it out") from error
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise Refused("the command is too long", "pass the rest through stdin") from error
            is_program = error.filename == os.fspath(self._program)
            cure = "install it on the PATH" if is_program else "check Local's directory, and ulimit"
            raise Unavailable(f"stockade cannot be started: {error}", cure) from error
        with client:
            try:
                with on_interrupt(threading.Thread(target=abandon, args=[client]).start):
                    stdout, stderr = client.communicate(stdin)
            except BaseException:
                abandon(client)
                raise
        return Finished(words, client.returncode, stdout, stderr)
