#!/bin/bash
# Stores one of each thing with the present programs, for every later version to open. Run it once
# for a new format, as root, and never again. Usage: make_fixtures.sh tests/fixtures/format-N.tar.gz
set -euo pipefail
if [[ -z ${INSIDE:-} ]]; then
  exec unshare --mount --net --cgroup env -i INSIDE=1 HOME=/root PATH=/usr/sbin:/usr/bin "$0" "$@"
fi
kept=$(realpath "$1")
PATH=$(realpath "$(dirname "$0")/../build"):$PATH

# So that the records name no path of the machine that made them.
scratch=$(mktemp -d /var/tmp/stockade-fixtures-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
mount --bind "$scratch" /srv
umount --recursive --lazy /sys/fs/cgroup
export STOCKADE_HOME=/srv/state
mkdir -m 700 /srv/state && printf '[retention]\nage = "none"\n' >/srv/state/config.toml
mkdir /srv/{project,harness} && cd /srv/project
echo old >notes
cat >../harness/agent.toml <<'TOML'
name = "echo"
instructions = "old"
command = ["sh", "-c", "echo $STOCKADE_INSTRUCTIONS"]
TOML
printf '[[checks]]\nmatches = "new"\n' >../harness/acceptance.toml
printf '[limits]\nmemory = "8GiB"\n' >../harness/policy.toml
printf 'input\none\n' >../cases.csv
echo '[{"op": "replace", "path": "/agent/instructions", "value": "new"}]' >../patch.json

stockade run --name edit --confinement auto -- sh -c 'echo new >>notes; echo added >more; echo said'
stockade approve ../harness --digest "$(stockade digest ../harness)"
stockade eval ../harness ../cases.csv --confinement auto
stockade propose ../harness --patch ../patch.json
stockade export edit -o ../edit.stockade
tar -C /srv --numeric-owner -czf "$kept" . # Its signing key serves for nothing else.
