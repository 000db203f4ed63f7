"""Makes random edits on the host and in a task, and compares `stockade apply` with `git merge`.

merges.py STOCKADE DIRECTORY FIRST_SEED LAST_SEED
"""

import json
import random
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

GIT = "git -c user.name=a -c user.email=a@example.org"
FOLDERS = ["", "lib/", "lib/deep/", "docs/"]
# Git knows no empty directory.
PRUNE = "find . -depth -type d -empty ! -path './.git/*' -delete"


def shell(directory, script, check=True):
    return subprocess.run(
        ["sh", "-ec", script], cwd=directory, check=check, capture_output=True, text=True
    )


def tree_of(top):
    """What git would record: each file's bytes and whether it runs, and each link's target."""
    return {
        str(path.relative_to(top)): (
            str(path.readlink())
            if path.is_symlink()
            else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        )
        for path in top.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def fill(top, chance):
    for number in range(7):
        path = top / f"{chance.choice(FOLDERS)}file {number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"file {number} line {line}\n" for line in range(30)))
    (top / "binary").write_bytes(b"\0" + chance.randbytes(300))
    (top / "link").symlink_to("binary")


def random_edit(top, chance, side):
    names = sorted(name for name in tree_of(top) if name not in ("link", "binary"))
    folders = sorted({str(Path(name).parent) for name in names} - {"."})
    file = shlex.quote(chance.choice(names or ["none"]))
    folder = chance.choice(folders or ["none"])
    mark = f"{chance.choice([side, side, side, 'both'])} {chance.randrange(3)}"
    place = chance.choice(FOLDERS)
    new = f"mkdir -p ./{place} && P='{place}new {chance.randrange(4)}' && test ! -e \"$P\""
    edits = {
        f"sed -i '{chance.randrange(1, 30)}s/$/ {mark}/' {file}": 12,
        f"sed -i '{chance.randrange(1, 30)}d' {file}": 3,
        f"echo {mark} >>{file}": 2,
        f"chmod +x {file}": 2,
        f"rm {file}": 1,
        f'{new} && mv {file} "$P"': 4,
        f"{new} && seq -f '{mark} %g' 9 >\"$P\"": 3,
        f"test ! -e moved && mv {folder} moved": 1,
        f"rm -r {folder}": 0.5,
        f"ln -sfn '{mark}' link": 0.7,
        f"echo {mark} >>binary": 0.7,
    }
    return f"{{ {chance.choices(list(edits), edits.values())[0]}; }} || true; {PRUNE}"


def commit_random_edits(clone, chance, side):
    shell(clone, f"git checkout -q -b {side} base")
    edits = []
    for _ in range(chance.randrange(1, 6)):
        edits.append(random_edit(clone, chance, side))
        shell(clone, edits[-1])
    shell(clone, f"git add -A; {GIT} commit -q --allow-empty -m {side}")
    return "\n".join(edits)


def compare(stockade, directory, seed):
    chance = random.Random(seed)
    clone, workspace = directory / "clone", directory / "workspace"
    for top in (clone, workspace):
        shutil.rmtree(top, ignore_errors=True)
    clone.mkdir()
    fill(clone, chance)
    shutil.copytree(clone, workspace, symlinks=True)
    shell(clone, f"git init -q -b base; git add -A; {GIT} commit -qm base")
    in_task = commit_random_edits(clone, chance, "task")
    on_host = commit_random_edits(clone, chance, "host")
    story = f"seed {seed}\nin the task:\n{in_task}\non the host:\n{on_host}\n"
    merge = shell(clone, f"{GIT} merge --no-commit task", check=False)
    unmerged = shell(clone, "git ls-files -uz").stdout.split("\0")[:-1]
    unmerged = {entry.split("\t")[1] for entry in unmerged}
    shell(clone, "find . -type f ! -path './.git/*' -exec sed -i 's/<<< HEAD/<<< host/' {} +")
    expected = tree_of(clone)

    shell(workspace, f"{stockade} run --confinement auto -- sh -ec {shlex.quote(in_task)}")
    shell(workspace, on_host)
    before = tree_of(workspace)
    applied = shell(workspace, f"{stockade} apply --json last", check=False)
    story += f"git said:\n{merge.stdout}Stockade said:\n{applied.stderr}"
    assert applied.returncode == merge.returncode, story
    if applied.returncode != 0:
        assert tree_of(workspace) == before, story
        conflicts = {conflict["path"] for conflict in json.loads(applied.stdout)["conflicts"]}
        assert conflicts == unmerged or not unmerged, f"{story}{conflicts} against {unmerged}"
        applied = shell(workspace, f"{stockade} apply --markers last", check=False)
        assert applied.returncode == 1, story + applied.stderr
    assert tree_of(workspace) == expected, f"{story}{applied.stderr}{tree_of(workspace)}{expected}"
    if merge.returncode == 0:
        shell(workspace, f"{stockade} apply last")
        assert tree_of(workspace) == expected, f"{story}after a second apply"
        return "merged" if "merged" in json.loads(applied.stdout) else "disjoint"
    return "conflicted"


def main(stockade, directory, first, last):
    seeds = range(int(first), int(last) + 1)
    outcomes = Counter(compare(stockade, Path(directory), seed) for seed in seeds)
    print("agreed:", ", ".join(f"{count} {kind}" for kind, count in sorted(outcomes.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
