#!/bin/bash
# Counts the lines of source in the folders whose programs hold root for others, less blank lines,
# comments and directives.
set -euo pipefail
cd "$(dirname "$0")/.."

for folders in 'supervisor sandbox launcher' 'base policies protocol store' service/worker; do
  # shellcheck disable=SC2086 # It is a list.
  echo "$folders: $(grep -rhvE '^\s*(//|#|$)' --include='*.cc' --include='*.h' $folders | wc -l) lines of source"
done
