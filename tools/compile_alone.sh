#!/bin/bash
# Checks that each C++ file compiles by itself. The build compiles files in groups, which can hide
# a missing #include. Usage: compile_alone.sh [FILE...]
set -euo pipefail
cd "$(dirname "$0")/.."

files=("$@")
if (($# == 0)); then
  mapfile -t files < <(git ls-files '*.cc')
  # A header is checked through the source file of its name, which includes it first.
  while read -r header; do
    [[ -f ${header%.h}.cc ]] || files+=("$header")
  done < <(git ls-files '*.h')
fi

# shellcheck disable=SC2016 # The inner shell expands $0.
printf '%s\n' "${files[@]}" | xargs -P "$(nproc)" -n 1 sh -c 'echo "#include \"$0\"" |
  g++ -std=c++20 -I. -fsyntax-only -w -DSTOCKADE_VERSION=\"\" -DSTOCKADE_SOURCES=\"\" -x c++ -'
echo "${#files[@]} files compile alone."
