"""Runs CPython's own tests and stress-ng's stressors in a task and outside one, and compares.

Usage: compare.py STOCKADE [SUITE OR STRESSOR...]

Outside is bubblewrap, as an ordinary user, with no filter and no network, so that the suites can
harm nothing. It fails if a difference is not in the table of docs/ordinary.md.
"""

import fnmatch
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

SUITES = """test_os test_posix test_signal test_subprocess test_fork1 test_wait3 test_wait4
test_resource test_fcntl test_ioctl test_pty test_openpty test_fileio test_shutil test_tempfile
test_pathlib test_stat test_mmap test_select test_selectors test_epoll test_poll test_socket
test_socketserver test_pwd test_grp""".split()
STRESSORS = """access affinity aio aiol alarm chdir chmod chown clock close copy-file dentry dir
dnotify dup epoll eventfd fallocate fault fcntl fifo flock fsize fstat futex get getdent getrandom
handle hrtimers inotify io-uring ioprio itimer kcmp key kill landlock lease link lockf madvise
membarrier memfd mincore mknod mlock mmap mprotect mq mremap msg msync nanosleep nice open
personality pidfd pipe pkey poll prctl pthread ptrace pty readahead rename rlimit rseq schedpolicy
seal seccomp seek sem sem-sysv sendfile shm shm-sysv sigfd sigpending sigq sigsuspend sock sockabuse
sockfd sockpair splice symlink sync-file sysinfo tee timer timerfd udp unshare userfaultfd utime
vfork vm-rw vm-splice wait xattr yield""".split()
OUTSIDE = """setpriv --reuid=65534 --regid=65534 --clear-groups bwrap
--unshare-all --die-with-parent
--ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin --symlink usr/lib /lib
--symlink usr/lib64 /lib64 --proc /proc --dev /dev --ro-bind /sys /sys""".split()
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def run(place, script, scratch):
    own = Path(tempfile.mkdtemp(dir=scratch))
    own.chmod(0o1777)
    inside = [sys.argv[1], "run", "-q", "--mode", "none", "--cwd", "/tmp", "--"]
    outside = [*OUTSIDE, "--bind", own, "/tmp", "--chdir", "/tmp"]
    return subprocess.run(
        [*(inside if place == "inside" else outside), "timeout", "-k5", "600", "sh", "-c", script],
        env=ENVIRONMENT | {"STOCKADE_HOME": f"{scratch}/state"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def outcomes(place, name, scratch):
    if name not in SUITES:
        script = f"stress-ng --{name} 1 --{name}-ops 200 --timeout 2 --verify 2>&1"
        ran = run(place, script, scratch)
        skipped = ran.returncode in (0, 3, 4) and re.search("skip", ran.stdout)
        return {name: ("skipped" if skipped else "failed" if ran.returncode else "ok", ran.stdout)}
    # Vsock is not confined by a network namespace.
    script = (
        f"/usr/bin/python3 -m test {name} -i '*VSOCK*' --junit-xml /tmp/r.xml >&2; cat /tmp/r.xml"
    )
    found = {}
    for case in ElementTree.fromstring(run(place, script, scratch).stdout).iter("testcase"):
        bad = [part for part in case if part.tag in ("failure", "error", "skipped")]
        outcome = "ok" if not bad else "skipped" if bad[0].tag == "skipped" else "failed"
        found[case.get("name", "").removeprefix("test.")] = (outcome, bad[0].text if bad else "")
    found.pop("", None)  # Of a test with subtests.
    return found


def main():
    manual = (Path(__file__).parents[2] / "docs/ordinary.md").read_text()
    known = re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| (`[^|]*)", manual)))
    total = listed = unlisted = 0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, ThreadPoolExecutor(4) as pool:
        Path(scratch).chmod(0o755)
        pairs = [
            [pool.submit(outcomes, place, name, scratch) for place in ("outside", "inside")]
            for name in sys.argv[2:] or SUITES + STRESSORS
        ]
        for outside, inside in pairs:
            for name, (before, _) in outside.result().items():
                after, said = inside.result().get(name, ("absent", ""))
                total += 1
                if after in (before, "ok"):
                    continue
                if any(fnmatch.fnmatch(name, pattern) for pattern in known):
                    listed += 1
                    continue
                unlisted += 1
                print(f"{name}: {before} outside, {after} inside\n    {said[-400:]!r}", flush=True)
    print(f"Of {total} tests and stressors, {listed} differ as listed, and {unlisted} otherwise.")
    return 1 if unlisted else 0


sys.exit(main())
