"""YAML as Docker Compose reads it, within limits."""

import re
from typing import Any, BinaryIO

import yaml

MOST_BYTES = 1 << 20
MOST_NODES = 100_000
MOST_DEPTH = 64


class _Loader(yaml.SafeLoader):
    """YAML 1.1 would make numbers of 1000:50 and 3.10, and false of no."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,17}",
    "merge": "<<",
}.items():
    _Loader.yaml_implicit_resolvers.setdefault(None, []).append(
        (f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"))
    )


def _check(root: yaml.Node) -> None:
    """An alias counts each time that it is used."""
    waiting = [(root, 0)]
    for node, depth in waiting:
        if depth > MOST_DEPTH or len(waiting) > MOST_NODES:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            waiting += ((item, depth + 1) for item in node.value)
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line}: a key is given twice, or is not text")
                seen.add(key.value)
                waiting.append((value, depth + 1))


def load(file: BinaryIO) -> Any:
    data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise yaml.YAMLError("it is larger than 1MiB")
    loader = _Loader(data)
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root)
    except RecursionError:
        limits = f"nested more than {MOST_DEPTH} deep, or has more than {MOST_NODES} values"
        raise yaml.YAMLError(f"it is {limits}") from None
    return loader.construct_document(root)
