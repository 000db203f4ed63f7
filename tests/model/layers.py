"""Takes random steps with Stockade and with a model of `cp -a` copies, and compares the two.

  layers.py STOCKADE DIRECTORY STEPS SEED... [--shrink]

A SEED may be a range, such as 1-100. --shrink cuts a failure down to the steps that it needs.
"""

import base64
import contextlib
import functools
import http.server
import json
import os
import random
import select
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, namedtuple
from dataclasses import dataclass

import model
import trees

IS_ROOT = os.getuid() == 0
PATIENCE = 120  # Seconds.
PROGRAM = ["/usr/bin/python3", "-IS", "/trees.py"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

# A step's choices follow from its own seed, so it does much the same when others are left out.
# Steps of one chain act on the newest task that they can.
Step = namedtuple("Step", "kind seed is_chained")
WEIGHTS = {
    "edit": 30, "exec": 3, "edit_host": 8, "run": 4, "end": 5, "checkpoint": 10, "fork": 7,
    "resume": 6, "look": 4, "diff": 4, "rm": 3, "gc": 2, "gc_meanwhile": 2, "gc_by_age": 1,
    "kill_supervisor": 3, "kill_command": 5, "turn": 8,
}  # fmt: skip
# Repeated, each makes a stack deep enough to be squashed.
CHAINS = [
    ["edit", "checkpoint"],
    ["edit", "fork"],
    ["edit", "end", "fork"],
    ["edit", "end", "resume"],
    ["edit_host", "run", "end"],
    ["edit", "turn"],
]


def plan(seed, length):
    chance = random.Random(seed)
    kinds = [(kind, False) for kind in chance.choices(list(WEIGHTS), WEIGHTS.values(), k=length)]
    for number in range(seed, seed + 1 + length // 100):
        at = chance.randrange(len(kinds))
        links = CHAINS[number % len(CHAINS)]
        chain = ["fork_with_turns" if "turn" in links else "fork", *links * 10]
        kinds[at:at] = [(kind, True) for kind in chain]
    kinds[:0] = [("fill_host", False)] + 3 * [("edit_host", False)] + [("run", False)]
    return [Step(kind, chance.getrandbits(32), is_chained) for kind, is_chained in kinds]


class Provider(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = b'{"usage": {"prompt_tokens": 1, "completion_tokens": 1}}'
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n")
        self.wfile.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


@functools.cache
def provider_settings():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"""[providers.local]
        api = "openai"
        base_url = "http://localhost:{server.server_port}/v1"
        models.m = {{input = 0, output = 0}}"""


class Mismatch(Exception):
    pass


def expect_same(what, seen, wanted):
    lines = [
        f"  {path!a}\n    stockade: {seen.get(path)}\n    model:    {wanted.get(path)}"
        for path in sorted(seen.keys() | wanted.keys())
        if seen.get(path) != wanted.get(path)
    ]
    if lines:
        raise Mismatch("\n".join([f"{what} differs", *lines[:8]]))


def children_of(process, then=lambda: None):
    """Yields a pidfd for each. Calls `then` once they are known."""
    with contextlib.ExitStack() as owned:
        children = []
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as file:
            for pid in file.read().split():
                with contextlib.suppress(ProcessLookupError):
                    children.append(os.pidfd_open(int(pid)))
                    owned.callback(os.close, children[-1])
        then()
        yield from children


@dataclass
class Task:
    name: str
    id: str
    files: model.Files
    base: str
    is_checkpoint: bool = False
    has_check: bool = False
    keeps_turns: bool = False
    turn_of: str | None = None  # For a turn, the id of its task.
    client: subprocess.Popen | None = None  # While the task is live.

    def is_removable(self):
        return not self.client and not self.turn_of


class Trial:
    def __init__(self, stockade, directory):
        self.stockade, self.top = stockade, directory
        self.host = model.Files(f"{directory}/host")
        self.inside = {"workspace": ".", "grant": "/grant", "home": "~", "tmp": "/tmp"}
        self.environment = {
            "PATH": "/usr/sbin:/usr/bin:/bin",
            "HOME": f"{directory}/home",
            "STOCKADE_HOME": f"{directory}/state",
        }
        self.tasks, self.log, self.processes, self.collectors = [], [], [], []
        self.seconds = {}  # How long each command last took, which says when to kill it.
        self.counts = Counter()
        for path in ("home", "model", *(f"host/{area}" for area in model.AREAS)):
            os.makedirs(f"{directory}/{path}")
        os.mkdir(f"{directory}/state", 0o700)
        with open(f"{directory}/state/config.toml", "w") as file:
            file.write(provider_settings())

    def spawn(self, *words):
        self.log.append("stockade " + " ".join(words))
        place = {"cwd": f"{self.host.top}/workspace", "env": self.environment}
        self.processes = [process for process in self.processes if process.returncode is None]
        self.processes.append(subprocess.Popen([self.stockade, *words], **place, **PIPES))
        return self.processes[-1]

    def finish(self, process, text=""):
        out, err = process.communicate(text.encode(), PATIENCE)
        if process.returncode != 0:
            raise Mismatch(f"{process.args[1]} exited with {process.returncode}: {err.decode()}")
        return out

    def report(self, *words):
        began = time.monotonic()
        out = self.finish(self.spawn(*words, "--json"))
        self.seconds[words[0]] = time.monotonic() - began
        return json.loads(out)

    def stored(self):
        lists = self.report("ps", "-a"), self.report("ps", "--checkpoints")
        return {task["id"]: task for found in lists for task in found["tasks"]}

    def ask(self, client, area, *action, is_exec=False):
        line = json.dumps([self.inside[area], *action]) + "\n"
        if is_exec:
            answer = self.finish(client, line)
        else:
            with contextlib.suppress(BrokenPipeError):
                os.write(client.stdin.fileno(), line.encode())
            is_ready = select.select([client.stdout], [], [], PATIENCE)[0]
            answer = client.stdout.readline() if is_ready else b""
        if not answer:
            client.kill()
            raise Mismatch(f"the task does not answer: {client.stderr.read().decode()}")
        if "error" in (reply := json.loads(answer)):
            raise Mismatch(f"{action[0]} failed in the task: {reply['error']}")
        return reply["result"]

    def compare(self, task, client=None):
        for area in model.AREAS:
            seen = self.ask(client or task.client, area, "list")
            expect_same(f"{area} of {task.name}", seen, trees.listing(f"{task.files.top}/{area}"))
        self.counts["trees"] += 1

    def compare_diff(self, task):
        report = self.report("diff", task.id)
        seen = {}
        for change in report["changes"] + report["held_back"]:
            exact = os.fsdecode(base64.b64decode(change.get("path_base64", "")))
            seen[exact or change["path"]] = change.get("change")
        expect_same(f"diff of {task.name}", seen, self.changes(task))
        self.counts["diffs"] += 1

    def changes(self, task):
        return model.changes(task.base, f"{task.files.top}/workspace")

    def compare_by_fork(self, task):
        client = self.spawn("fork", "--name", "look", task.id, "--", *PROGRAM, "serve")
        self.compare(task, client)
        self.finish(client)
        self.report("rm", "look")

    def pick(self, is_fit=lambda task: True):
        fit = [task for task in self.tasks if is_fit(task)]
        if self.step.is_chained or self.random.random() < 0.4:
            return fit[-1] if fit else None
        return min(fit, key=lambda t: random.Random(self.name + t.name).random(), default=None)

    def live(self):
        return self.pick(lambda task: task.client)

    def add(self, id, parent, **more):
        """Models a new task or checkpoint. With no parent, it starts from the host."""
        top = f"{self.top}/model/{self.name}"
        model.copy((parent.files if parent else self.host).top, top)
        if not parent:
            model.copy(f"{top}/workspace", f"{top}-base")
        task = Task(self.name, id, model.Files(top), parent.base if parent else f"{top}-base")
        task.files.inherit_links(parent.files if parent else self.host, is_host=not parent)
        if parent:
            task.has_check, task.keeps_turns = parent.has_check, parent.keeps_turns
        vars(task).update(more)
        self.tasks.append(task)
        return task

    def spawn_task(self, command, source=None, may_add=True):
        """Returns the client, and what its options add to the Task."""
        words = [command, "--name", source.name if command == "resume" else self.name]
        if command == "run":
            words += ["--confinement", "auto", "--copy", f"{self.host.top}/grant:/grant"]
            words += ["--read", f"{trees.__file__}:/trees.py"]
        if IS_ROOT and self.random.random() < 0.3:
            words += ["--user", self.random.choice(["root", "user"])]
        added = {}
        if may_add and not (source and source.has_check) and self.random.random() < 0.1:
            words += ["--check", " ".join([*PROGRAM, "check"])]
            added["has_check"] = True
        if may_add and (self.step.kind == "fork_with_turns" or self.random.random() < 0.1):
            words += ["--provider", "local", "--keep-turns"]
            added["keeps_turns"] = True
        words += [source.id] if source else []
        return self.spawn(*words, "--", *PROGRAM, "serve"), added

    def start(self, command, source=None):
        began = time.monotonic()
        client, added = self.spawn_task(command, source)
        self.ask(client, "tmp", "list")
        self.seconds[command] = time.monotonic() - began
        task = source
        if command != "resume":
            task = self.add(self.report("show", self.name)["id"], source)
        vars(task).update(added, client=client)
        self.compare(task)
        live = [task for task in self.tasks if task.client]
        if len(live) > 4:
            self.end(live[0])

    def end(self, task):
        self.finish(task.client)
        task.client = None
        if task.has_check:
            seen = self.report("show", task.id)["checks"][0]["feedback"].split()[0]
            wanted = trees.digest(f"{task.files.top}/workspace")
            expect_same(f"the check of {task.name}", {"digest": seen}, {"digest": wanted})
            self.counts["checks"] += 1
        self.compare_diff(task)

    def edit(self, files, areas, act, is_host=False, most=6):
        for _ in range(self.random.randint(1, most)):
            area = self.random.choice(areas)
            # Squashing is hardest where a task has moved or replaced directories of its base.
            chooser = model.Chooser(files, area, self.random, is_host)
            for action in chooser.choose(self.step.is_chained):
                self.log.append(f"  {area}: {' '.join(ascii(word)[:60] for word in action)}")
                if act(area, action) == "copied":
                    if IS_ROOT:
                        raise Mismatch("a directory could not be renamed")
                    action[0] = "move_by_copy"
                files.act(area, *action)

    def step_edit(self):
        if task := self.live():
            self.log.append(f"in {task.name}:")
            areas = ["workspace"] * (9 if self.step.is_chained else 2) + list(model.AREAS)
            self.edit(task.files, areas, lambda area, action: self.ask(task.client, area, *action))
            self.compare(task)

    def step_exec(self):
        def act(area, action):
            client = self.spawn("exec", task.id, "--", *PROGRAM, "serve")
            return self.ask(client, area, *action, is_exec=True)

        if task := self.live():
            self.edit(task.files, model.AREAS, act, most=1)
            self.compare(task)

    def step_fill_host(self):
        for area in 5 * ["workspace"] + ["grant"]:
            for action in model.Chooser(self.host, area, self.random, True).edit_nest():
                self.log.append(f"on the host, {area}: {action[:2]!a}")
                self.host.act(area, *action)

    def step_edit_host(self):
        self.log.append("on the host:")
        areas = ["workspace", "workspace", "grant"]
        self.edit(self.host, areas, lambda *_: None, is_host=True, most=8)
        if task := self.live():
            self.compare(task)

    def step_run(self):
        self.start("run")

    def step_end(self):
        if task := self.live():
            self.end(task)

    def step_checkpoint(self):
        if task := self.pick(lambda task: not task.is_checkpoint):
            self.compare_diff(
                self.add(self.report("checkpoint", task.id)["id"], task, is_checkpoint=True)
            )

    def step_fork(self):
        if task := self.pick():
            self.start("fork", task)

    step_fork_with_turns = step_fork

    def step_turn(self):
        if task := self.pick(lambda task: task.client and task.keeps_turns):
            reply = self.ask(task.client, "tmp", "call_model", "")
            expect_same("the model's reply", {"status": reply.split()[1]}, {"status": "200"})
            number = self.report("turns", task.id)["turns"][-1]["turn"]
            turn = self.add(f"{task.id}@{number}", task, is_checkpoint=True, turn_of=task.id)
            self.compare_diff(turn)
            self.counts["turns"] += 1

    def step_resume(self):
        if task := self.pick(lambda task: not task.client and not task.is_checkpoint):
            self.start("resume", task)

    def step_look(self):
        if task := self.pick():
            self.compare_by_fork(task)

    def step_diff(self):
        if task := self.pick():
            self.compare_diff(task)

    def step_rm(self):
        if task := self.pick(Task.is_removable):
            self.report("rm", task.id)
            self.drop(task)

    def drop(self, task):
        task.files.close()
        self.tasks = [other for other in self.tasks if task.id not in (other.id, other.turn_of)]

    def step_gc(self):
        expect_same("what gc removed", {"tasks": self.report("gc")["removed"]}, {"tasks": []})

    def step_gc_meanwhile(self):
        self.collectors.append(self.spawn("gc"))

    def step_gc_by_age(self):
        report = self.report("gc", "--age", "0")
        removed, freed = ({task["id"] for task in report[key]} for key in ("removed", "freed"))
        for task in list(self.tasks):
            if task.id in removed:
                expect_same(f"the removed task {task.name}", {}, self.changes(task))
                self.drop(task)
            elif task.id in freed:
                trees.remove(f"{task.files.top}/tmp")
                os.mkdir(f"{task.files.top}/tmp")

    def pause_within(self, command):
        time.sleep(self.random.random() * self.seconds.get(command, 0.05))

    def kill_supervisor(self, client):
        for child in children_of(client):
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(child, signal.SIGKILL)
                self.counts["killed supervisors"] += 1

    def kill_command(self, client):
        """Returns once its supervisor has gone too, since that may still make a task."""
        os.kill(client.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, client.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for child in children_of(client, then=client.kill):
            if not select.select([child], [], [], PATIENCE)[0]:
                raise Mismatch("a supervisor outlives its client")
        self.counts["killed commands"] += 1

    def adopt(self, parent):
        """After a kill, a new task or checkpoint may exist or not. If it does, it is whole."""
        known = {task.id for task in self.tasks}
        for id, found in self.stored().items():
            if id not in known:
                is_checkpoint = found["status"] == "checkpoint"
                if not is_checkpoint:
                    self.spawn("wait", id).communicate(timeout=PATIENCE)
                task = self.add(id, parent, is_checkpoint=is_checkpoint)
                self.compare_diff(task)
                self.compare_by_fork(task)

    def step_kill_supervisor(self):
        moment = self.random.choice(["idle", "checkpoint", "end", "run", "fork", "resume"])
        if moment in ("run", "fork", "resume"):
            return self.kill_start(moment, self.kill_supervisor)
        if not (task := self.live()):
            return
        others = [self.spawn("checkpoint", task.id)] if moment == "checkpoint" else []
        if moment == "end":
            task.client.stdin.close()
            task.client.stdin = None
        self.pause_within("checkpoint")
        self.log.append(f"kill the supervisor of {task.name} ({moment})")
        self.kill_supervisor(task.client)
        for process in (task.client, *others):
            process.communicate(timeout=PATIENCE)
        task.client = None
        self.adopt(task)
        self.compare_diff(task)

    def kill_start(self, command, kill):
        source = None
        if command != "run":
            source = self.pick(lambda t: command == "fork" or not (t.client or t.is_checkpoint))
            if not source:
                return
        # Whether a resumed task would keep a new option depends on the moment of the kill.
        client, _ = self.spawn_task(command, source, may_add=False)
        self.pause_within(command)
        self.log.append(f"{kill.__name__} of that")
        kill(client)
        client.communicate(timeout=PATIENCE)
        self.adopt(source)
        if command == "resume":
            self.spawn("wait", source.id).communicate(timeout=PATIENCE)
            self.compare_diff(source)
            self.compare_by_fork(source)

    def step_kill_command(self):
        command = self.random.choice(["checkpoint", "checkpoint", "fork", "resume", "gc", "rm"])
        if command in ("fork", "resume"):
            return self.kill_start(command, self.kill_command)
        task = self.pick(Task.is_removable if command == "rm" else lambda t: not t.is_checkpoint)
        if not task:
            return
        process = self.spawn(command, *([] if command == "gc" else [task.id]))
        self.pause_within(command)
        self.log.append("kill_command of that")
        self.kill_command(process)
        process.communicate()
        self.adopt(task)
        if command == "rm" and task.id not in self.stored():
            return self.drop(task)
        self.compare_diff(task)
        self.compare_by_fork(task)

    def take(self, steps):
        for self.step in steps:
            self.random, self.name = random.Random(self.step.seed), f"t{self.step.seed:08x}"
            collectors, self.collectors = self.collectors, []
            getattr(self, f"step_{self.step.kind}")()
            for collector in collectors:
                self.finish(collector)
        for collector in self.collectors:
            self.finish(collector)
        # The oldest go first, so that each later one is seen after its ancestors have gone.
        for task in [task for task in self.tasks if not task.turn_of]:
            if task.client:
                self.end(task)
            for one in self.tasks:
                if task.id in (one.id, one.turn_of):
                    self.compare_by_fork(one)
            self.report("rm", task.id)
        self.report("gc", "--age", "0")
        for name in ("tasks", "layers"):
            place = f"{self.top}/state/{name}"
            left = os.listdir(place) if os.path.exists(place) else []
            expect_same(f"what is left in {name}/", dict.fromkeys(left, "present"), {})

    def clean_up(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for task in self.tasks:
            task.files.close()
        for id in self.stored():
            self.spawn("rm", "--force", id).communicate()


def attempt(stockade, directory, steps):
    """Returns the trial, and what went wrong or None."""
    trial = Trial(stockade, directory)
    try:
        trial.take(steps)
        return trial, None
    except (Mismatch, subprocess.TimeoutExpired) as failure:
        return trial, "\n".join([*trial.log[-150:], f"MISMATCH: {failure}"])
    finally:
        trial.clean_up()
        trees.remove(directory)


def kind_of(failure):
    return failure.partition("\nMISMATCH: ")[2].split()[0]


def shrink(stockade, directory, steps, failure):
    size = len(steps) // 2
    while size:
        for start in reversed(range(0, len(steps), size)):
            fewer = steps[:start] + steps[start + size :]
            print(f"shrinking: trying {len(fewer)} steps", file=sys.stderr, flush=True)
            found = attempt(stockade, directory, fewer)[1]
            if found and kind_of(found) == kind_of(failure):
                steps, failure = fewer, found
        size //= 2
    return failure


def main(stockade, directory, length, *words):
    os.umask(0o022)
    ranges = [word.split("-") for word in words if word != "--shrink"]
    failures = 0
    for seed in (seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)):
        place, steps = f"{directory}/{seed}", plan(seed, int(length))
        trial, failure = attempt(stockade, place, steps)
        if failure and "--shrink" in words:
            failure = shrink(stockade, place, steps[: steps.index(trial.step) + 1], failure)
        counts = ", ".join(f"{count} {what}" for what, count in sorted(trial.counts.items()))
        print(f"{failure}\nseed {seed} FAILED" if failure else f"seed {seed} matched: {counts}")
        sys.stdout.flush()
        failures += bool(failure)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
