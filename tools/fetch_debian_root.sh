#!/bin/bash
# Builds the Debian root that images are tested with, from this machine's own sources. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."
shopt -s nullglob

root=.cache/programs/root.tar
[[ ! -f $root ]] || exit 0
echo "Building a Debian root" >&2
options=()
while read -r option; do options+=("--aptopt=$option"); done < <(apt-config dump | grep -E '^Acquire::(Check-|https?::)')
# shellcheck source=/dev/null
mmdebstrap --quiet --mode=root --variant=apt --include=adduser,procps --format=tar "${options[@]}" \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook="rm -f \"\$1\"/etc/apt/sources.list.d/* \"\$1\"/etc/apt/sources.list" \
  "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root.new" /etc/apt/sources.lis[t] /etc/apt/sources.list.d/debian.source[s]
mv "$root.new" "$root"
