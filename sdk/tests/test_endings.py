import asyncio
import signal
import subprocess
import sys

import pytest
from conftest import eventually, live_tasks

import stockade
from stockade import aio


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


async def cancel(job):
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job


def test_leaving_the_context(on):
    with pytest.raises(KeyError), stockade.Sandbox(on=on) as box:
        assert [task["id"] for task in live_tasks()] == [box.id]
        raise KeyError
    assert box.show().status == "cancelled" and not live_tasks()


def test_closing_a_stream_kills_its_command(on):
    with stockade.Sandbox(on=on) as box:
        parts = box.stream("setsid sleep 600 & echo ready; wait")
        next(parts)
        eventually(lambda: box.exec(["pgrep", "sleep"]).ok)
        parts.close()
        eventually(lambda: not box.exec(["pgrep", "sleep"]).ok)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("call", ["box = Sandbox(on=on); input()", "run('sleep 600', on=on)"])
@pytest.mark.parametrize("place", ["Local()", "Service(sys.argv[1])"])
def test_killing_the_interpreter(served, place, call, number):
    program = f"import sys; from stockade import *; on = {place}; {call}"
    words = [sys.executable, "-c", program, served.socket]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as python:
        [task] = eventually(live_tasks)
        eventually(lambda: stockade.Task(task["id"]).show().status == "running")
        python.send_signal(number)
        assert stockade.Task(task["id"]).wait().status == "cancelled"


def test_a_restart_of_the_service_ends_nothing(served):
    with stockade.Sandbox(on=stockade.Service(served.url, served.token)) as box:
        box.write_file("a", "kept")
        served.stop()
        served.start()
        assert box.read_file("a") == b"kept"


async def test_cancelling_a_run(on):
    job = asyncio.create_task(aio.run("sleep 600", on=on))
    await until(live_tasks)
    await cancel(job)
    await until(lambda: not live_tasks())


async def test_cancelling_a_start(on):
    job = asyncio.create_task(aio.Sandbox(setup="sleep 600", on=on).start())
    await until(live_tasks)
    await cancel(job)
    assert not live_tasks()


async def test_cancelling_at_any_moment(on):
    async def work():
        async with aio.Sandbox(on=on) as box:
            await box.exec("sleep 600")

    for step in range(30):
        job = asyncio.create_task(work())
        await asyncio.sleep(step * 0.002)
        await cancel(job)
        assert not live_tasks()


async def test_cancelling_an_exec_leaves_the_sandbox(on):
    async with aio.Sandbox(on=on) as box:
        job = asyncio.create_task(box.exec("sleep 600"))
        while not (await box.exec(["pgrep", "sleep"])).ok:
            pass
        await cancel(job)
        while (await box.exec(["pgrep", "sleep"])).ok:
            pass


async def test_many_commands_run_at_once(on):
    async with aio.Sandbox(on=on) as box:
        meet = "touch at$$; until test $(ls | wc -l) = 50; do sleep 0.2; done"
        assert all(done.ok for done in await asyncio.gather(*(box.exec(meet) for _ in range(50))))
        async with box.fork() as twin:
            await twin.write_file("a", "b")
            chunk, result = [part async for part in twin.stream("cat a")]
            assert chunk.data == b"b" and result.ok
    assert [event async for event in twin.events()][-1]["type"] == "seal"
