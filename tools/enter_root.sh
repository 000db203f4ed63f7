#!/bin/bash
# Runs a command in a root directory, with mounts and processes of its own and a clean environment.
# It has no network but a loopback, unless it is --online. Needs root.
# Usage: enter_root.sh [--online] ROOT COMMAND...
set -euo pipefail

network=(unshare --net sh -ec 'ip link set lo up; exec "$@"' -)
if [[ $1 == --online ]]; then
  network=()
  shift
fi
# shellcheck disable=SC2016 # The inner shell expands it.
exec "${network[@]}" unshare --mount --pid --fork sh -ec '
  mount --bind "$0" "$0" && cd "$0"
  mount -t proc none proc && mount --rbind /sys sys && mount --rbind /dev dev
  mount -t tmpfs none sys/kernel/security # A package must load no profile into this kernel.
  pivot_root . mnt && /usr/bin/umount --lazy /mnt
  env -i HOME=/root PATH=/usr/sbin:/usr/bin "$@"' "$@"
