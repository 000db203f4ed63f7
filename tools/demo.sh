#!/bin/bash
# Runs one of the example harnesses to its verdict, with a state directory of its own.
# Usage: demo.sh STOCKADE [repair|refund|researcher] [--server URL [--model NAME]]
set -euo pipefail

stockade=$1
shift
examples=$(cd "$(dirname "$0")/../examples" && pwd)
example=repair
server=
model=small

usage() {
  echo "usage: ./dev demo [repair|refund|researcher] [--server http://localhost:PORT/v1 --model NAME]" >&2
  exit 125
}
heading() { printf '\n== %s\n' "$*"; }
fingerprint() { find . -type f -exec sha256sum {} + | sort; }

while (($#)); do
  case $1 in
    repair | refund | researcher) example=$1 ;;
    --server) server=${2:-?} && shift ;;
    --model) model=${2:-?} && shift ;;
    *) usage ;;
  esac
  shift || usage
done
[[ $server =~ ^(https?://[][A-Za-z0-9.:/_-]+)?$ && $model =~ ^[A-Za-z0-9.:/@_-]+$ ]] || usage

scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/stockade-demo-XXXXXX")
export STOCKADE_HOME=$scratch/state
mkdir "$STOCKADE_HOME"
exec 3< <(exec python3 "$examples/scripted_model.py" "$examples/scripts/$example.json")
scripted=$!
trap 'kill $scripted; "$stockade" rm --quiet --force --label demo 2>/dev/null; rm -rf "$scratch"' EXIT
read -r -u 3 port
if [[ -z $server ]]; then
  server=http://localhost:$port/v1
  echo "The model here is a scripted local server: it plays back examples/scripts/$example.json."
  echo "For a real one: ./dev demo $example --server http://localhost:11434/v1 --model NAME"
fi
if [[ $server != *:$port/v1 && $model == small ]]; then
  model=$(curl -fsS --noproxy '*' "${server%/}/models" |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["data"][0]["id"])')
fi
cat >"$STOCKADE_HOME/config.toml" <<CONFIG
[providers.local]
api = "openai"
base_url = "$server"
models."$model" = { input = 0, output = 0 }
CONFIG
harness=$scratch/$example
cp -r "$examples/$example" "$harness"
sed -i "s|^model = .*|model = \"$model\"|" "$harness/agent.toml"

cp -r "$examples/workspaces/$example" "$scratch/project"
cd "$scratch/project"
before=$(fingerprint)
case $example in
  repair) options=(--input "The median is wrong.") ;;
  refund) options=(--input '{"order": "A17", "message": "The teapot came in pieces."}') ;;
  researcher)
    options=(--host docs.test=127.0.0.1
      --input "How high is the spring tide? See http://docs.test:$port/pages/tides.txt")
    heading "The harness asks for a host, so it needs approval"
    "$stockade" approve "$harness" --digest "$("$stockade" digest "$harness")" >/dev/null
    ;;
esac

heading "The agent works in a sandbox; the checks run in others"
verdict=0
"$stockade" run --confinement auto --label "demo=$example" "$harness" "${options[@]}" </dev/null 2>&1 ||
  verdict=$?

if [[ $example != researcher ]]; then
  heading "What it changed"
  "$stockade" diff --patch last
fi

heading "What it reached"
"$stockade" audit last

heading "The host"
if [[ $(fingerprint) != "$before" ]]; then
  echo "The project has changed!" >&2
  exit 1
fi
echo "The project is unchanged: only stockade apply would write to it."
exit "$verdict"
