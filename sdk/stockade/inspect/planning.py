"""From a sample's configuration to the sandbox that it gets."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from ..errors import Refused
from ..local import Local
from ..request import Options, merged
from ..results import Json
from . import compose

_USUAL = "evaluation"

_pulling = threading.Lock()
_image_settings: dict[str, Json] = {}


@dataclass(frozen=True)
class Plan:
    options: Options
    command: list[str] | None = None
    directory: str = ""
    """Where relative paths start, if the policy says."""


def _settings_of(service: compose.Service, on: Local) -> Json:
    """As under Docker, an image that is missing is pulled."""
    with _pulling:
        if service.image not in _image_settings:
            try:
                [image] = on.report("image", "ls", "--", service.image)["images"]
            except Refused:
                if service.is_local:
                    raise
                image = on.report("image", "pull", "--", service.image)
            _image_settings[service.image] = image["config"] or {}
        return _image_settings[service.image]


def _of_service(service: compose.Service, on: Local) -> Plan:
    settings = _settings_of(service, on)
    base = {
        "extends": [_USUAL],
        "files": {"image": service.image},
        "process": {"user": settings.get("User") or "root"},
    }
    entrypoint = service.entrypoint
    if entrypoint is None and service.command:
        entrypoint = settings.get("Entrypoint")
    command = [*(entrypoint or []), *service.command]
    return Plan({"policy": merged(base, service.policy)}, command or None)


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
    named = os.path.abspath(config) if "." in config or "/" in config else config
    return Plan({"policy": {"extends": [_USUAL, named]}})


def plan(config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, Any]) -> Plan:
    on = Local()
    made = _as_written(config, metadata, on)
    policy = on.validate(**made.options)["policy"]
    # The directory of an evaluation has its answers, so it is never the workspace by default.
    if policy["files"]["workspace"] == ".":
        made.options["mode"] = "none"
    directory = policy["process"]["cwd"]
    return replace(made, directory="" if directory == "." else directory)
