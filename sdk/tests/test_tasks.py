import pickle
import random
import subprocess
import sys

import pytest

import stockade
from stockade import Chunk, Sandbox


def test_run_gives_streams_and_endings(on):
    done = stockade.run("printf 'out\\377'; echo err >&2; exit 3", on=on)
    assert (done.status, done.returncode, done.ok) == ("exited", 3, False)
    assert (done.stdout, done.stderr) == (b"out\xff", b"err\n")
    assert stockade.run(["echo", "$HOME; --x"], on=on).check().text == "$HOME; --x\n"
    assert stockade.run("exit 125", on=on).returncode == 125
    with pytest.raises(stockade.TimedOut):
        stockade.run(["sleep", "60"], time=0.2, on=on).check()
    assert stockade.run("touch a", checks=["test -f a"], on=on).status == "success"
    assert stockade.run("touch a", checks=["test -f b"], on=on).status == "verify_failed"


def test_options_go_over_a_policy(on, tmp_path):
    (tmp_path / "p.toml").write_text("\ufeff[process.env]\r\nA = 'file'\r\nB = 'file'\r\n")
    for policy in (tmp_path / "p.toml", {"process": {"env": {"A": "file", "B": "file"}}}):
        assert stockade.run("echo $A $B", policy=policy, env={"B": "é"}, on=on).text == "file é\n"
    assert not stockade.run("touch a", policy="strict", on=on).ok
    assert not stockade.run(["cat", tmp_path / "p.toml"], on=on).ok
    assert stockade.run(["cat", tmp_path / "p.toml"], read=[tmp_path / "p.toml"], on=on).ok


def test_a_key_gives_one_task(on):
    key = f"key for {type(on).__name__}"
    first, second = (stockade.run("date +%N", key=key, on=on) for _ in range(2))
    assert (first.id, first.stdout) == (second.id, second.stdout)
    with pytest.raises(stockade.Refused):
        stockade.run("other", key=key, on=on)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memory": "lots"}, "lots"),
        ({"memroy": 1}, "no option memroy"),
        ({"policy": {"limit": {}}}, "limit"),
        ({"policy": "./missing.toml"}, "missing.toml"),
        ({"image": "missing"}, "no image missing"),
        ({"workspace": "/missing"}, "/missing"),
        ({"checks": "true"}, "one string"),
    ],
)
def test_bad_input_has_a_cause_and_a_cure(on, options, cause):
    for start in (stockade.run, Sandbox):
        with pytest.raises(stockade.Refused) as raised:
            start("true", on=on, **options)
        error = pickle.loads(pickle.dumps(raised.value))
        assert cause in error.cause and "/proc/" not in error.cause and error.cure


def test_what_cannot_be_reached_says_so(served):
    for on in (stockade.Local("/missing"), stockade.Service("http://127.0.0.1:1", "x")):
        with pytest.raises(stockade.Unavailable):
            stockade.run("true", on=on)
    with pytest.raises(stockade.Refused, match="token"):
        stockade.run("true", on=stockade.Service(served.url, "wrong"))
    assert stockade.run("true", on=stockade.Service(served.socket)).ok


def test_exec_and_stream(on):
    with Sandbox(on=on) as box:
        done = box.exec("cat; echo $A $PWD >&2", stdin=b"\0\xff", env={"A": "b"}, cwd="/tmp")
        assert (done.stdout, done.stderr) == (b"\0\xff", b"b /tmp\n")
        assert box.exec("true", stdin=bytes(1 << 20)).ok
        for time in (0.1, 1e-5, 0, -0.3):
            assert box.exec("sleep 60", time=time).status == "timeout"
        assert box.exec(["missing"]).returncode == 127
        assert box.exec("sleep 60 & echo left").text == "left\n"
        with pytest.raises(stockade.OutputLimit) as raised:
            box.exec(["yes"], most_output=4)
        assert raised.value.result.stdout == b"y\ny\n"
        with pytest.raises(stockade.Refused, match="ghost"):
            box.exec("true", user="ghost")

        parts = box.stream("echo one; until test -f go; do sleep 0.01; done; echo two >&2")
        assert next(parts) == Chunk("stdout", b"one\n")
        box.write_file("go", "")
        assert next(parts) == Chunk("stderr", b"two\n")
        assert next(parts).ok
    with pytest.raises(stockade.Unavailable):
        box.exec("true")


def test_files(on):
    data = random.Random(1).randbytes(5 << 20)
    with Sandbox(on=on) as box:
        for name in ("a b/$(c)/d", "-", "--help", "/tmp/é"):
            box.write_file(name, data)
            assert box.read_file(name) == data
        box.write_file("-", "short")
        assert box.read_file("-") == b"short"
        for kind, act in [
            (FileNotFoundError, lambda: box.read_file("missing")),
            (IsADirectoryError, lambda: box.read_file("/tmp")),
            (IsADirectoryError, lambda: box.write_file("/tmp", "")),
            (PermissionError, lambda: box.write_file("/usr/new", "")),
            (stockade.OutputLimit, lambda: box.read_file("--help", most=100)),
        ]:
            with pytest.raises(kind) as raised:
                act()
            assert raised.value.cure


def test_a_sandbox_is_ready_once_it_is_set_up(on):
    with Sandbox(setup="sleep 0.3; echo ready >made", on=on) as box:
        assert box.read_file("made") == b"ready\n"
    with pytest.raises(stockade.Failed):
        Sandbox(setup="exit 3", on=on)


def test_forks_part_ways(on):
    with Sandbox(on=on) as box:
        box.write_file("a", "shared")
        with box.fork() as twin:
            twin.exec("echo -n ' and more' >>a").check()
            assert (box.read_file("a"), twin.read_file("a")) == (b"shared", b"shared and more")


def test_events_audit_diff_and_apply(on, workspace):
    (workspace / "a").write_text("old")
    (workspace / "b").write_text("old")
    with Sandbox(workspace=workspace, on=on) as box:
        events = box.events()
        assert next(events)["type"] == "created"
        box.exec("echo new | tee a b").check()
        assert next(event for event in events if event["type"] == "exec")["argv"][0] == "/bin/sh"
    assert [*events][-1]["type"] == "seal"
    assert "/usr/bin/tee" in [program["path"] for program in box.audit()["programs"]]
    assert [change["path"] for change in box.diff()] == ["a", "b"]
    (workspace / "b").write_text("newer")
    with pytest.raises(stockade.Conflict, match="b: changed"):
        box.apply()
    box.apply("a")
    assert (workspace / "a").read_text() == "new\n"
    box.remove()
    with pytest.raises(stockade.Refused):
        stockade.Task(box.id, on=on).show()


def test_apply_merges_and_can_write_markers(on, workspace):
    (workspace / "a").write_text("1\n2\n3\n")
    (workspace / "b").write_text("old\n")
    task = stockade.Task(
        stockade.run("echo 4 >>a; echo task >b", workspace=workspace, on=on).id, on=on
    )
    (workspace / "a").write_text("0\n1\n2\n3\n")
    (workspace / "b").write_text("host\n")
    assert task.apply("a")["merged"] == ["a"]
    assert (workspace / "a").read_text() == "0\n1\n2\n3\n4\n"
    with pytest.raises(stockade.Conflict, match="the rest was applied"):
        task.apply(markers=True)
    assert (workspace / "b").read_text() == "<<<<<<< host\nhost\n=======\ntask\n>>>>>>> task\n"


def test_commits_of_a_live_task_are_merged_and_undone(on, workspace):
    def on_host(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=workspace, text=True)

    commit = "git -c user.name=a -c user.email=a@example.org commit -qam"
    on_host(f"seq 9 >f; git init -q; git add f; {commit} first")
    with Sandbox(workspace=workspace, on=on) as box:
        box.exec(f"echo task >>f; {commit} task").check()
        on_host(f"sed -i 1ihost f; {commit} host")
        assert [commit["subject"] for commit in box.apply()["commits"]] == ["task"]
        assert on_host("git status --short; git show HEAD:f | grep -v '[0-9]'") == "host\ntask\n"
        on_host("sed -i s/task/mine/ f")
        with pytest.raises(stockade.Conflict, match="since the apply"):
            box.undo()
        on_host("git checkout -q f")
        assert box.undo()["undone"]
        box.sync()
        assert box.exec("git status --short; head -1 f").check().stdout == b"host\n"
    assert on_host("git status --short; git log --format=%s") == "host\nfirst\n"
    box.apply()
    box.undo()
    assert on_host("git status --short; git log --format=%s") == "host\nfirst\n"


def test_only_a_change_on_the_host_is_a_conflict(on, workspace):
    with Sandbox(workspace=workspace, on=on) as box:
        for refused in (box.undo, stockade.Task(box.id, on=on).remove):
            with pytest.raises(stockade.Refused, match=box.id):
                refused()
    with pytest.raises(stockade.Refused, match="is not running"):
        box.send("Go.")


def test_only_a_disposable_task_goes_with_its_changes(on, workspace):
    kept = stockade.run("touch f", workspace=workspace, on=on)
    disposable = stockade.run("touch f", workspace=workspace, disposable=True, on=on)
    report = stockade.Local().report("gc", "--age=0")
    assert kept.id in [task["id"] for task in report["kept"]]
    assert disposable.id in [task["id"] for task in report["removed"]]


def test_harnesses(on, harness):
    local = stockade.Local()
    local.command("approve", "--digest", local.validate(harness)["digest"], str(harness))
    name = "shout" if isinstance(on, stockade.Service) else harness
    done = stockade.run_harness(name, {"is": "good"}, on=on)
    assert (done.status, done.output) == ("success", '{"IS": "GOOD"}')
    with Sandbox(harness=name, input="bad", on=on) as live:
        assert "check_ended" in [event["type"] for event in live.events()]
        assert not live.wait().checks[0]["passed"]
    with pytest.raises(stockade.Refused):
        stockade.run_harness(name, "good", digest="0" * 64, on=on)


def test_the_core_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import stockade, stockade.aio"], check=True)
