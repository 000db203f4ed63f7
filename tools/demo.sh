#!/bin/bash
# Has the agent loop repair examples/repair inside a task.
# Usage: demo.sh STOCKADE [--server http://localhost:PORT/v1 --model NAME]
set -euo pipefail

stockade=$1
shift
examples=$(cd "$(dirname "$0")/../examples" && pwd)
server=
model=

usage() {
  echo "usage: ./dev demo [--server http://localhost:PORT/v1 [--model NAME]]" >&2
  exit 125
}
heading() { printf '\n== %s\n' "$*"; }
fingerprint() { find . -type f -exec sha256sum {} + | sort; }

while (($#)); do
  (($# >= 2)) || usage
  case $1 in
    --server) server=${2%/} ;;
    --model) model=$2 ;;
    *) usage ;;
  esac
  shift 2
done

if [[ -z $server ]]; then
  exec 3< <(exec python3 "$examples/scripted_model.py" "$examples/repair.script.json")
  trap 'kill $!' EXIT
  read -r -u 3 port
  server=http://localhost:$port/v1
  model=scripted
  echo "The model here is a scripted local server: it plays back examples/repair.script.json."
  echo "For a real one: ./dev demo --server http://localhost:11434/v1 [--model NAME]"
else
  [[ $server =~ ^http://(localhost|127\.0\.0\.1):([0-9]+) ]] || usage
  port=${BASH_REMATCH[2]}
  if [[ -z $model ]]; then
    model=$(curl -fsS --noproxy '*' "$server/models" |
      python3 -c 'import json, sys; print(json.load(sys.stdin)["data"][0]["id"])')
  fi
  echo "The model is $model, at $server."
fi

cd "$examples/repair"
before=$(fingerprint)
run=("$stockade" run --confinement auto)

heading "The example's test fails"
if "${run[@]}" -- python3 -m unittest </dev/null 2>&1 | tail -n 1; then
  echo "It passes already, so there is nothing to repair." >&2
  exit 1
fi

heading "The agent works in a sandbox, on a private copy, and reaches one port"
# shellcheck disable=SC2016 # For the shell inside.
"${run[@]}" --allow "localhost:$port" --time 15m --read "$(dirname "$stockade")/stockade-agent:/agent" -- sh -ec '
  /agent --base-url "$1" --model "$2" "Make the tests pass (python3 -m unittest). Do not edit them."
  printf "\n== The test, inside\n"
  python3 -m unittest 2>&1' sh "$server" "$model" </dev/null

heading "The host"
if [[ $(fingerprint) != "$before" ]]; then
  echo "examples/repair has changed!" >&2
  exit 1
fi
echo "examples/repair is unchanged: every file has the digest that it had before."
