#!/bin/bash
# Counts the project's lines that compile to code in the supervisor or the launcher, as a coverage
# tool would.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -f build-count/build.ninja ]] ||
  meson setup build-count -Dtests=disabled -Dunity=off -Doptimization=0 -Dcpp_args=-g1 >&2
ninja -C build-count -j "$(nproc)" stockade-{supervisor,launcher} >&2

for folders in 'supervisor sandbox launcher' client/service; do
  # shellcheck disable=SC2086 # It is a list.
  echo "$folders: $(grep -rhvE '^\s*(//|#|$)' --include='*.cc' --include='*.h' $folders | wc -l) lines of source"
done

# What the linker dropped has a sequence of addresses that begins at zero.
readelf -W --debug-dump=decodedline build-count/stockade-{supervisor,launcher} | awk '
  /:(\[\+\+\])?$/ { file = $NF; sub(/:.*/, "", file); next }
  $3 !~ /^0/ { next }
  !within { within = 1; kept = $3 != "0" }
  $2 == "-" { within = 0; next }
  kept && file ~ ("/" $1 "$") && file !~ /\/usr\// && match(file, /\.\.\/[a-z]+\//) {
    print substr(file, RSTART + 3), $2
  }' | sort -u | awk '
  $1 != file { file = $1; for (n = 1; (getline text[n] <file) > 0; ++n); close(file) }
  text[$2] !~ /[[:alnum:]]/ { ++brackets; next }
  { sub(/\/.*/, "", $1); ++lines[$1]; ++all }
  END {
    for (folder in lines) print folder, lines[folder]
    print "all", all, "and", brackets, "that hold only brackets"
    exit !all || all >= 8000
  }'
