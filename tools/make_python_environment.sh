#!/bin/bash
# Makes .cache/python: the package of sdk/, what it is tested with, and its linters.
set -euo pipefail
cd "$(dirname "$0")/.."

kept=.cache/python
version=$(cat "$0" sdk/pyproject.toml | sha256sum)
[[ $(cat "$kept/version" 2>/dev/null) != "$version" ]] || exit 0
echo "Making a Python environment" >&2
/usr/bin/python3 -m venv --clear "$kept"
"$kept/bin/pip" install -q --no-compile --editable sdk inspect-ai==0.3.298 ray==2.61.0 pytest==9.2.0 \
  pytest-asyncio==1.5.0 scipy==1.17.1 mypy==1.14.0 ruff==0.8.4
echo "$version" >"$kept/version"
