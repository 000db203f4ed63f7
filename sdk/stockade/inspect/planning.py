"""From a sample's configuration to the sandboxes that it gets."""

import contextlib
import json
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from ..errors import Refused
from ..group import Group
from ..local import Local
from ..request import Options
from ..results import Json
from ..sandbox import Sandbox

_USUAL = "evaluation"
# Linux takes no longer argument.
_LONGEST_VARIABLE = 100_000


@dataclass(frozen=True)
class Started:
    sandboxes: dict[str, Sandbox]
    """The default one comes first."""
    directories: dict[str, str]
    """Where relative paths start, if the configuration says."""
    group: Group | None = None

    def close(self) -> None:
        for sandbox in self.sandboxes.values():
            sandbox.close()
        if self.group:
            self.group.close(volumes=True)


def _start_policy(policy: Json, labels: Mapping[str, str]) -> Started:
    options: Options = {"policy": policy}
    whole = Local().validate(**options)["policy"]
    # The directory of an evaluation has its answers, so it is never the workspace by default.
    if whole["files"]["workspace"] == ".":
        options["mode"] = "none"
    directory = whole["process"]["cwd"]
    options |= {"labels": labels, "disposable": True}
    return Started({"default": Sandbox(**options)}, {"default": directory})


def _start_group(file: str, metadata: Mapping[str, Any], labels: Mapping[str, str]) -> Started:
    """The file is trusted, since the task that names it is Python that runs on the host."""
    variables = {
        f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(value)
        for key, value in metadata.items()
        if len(str(value).encode()) < _LONGEST_VARIABLE and "\0" not in str(value)
    }
    services = Group.read(file, variables=variables, trust=True)["services"]
    first = next((name for name in services if services[name].get("x-default")), None)
    first = first or ("default" if "default" in services else next(iter(services)))
    group = Group(
        file,
        variables=variables,
        trust=True,
        idle=len(services) == 1,
        name=f"inspect-{secrets.token_hex(6)}",
        labels=labels,
        policy=_USUAL,
    )
    others = [name for name in services if name not in (first, "default")]
    names = {"default": first} | {name: name for name in others}
    return Started(
        {name: group[service] for name, service in names.items()},
        {name: services[service].get("working_dir", ".") for name, service in names.items()},
        group,
    )


@contextlib.contextmanager
def _compose_file(document: Json) -> Iterator[str]:
    """Paths in it are relative to the working directory."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {
            "own.yaml": document,
            "compose.yaml": {"include": [{"path": "own.yaml", "project_directory": os.getcwd()}]},
        }.items():
            with open(os.path.join(folder, name), "w") as file:
                json.dump(content, file, ensure_ascii=False)
        yield os.path.join(folder, "compose.yaml")


def start(
    config: SandboxEnvironmentConfigType | None,
    metadata: Mapping[str, Any],
    labels: Mapping[str, str],
) -> Started:
    if config is None:
        return _start_policy({"extends": [_USUAL]}, labels)
    if isinstance(config, ComposeConfig):
        document = config.model_dump(by_alias=True, exclude_none=True)
    elif not isinstance(config, str):
        raise Refused(f"Stockade does not support {type(config).__name__}", "name a policy file")
    elif config.endswith((".yaml", ".yml")):
        return _start_group(config, metadata, labels)
    elif is_dockerfile(config):
        folder, name = os.path.split(os.path.abspath(config).replace("$", "$$"))
        document = {"services": {"default": {"build": {"context": folder, "dockerfile": name}}}}
    else:
        named = os.path.abspath(config) if "." in config or "/" in config else config
        return _start_policy({"extends": [_USUAL, named]}, labels)
    with _compose_file(document) as file:
        return _start_group(file, metadata, labels)
