"""From a sample's configuration to the sandbox that it gets."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from ..errors import Refused
from ..local import Local
from ..request import Options, merged
from . import compose

# Inspect has its own limits on time, and expects a sandbox to outlive a greedy process.
_USUAL = {"extends": ["default"], "limits": {"time": "none", "on_memory": "kill-process"}}
_ENTER = 'mkdir -p -- "$0" && cd -- "$0" && exec "$@"'

_pulling = threading.Lock()
_image_users: dict[str, str] = {}


@dataclass(frozen=True)
class Plan:
    options: Options
    command: list[str] | None = None
    directory: str | None = None
    """Is to be made, and is where commands start."""


def _user_of(service: compose.Service, on: Local) -> str:
    """As under Docker: an image that is missing is pulled, and one with no user has root."""
    with _pulling:
        if service.image not in _image_users:
            try:
                [image] = on.report("image", "ls", "--", service.image)["images"]
            except Refused:
                if service.is_local:
                    raise
                image = on.report("image", "pull", "--", service.image)
            _image_users[service.image] = (image["config"] or {}).get("User") or "root"
        return _image_users[service.image]


def _of_service(service: compose.Service, on: Local) -> Plan:
    base = {"files": {"image": service.image}, "process": {"user": _user_of(service, on)}}
    command = service.command
    if command and service.directory:
        command = ["/bin/sh", "-c", _ENTER, service.directory, *command]
    policy = merged(merged(_USUAL, base), service.policy)
    return Plan({"policy": policy}, command or None, service.directory)


def _as_written(
    config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, Any], on: Local
) -> Plan:
    if config is None:
        return Plan({"policy": _USUAL})
    if isinstance(config, ComposeConfig):
        document = config.model_dump(by_alias=True, exclude_none=True)
        return _of_service(compose.translate(document), on)
    if not isinstance(config, str):
        raise Refused(f"Stockade does not support {type(config).__name__}", "name a policy file")
    if config.endswith((".yaml", ".yml")):
        return _of_service(compose.read(config, metadata), on)
    if is_dockerfile(config):
        raise Refused(
            f"Stockade does not build images, so it does not support {os.path.basename(config)}",
            "build it, stockade image import it, and name it in a compose file or a policy",
        )
    return Plan({"policy": config})


def plan(config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, Any]) -> Plan:
    on = Local()
    made = _as_written(config, metadata, on)
    # The directory of an evaluation has its answers, so it is never the workspace by default.
    if on.validate(**made.options)["policy"]["files"]["workspace"] == ".":
        made.options["mode"] = "none"
    return made
