#!/bin/bash
# Builds the Debian root that images are tested with. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

root=.cache/programs/root.tar
[[ ! -f $root ]] || exit 0
echo "Building a Debian root" >&2
tools/make_debian_root.sh "$root.new" --include=adduser,procps --format=tar
mv "$root.new" "$root"
