"""A compose file with one service, as a policy."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import yaml

from ..errors import Refused
from ..request import merged
from ..results import Json
from . import strict_yaml

_VARIABLE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)(?:(:?[-?+])([^{}]*))?\}|(\{))")
_WITHOUT_EFFECT = ("init", "stdin_open", "tty", "stop_grace_period", "shm_size")
_ALWAYS_SO: dict[str, list[Any]] = {
    "network_mode": ["none"],
    "restart": ["no", False],
    "platform": ["linux/" + ("arm64" if os.uname().machine == "aarch64" else "amd64")],
    "pull_policy": ["missing", "if_not_present", "never"],
    "security_opt": [["no-new-privileges:true"], ["no-new-privileges"]],
}
_HONOURED = """services image command entrypoint working_dir environment user mem_limit cpus
pids_limit deploy resources limits memory pids""".split()
_CURES = {
    "build": "build the image first, stockade image import it, and name it as the image",
    "volumes": "grant paths under x-stockade, as files.read or files.write",
    "ports": "write them under x-stockade, as network.publish",
    "network_mode": "leave it out, and grant hosts under x-stockade, as network.allow",
    "networks": "leave it out, and grant hosts under x-stockade, as network.allow",
    "env_file": "list the variables under environment",
}


@dataclass(frozen=True)
class Service:
    image: str
    policy: Json
    entrypoint: list[str] | None
    command: list[str]
    is_local: bool
    """The service's image must not be pulled."""


def _interpolated(node: Any, variables: Mapping[str, str]) -> Any:
    """Substitutes variables. This is done after parsing, so that no value can add a key."""

    def value_of(match: re.Match[str]) -> str:
        dollar, bare, name, operator, other, unknown = match.groups("")
        if unknown:
            cause = f"Stockade does not support {match.string}"
            raise Refused(cause, "nest no variable in another")
        value = dollar or variables.get(bare or name)
        is_set = bool(value) or (value == "" and ":" not in operator)
        if "+" in operator:
            return str(other) if is_set else ""
        if not operator or is_set:
            return value or ""
        if "?" in operator:
            raise Refused(f"the compose file needs {name}: {other}", "set it")
        return str(other)

    if isinstance(node, dict):
        return {key: _interpolated(value, variables) for key, value in node.items()}
    if isinstance(node, list):
        return [_interpolated(item, variables) for item in node]
    return _VARIABLE.sub(value_of, node) if isinstance(node, str) else node


def read(path: str, metadata: Mapping[str, Any]) -> Service:
    try:
        with open(path, "rb") as file:
            document = strict_yaml.load(file)
    except (OSError, yaml.YAMLError) as error:
        raise Refused(f"{path}: {error}", "name a compose file, or correct its YAML") from error
    variables = os.environ | {
        f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(value)
        for key, value in metadata.items()
    }
    try:
        return translate(_interpolated(document, variables))
    except Refused as error:
        raise Refused(f"{path}: {error.cause}", error.cure) from None


def _table(node: Any, place: str) -> Json:
    if not isinstance(node, dict | None):
        raise Refused(f"{place} is not a mapping", "see the compose specification")
    return {key: value for key, value in (node or {}).items() if value is not None}


def _refuse_rest(table: Json, place: str) -> None:
    if rest := [str(key) for key in table if not str(key).startswith("x-")]:
        names = ", ".join(place + key for key in rest)
        meant = get_close_matches(rest[0].lower(), set(_HONOURED) - {rest[0]}, 1, 0.8)
        cure = f'did you mean "{meant[0]}"?' if meant else "take it out"
        raise Refused(f"Stockade does not support {names}", _CURES.get(rest[0], cure))


def _refuse_stray_policy(table: Json, place: str) -> None:
    """Unknown extensions are ignored, but ignoring this one would drop its restrictions."""
    for key in table:
        if get_close_matches(str(key).lower(), ["x-stockade"], 1, 0.8):
            raise Refused(f"{place}{key} is not read", "write it as x-stockade, in the service")


def _text(scalar: Any) -> str:
    return str(scalar).lower() if isinstance(scalar, bool) else str(scalar)


def _words(command: Any) -> list[str]:
    try:
        return [*map(_text, command)] if isinstance(command, list) else shlex.split(_text(command))
    except ValueError as error:
        raise Refused(f"{command}: {error}", "write it as a list") from error


def _limits(service: Json, place: str) -> Json:
    deploy = _table(service.pop("deploy", None), f"{place}deploy")
    resources = _table(deploy.pop("resources", None), f"{place}deploy.resources")
    given = _table(resources.pop("limits", None), f"{place}deploy.resources.limits")
    limits = {
        "memory": service.pop("mem_limit", given.pop("memory", None)),
        "cpus": service.pop("cpus", given.pop("cpus", None)),
        "processes": service.pop("pids_limit", given.pop("pids", None)),
    }
    _refuse_rest(deploy, f"{place}deploy.")
    _refuse_rest(resources, f"{place}deploy.resources.")
    _refuse_rest(given, f"{place}deploy.resources.limits.")
    return {key: "none" if v == -1 else str(v) for key, v in limits.items() if v is not None}


def _process(service: Json, place: str) -> Json:
    variables = service.pop("environment", {})
    if isinstance(variables, list):
        entries = (str(entry).partition("=") for entry in variables)
        variables = {name: value if equals else None for name, equals, value in entries}
    given = _table(variables, f"{place}environment")
    process = {
        "env": {name: _text(value) for name, value in given.items()},
        "pass_env": [name for name in variables if name not in given],
    }
    named = {"user": "user", "working_dir": "cwd"}
    return process | {key: str(service.pop(own)) for own, key in named.items() if own in service}


def translate(document: Any) -> Service:
    top = _table(document, "the file")
    services = _table(top.pop("services", None), "services")
    if len(services) != 1:
        names = ", ".join(map(str, services)) or "none"
        raise Refused(f"Stockade runs one service, and these are: {names}", "keep one")
    [(name, node)] = services.items()
    place = f"services.{name}."
    service = _table(node, place[:-1])
    policy = {"limits": _limits(service, place), "process": _process(service, place)}
    entrypoint = _words(service.pop("entrypoint")) if "entrypoint" in service else None
    command = _words(service.pop("command", []))
    image = service.pop("image", None)
    rest = {key: value for key, value in service.items() if value not in _ALWAYS_SO.get(key, [])}
    _refuse_rest({key: value for key, value in rest.items() if key not in _WITHOUT_EFFECT}, place)
    _refuse_rest({k: v for k, v in top.items() if k not in ("name", "version")}, "")
    if not image:
        raise Refused(f"{place}image is missing", "name one")
    if "x-stockade" not in service:
        _refuse_stray_policy(top, "")
    policy = merged(policy, _table(service.pop("x-stockade", None), f"{place}x-stockade"))
    _refuse_stray_policy(service, place)
    is_local = bool(service.get("x-local")) or service.get("pull_policy") == "never"
    return Service(str(image), policy, entrypoint, command, is_local)
