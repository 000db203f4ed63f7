#!/bin/bash
# Holds the service to two outside suites, in a network namespace with no link: the MCP project's
# conformance scenarios for what it offers, and Schemathesis on its OpenAPI document. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ ${1:-} != inside ]]; then
  exec unshare --net env -i PATH=/usr/sbin:/usr/bin tools/conform.sh inside
fi

stockade=$PWD/build/stockade
suites=$PWD/.cache/programs/conform
HOME=$(mktemp -d /var/tmp/stockade-conform-XXXXXX)
export HOME STOCKADE_HOME=$HOME/state
started=()
# shellcheck disable=SC2317 # Called by the trap.
clean_up() {
  kill "${started[@]}"
  "$stockade" cancel --quiet --label caller || true
  rm -rf "$HOME"
}
trap clean_up EXIT
ip link set lo up
mkdir "$STOCKADE_HOME"

# Generated requests are run, so their callers have no path, host or provider.
cat >"$STOCKADE_HOME/config.toml" <<'CONFIG'
service.concurrency = 16
callers.suite = { scopes = ["run", "read", "approve"], limits = { time = 1, memory = "64M" } }
callers.patient = { scopes = ["run", "read", "approve"], limits = { time = 300, memory = "64M" } }
CONFIG
token=$("$stockade" token suite)
"$stockade" serve --quiet --listen 127.0.0.1:8080 &
started+=($!)
node tests/clients/bearer.js 8081 8080 "$token" &
started+=($!)
curl -fsS -o /dev/null --retry 5 --retry-all-errors http://127.0.0.1:8080/healthz

cd "$HOME"
status=0
# The other scenarios need resources, prompts or logging, or tools made for the suite.
for scenario in server-initialize ping tools-list server-sse-multiple-streams dns-rebinding-protection; do
  "$suites/node_modules/.bin/conformance" server --url http://127.0.0.1:8081/mcp --scenario "$scenario" || status=1
done

# A request can fit its schema and yet be refused, so that one check is left out.
schemathesis() {
  PYTHONPATH=$suites/python python3 "$suites/python/bin/schemathesis" run http://127.0.0.1:8080/v1/openapi.json \
    --header "Authorization: Bearer $token" --checks all --exclude-checks positive_data_acceptance \
    --seed 1 --max-examples 50 --request-timeout 330 "$@" || status=1
}
schemathesis

# Again with a live task and a revision, which it would seldom make for itself.
token=$("$stockade" token patient)
call() { curl -fsS --oauth2-bearer "$token" -X "$1" "127.0.0.1:8080/v1/$2" -d "$3"; }
field() { python3 -c "import json, sys; print(json.load(sys.stdin)['$1'])"; }
id=$(call POST tasks '{}' | field id)
call PUT harnesses/seed/draft '{"expected_version": 0, "files": {
  "agent.toml": "name = \"seed\"\ncommand = [\"true\"]", "acceptance.toml": "require_verification = false"}}' >/dev/null
digest=$(call POST harnesses/seed/revisions '{"expected_version": 1}' | field digest)
printf '[parameters]\n"path.%s" = "%s"\n' id "$id" >schemathesis.toml
printf '"path.%s" = "%s"\n' digest "$digest" name seed >>schemathesis.toml
schemathesis --phases coverage,fuzzing --include-path-regex '/(files|exec|output|diff|audit|revisions|draft)'
exit "$status"
