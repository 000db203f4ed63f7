"""Each compose file beneath the folders must mean what `docker compose config` says it does."""

import collections
import json
import os
import re
import shlex
import sys
from pathlib import Path

from peers import call

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
DURATIONS = "interval timeout start_period start_interval stop_grace_period".split()
# What Compose fills in by default, or names after the project.
DEFAULTS = [("dockerfile", "Dockerfile"), ("mode", "ingress"), ("create_host_path", True)]


def comparable(value, key=""):
    if isinstance(value, dict):
        pairs = ((k, comparable(v, k)) for k, v in value.items() if (k, v) not in DEFAULTS)
        kept = {k: v for k, v in pairs if not k.startswith("x-")}
        return (
            kept
            if key == "networks"
            else {k: v for k, v in kept.items() if v not in ({}, [], "False")}
        )
    if isinstance(value, list):
        items = [comparable(item) for item in value]
        return sorted(items) if key == "extra_hosts" else items
    if key in DURATIONS:
        return sum(float(n) * UNITS[unit] for n, unit in re.findall(r"([\d.]+)([a-z]+)", value))
    if key == "cpus":
        return float(value)
    return {} if value is None else str(value)


def meaning(project, dollar):
    text = json.dumps(project).replace(dollar, "$")
    project = json.loads(text)
    services = comparable(project["services"])
    used = {name for service in services.values() for name in service.get("networks", {})}
    networks = project.get("networks", {})
    return services, {name: bool(networks.get(name, {}).get("internal")) for name in used}


def variables_for(path):
    """Each variable that has no default gets a value, as the file's harness would give it."""
    names = set(re.findall(r"\$\{(\w+)\}", path.read_text(errors="replace")))
    return {name: f"/{name.lower()}" if re.search("PATH|DIR", name) else "x1" for name in names}


def judge(path, folder):
    environment = {**variables_for(path), **os.environ}
    ours = call(
        "stockade", "up", "--dry-run", "--json", "--read", folder, "-f", path, env=environment
    )
    if ours.returncode != 0:
        reason = json.loads(ours.stdout)["error"]["reason"]
        print(f"refused: {reason}")
        return "refused"
    words = [*shlex.split(os.environ["COMPOSE"]), "-f", path, "config", "--format", "json"]
    theirs = call(*words, env=environment)
    if theirs.returncode != 0:
        print(f"{path}: only Compose refuses it: {theirs.stderr.strip()}")
        return "DIFFERENT"
    wanted, found = meaning(json.loads(theirs.stdout), "$$"), meaning(json.loads(ours.stdout), "$")
    if wanted != found:
        print(f"{path} differs:\n  Compose: {wanted}\n  Stockade: {found}")
        return "DIFFERENT"
    return "the same, with more to grant" if json.loads(ours.stdout)["needs"] else "the same"


differs = False
for folder in map(os.path.abspath, sys.argv[1:]):
    files = sorted(p for p in Path(folder).rglob("*compose*") if p.suffix in (".yaml", ".yml"))
    counts = collections.Counter(judge(path, folder) for path in files)
    print(f"{folder}: {len(files)} files: {dict(counts)}", flush=True)
    differs |= "DIFFERENT" in counts or not files
sys.exit(differs)
