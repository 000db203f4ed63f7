# Completes from the program's own help, so that it fits whichever version is installed.
# shellcheck shell=bash

_stockade() {
  local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices=
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p')
  elif [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *' -- '* ]]; then
    return
  elif [[ $word == -* ]]; then
    choices=$("$1" "$command" --help 2>/dev/null | sed -En 's/^  (-.,)?(--[a-z-]+).*/\2/p')
  elif "$1" "$command" --help 2>/dev/null | grep -Eq "^Usage: stockade $command (\[[^ ]*\] )?ID"; then
    choices="last $("$1" ps --all --quiet 2>/dev/null | grep -Eo '^[0-9a-f]{12}')"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _stockade stockade
