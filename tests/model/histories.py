"""Makes random histories on the host and in a task, and compares Stockade with two clones.

histories.py STOCKADE DIRECTORY FIRST_SEED LAST_SEED [RUN_OPTION...]

Git merges the clones' branches. It merges their staged work and their working trees as if each
were one more commit.
"""

import json
import random
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

from merges import fill, random_edit, shell, tree_of

# With these, the same steps give the same commits in a task and in a clone.
IDENTITY = "".join(
    f"export GIT_{role}_NAME=a GIT_{role}_EMAIL=a@example.org GIT_{role}_DATE='1700000000 +0000'\n"
    for role in ("AUTHOR", "COMMITTER")
)
TREES = """git rev-parse 'HEAD^{tree}'; git write-tree
cp .git/index .git/all-files; export GIT_INDEX_FILE=.git/all-files
git add -A; git write-tree; rm .git/all-files"""
STATE = """git symbolic-ref HEAD; git for-each-ref; git stash list --format='%H %gs'
git ls-files -s"""


def git(directory, script, check=True):
    return shell(directory, IDENTITY + script, check)


def random_history(clone, chance, side):
    steps = []

    def do(step):
        steps.append(step)
        git(clone, step)

    def edit():
        do(random_edit(clone, chance, side))

    def commit():
        edit()
        do(f"git add -A; git commit -q --allow-empty -m '{side} {len(steps)}'")

    for _ in range(chance.randrange(4)):
        kind = chance.choices(["commit", "branch", "stash", "tag"], [6, 2, 1, 1])[0]
        if kind == "commit":
            commit()
        elif kind == "branch":
            name = chance.choice(["shared", f"of-{side}"])
            do(f"git checkout -q {name} 2>/dev/null || git checkout -q -b {name}")
            commit()
            do("git checkout -q main")
        elif kind == "stash":
            edit()
            do(f"git stash -q -u -m '{side} {len(steps)}'")
        else:
            do(f"git tag -a -m note {side}-{len(steps)}")
    if chance.random() < 0.4:
        edit()
        do("git add -A")
    if chance.random() < 0.4:
        edit()
    return "\n".join(steps)


def merge_clones(host, task):
    """Returns the merged tree of each branch, and the paths in conflict."""
    for clone in (host, task):
        git(
            clone,
            "git checkout -q -b staged; git commit -q --allow-empty -m staged\n"
            "git checkout -q -b working; git add -A; git commit -q --allow-empty -m working",
        )
    git(host, f"git fetch -q --upload-pack 'git upload-pack' {task} 'refs/heads/*:refs/task/*'")
    trees, conflicts, has_failed = {}, set(), False
    for name in git(task, "git branch --format='%(refname:short)'").stdout.split():
        git(host, f"git checkout -q {name} 2>/dev/null || git checkout -q -b {name} task/{name}")
        if git(host, f"git merge -q --no-edit task/{name}", check=False).returncode != 0:
            has_failed = True
            entries = git(host, "git ls-files -uz; git merge --abort").stdout.split("\0")[:-1]
            conflicts |= {entry.split("\t")[1] for entry in entries} or {None}
        trees[name] = git(host, "git rev-parse 'HEAD^{tree}'").stdout.strip()
    return trees, conflicts if has_failed else None


def check_applied(workspace, task, trees, before, story):
    wanted = [trees.pop("main"), trees.pop("staged"), trees.pop("working")]
    assert git(workspace, TREES).stdout.split() == wanted, story
    for name, tree in trees.items():
        assert git(workspace, f"git rev-parse '{name}^{{tree}}'").stdout.strip() == tree, story
    listing = "git for-each-ref refs/heads refs/tags; git stash list --format='%H stash'"
    now = git(workspace, listing).stdout
    for line in (git(task, listing).stdout + before).splitlines():
        name = line.split()[-1]
        if name.startswith("refs/heads/") and not name.endswith(("/staged", "/working")):
            git(workspace, f"git merge-base --is-ancestor {line.split()[0]} {name}")
        elif name == "stash" or name.startswith("refs/tags/"):
            assert line in now, f"{story}{line} is lost"
    git(workspace, "git fsck --strict --no-dangling")


def compare(stockade, options, directory, seed):
    chance = random.Random(seed)
    host, task, workspace = (directory / name for name in ("host", "task", "workspace"))
    for top in (host, task, workspace):
        shutil.rmtree(top, ignore_errors=True)
    workspace.mkdir()
    fill(workspace, chance)
    git(workspace, "git init -q -b main; git add -A; git commit -qm base; git branch shared")
    for clone in (host, task):
        shutil.copytree(workspace, clone, symlinks=True)
    in_task = random_history(task, chance, "task")
    on_host = random_history(host, chance, "host")
    trees, conflicts = merge_clones(host, task)

    shell(workspace, f"{stockade} run {options} -- sh -ec {shlex.quote(IDENTITY + in_task)}")
    git(workspace, on_host)
    origin = json.loads(shell(workspace, f"{stockade} show --json last").stdout)["id"]
    before = git(workspace, STATE).stdout, tree_of(workspace)
    synced = shell(
        workspace, f"{stockade} fork --sync {origin} -- sh -ec {shlex.quote(TREES)}", False
    )
    applied = shell(workspace, f"{stockade} apply --json {origin}", check=False)
    story = f"seed {seed}\nin the task:\n{in_task}\non the host:\n{on_host}\n"
    story += f"git's conflicts: {conflicts}\nStockade said:\n{applied.stderr}{synced.stderr}"
    assert applied.returncode == (0 if conflicts is None else 1), story
    if conflicts is not None:
        found = {conflict["path"] for conflict in json.loads(applied.stdout)["conflicts"]}
        assert found == conflicts or None in conflicts, story
        assert synced.returncode == 125, story
        outcome = "conflicted"
        applied = shell(workspace, f"{stockade} apply --json --markers {origin}", check=False)
    else:
        assert synced.stdout.split() == [trees[n] for n in ("main", "staged", "working")], story
        check_applied(workspace, task, trees, before[0], story)
        after = git(workspace, STATE).stdout, tree_of(workspace)
        shell(workspace, f"{stockade} apply {origin}")
        assert (git(workspace, STATE).stdout, tree_of(workspace)) == after, story
        outcome = "merged" if git(workspace, "git log --all --grep ^Merge").stdout else "plain"
    if (git(workspace, STATE).stdout, tree_of(workspace)) != before:
        assert json.loads(applied.stdout)["applied"], story
        undone = shell(workspace, f"{stockade} undo", check=False)
        assert undone.returncode == 0, story + undone.stderr
        assert (git(workspace, STATE).stdout, tree_of(workspace)) == before, f"{story}after undo"
    return outcome


def main(stockade, directory, first, last, *options):
    options = shlex.join(["--confinement", "auto", *options])
    seeds = range(int(first), int(last) + 1)
    outcomes = Counter(compare(stockade, options, Path(directory), seed) for seed in seeds)
    print("agreed:", ", ".join(f"{count} {kind}" for kind, count in sorted(outcomes.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
