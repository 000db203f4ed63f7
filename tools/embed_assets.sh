#!/bin/sh
# Prints the source of the texts that a header declares. Usage: embed_assets.sh HEADER [NAME FILE]...
set -eu
printf '#include "%s"\n' "$1"
shift
while [ $# -gt 0 ]; do
  printf 'const std::string_view stockade::%s = R"asset(%s\n)asset";\n' "$1" "$(cat "$2")"
  shift 2
done
