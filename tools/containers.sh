#!/bin/bash
# Compares builds, compose files and packaged services with buildah, Docker Compose and podman.
# Needs root, and a finished build. Usage: containers.sh services | compose FOLDER... | build FOLDER...
set -euo pipefail
top=$(realpath "$(dirname "$0")/..")

services=$top/.cache/programs/services.tar
if [[ ${1:-} == services && ! -f $services ]]; then
  "$top/tools/make_debian_root.sh" "$services.new" --format=tar \
    --include=adduser,procps,openssh-server,nginx-light,postgresql,cron,sudo,acl,libcap2-bin,curl
  mv "$services.new" "$services"
fi

scratch=$(mktemp -d /var/tmp/stockade-containers-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
unshare --net --mount env -i PATH="$top/build:/usr/local/bin:/usr/sbin:/usr/bin" HOME="$scratch" \
  STOCKADE_HOME="$scratch/state" BUILDAH="${BUILDAH:-buildah}" COMPOSE="${COMPOSE:-docker compose}" \
  /usr/bin/python3 -B "$top/tests/containers/${1:?name a trial}.py" "${@:2}"
