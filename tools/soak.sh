#!/bin/bash
# Runs the soak tests at full size, with a disk that fills: on this kernel, and in QEMU, where the
# clock also jumps. Needs root. Usage: soak.sh [host|6.1|6.12...]
set -euo pipefail
cd "$(dirname "$0")/.."

(($# > 0)) || set -- host 6.1 6.12
for place in "$@"; do
  echo "== Soak: $place"
  if [[ $place == host ]]; then
    for user in '' --ordinary-user --launcher; do
      TASKS=${TASKS:-10000} LIVE=${LIVE:-1000} build/tests/tests --own-disk $user --gtest_filter='Soak.*'
    done
    TASKS=${TASKS:-10000} build/tests/tests --gtest_filter='Root*Soak.*'
    continue
  fi
  # An emulated task takes some fifty times as long. The less disk is free, the more often an idle one wakes.
  KERNEL=$place MEMORY=4G DISK=64G PATIENCE=90m tools/guest.sh "
    export TASKS=${TASKS:-1000} LIVE=${LIVE:-1000} OWNS_MACHINE=1
    while :; do for jump in +5 -9 +4; do date -s \"\$jump hours\"; sleep 3; done; done >/dev/null &
    build/tests/tests --gtest_filter='Soak.*' || failed=1
    build/tests/tests --ordinary-user --delegate --gtest_filter='Soak.*' && test -z \"\$failed\""
done
