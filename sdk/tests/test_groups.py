import os
import signal
import subprocess
import sys
import time

import pytest
from conftest import live_tasks

import stockade


def test_an_image_is_built_and_run_as_a_group(debian, workspace):
    (workspace / "Dockerfile").write_text("FROM debian\nARG WORD\nRUN echo $WORD >/word\n")
    built = stockade.build_image(".", "worded", args={"WORD": "one"})
    assert [step["cached"] for step in built["steps"]] == [False]
    (workspace / "compose.yaml").write_text("services: {a: {image: $IMAGE, command: sleep 99}}")
    with stockade.Group("compose.yaml", variables={"IMAGE": "worded"}) as group:
        assert list(group) == ["a"]
        assert group["a"].exec("cat /word").stdout == b"one\n"
    assert not live_tasks()


def test_a_request_of_the_file_needs_a_grant(debian, workspace):
    (workspace / "compose.yaml").write_text("services: {a: {image: debian, volumes: ['..:/up']}}")
    assert "--read" in stockade.Group.read("compose.yaml")["needs"][0]["cure"]
    with pytest.raises(stockade.Refused, match="services.a.volumes"):
        stockade.Group("compose.yaml")


def test_a_group_ends_with_python(debian, workspace):
    (workspace / "compose.yaml").write_text("services: {a: {image: debian, command: sleep 99}}")
    script = "import stockade; stockade.Group('compose.yaml'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as python:
        python.stdout.readline()
        assert live_tasks()
        os.kill(python.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while live_tasks() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not live_tasks()
