#!/bin/bash
# Builds a Debian root from this machine's own sources, of its own release or of $RELEASE. Needs root.
# Usage: make_debian_root.sh TARGET [OPTION OF MMDEBSTRAP...]
set -euo pipefail
shopt -s nullglob

options=("${@:2}")
while read -r option; do options+=("--aptopt=$option"); done < <(apt-config dump | grep -E '^Acquire::(Check-|https?::)')
# shellcheck source=/dev/null
own=$(. /etc/os-release && echo "$VERSION_CODENAME")
release=${RELEASE:-$own}
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT
for file in /etc/apt/sources.lis[t] /etc/apt/sources.list.d/debian.source[s]; do
  sed "s/$own/$release/g" "$file" >"$sources/${file##*/}"
done
mmdebstrap --quiet --mode=root --variant=apt "${options[@]}" \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook="rm -f \"\$1\"/etc/apt/sources.list.d/* \"\$1\"/etc/apt/sources.list" \
  "$release" "$1" "$sources"/*
