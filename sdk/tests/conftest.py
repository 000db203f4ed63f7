"""Run these with ./dev test, which gives them namespaces of their own and a clean environment."""

import json
import os
import pathlib
import subprocess
import time

import pytest

import stockade

DEBIAN = pathlib.Path(__file__).parents[2] / ".cache/programs/root.tar"


def pytest_configure():
    if "STOCKADE_HOME" not in os.environ or os.listdir("/proc/net/dev_snmp6") != ["lo"]:
        pytest.exit("these tests need a network of their own: ./dev test root 'RootPython.*'")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def live_tasks():
    return stockade.Local().report("ps")["tasks"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture(scope="session")
def debian():
    stockade.Local().command("image", "import", str(DEBIAN), "debian")
    return "debian"


class Served:
    url = "http://127.0.0.1:8391"

    def start(self):
        self.process = subprocess.Popen(
            ["stockade", "serve", "--listen", self.url[7:], *self.flags]
        )
        eventually(lambda: subprocess.run(["curl", "-fs", f"{self.url}/healthz"]).returncode == 0)

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture(scope="session")
def served():
    served = Served()
    served.socket = "/tmp/stockade.sock"
    served.flags = ["--socket", served.socket]
    served.token = stockade.Local().command("token", "operator").decode()
    served.start()
    yield served
    served.stop()


@pytest.fixture(params=["local", "service"])
def on(request):
    if request.param == "local":
        return stockade.Local()
    served = request.getfixturevalue("served")
    return stockade.Service(served.url, served.token)


@pytest.fixture
def harness(tmp_path):
    """It shouts its input, and succeeds if that had "good" in it."""
    folder = tmp_path / "shout"
    folder.mkdir()
    command = json.dumps(["/harness/shout"])
    (folder / "agent.toml").write_text(f"name = 'shout'\ncommand = {command}")
    (folder / "acceptance.toml").write_text("retries = 0\n[[checks]]\nmatches = 'GOOD'")
    (folder / "shout").write_text('#!/bin/sh\ntr a-z A-Z <"$STOCKADE_INPUT"')
    (folder / "shout").chmod(0o755)
    return folder
