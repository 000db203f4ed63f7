#!/bin/bash
# Counts the project's lines that compile to code in the supervisor, as a coverage tool would.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -f build-count/build.ninja ]] || meson setup build-count -Dtests=disabled -Dunity=off -Doptimization=0 -Dcpp_args=-g1 >&2
ninja -C build-count -j "$(nproc)" stockade-supervisor >&2

# What the linker dropped has a sequence of addresses that begins at zero.
readelf -W --debug-dump=decodedline build-count/stockade-supervisor | awk '
  /:(\[\+\+\])?$/ { file = $NF; sub(/:.*/, "", file); next }
  $3 !~ /^0/ { next }
  !within { within = 1; kept = $3 != "0" }
  $2 == "-" { within = 0; next }
  kept && file ~ ("/" $1 "$") && match(file, /\.\.\/[a-z]+\//) && file !~ /\/usr\// && !seen[file, $2]++ {
    ++lines[substr(file, RSTART + 3, RLENGTH - 4)]; ++all
  }
  END { for (folder in lines) print folder, lines[folder]; print "all", all; exit !all || all >= 8000 }'
