#!/bin/bash
# Runs the unit and gateway tests under ASan and UBSan, and then libFuzzer on each parser, in a task.
# The corpus and any findings are in .cache/fuzz. Needs root. Usage: fuzz.sh SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1
shift
# ccache knows the list of what to ignore only by its older name.
CXX='ccache clang++-19' tools/configure.sh build-fuzz -Dtests=enabled -Doptimization=1 -Db_lundef=false \
    -Db_sanitize=address,undefined -Dcpp_args="-fsanitize=fuzzer-no-link -fno-sanitize-recover=all
      -fsanitize-blacklist=$PWD/tests/fuzz/ignored.txt -gline-tables-only -fdelayed-template-parsing -w
      -DBOOST_USE_UCONTEXT -DBOOST_USE_ASAN" >&2
ninja -C build-fuzz -j "$(nproc)" tests/guided-fuzz >&2

if (($# == 0)); then
  ninja -C build-fuzz -j "$(nproc)" tests/{unit-tests,sanitized-gateway} >&2
  cp build/stockade build/stockade-{supervisor,agent} build-fuzz
  cp build/tests/{tests,probe} build-fuzz/tests
  cp build-fuzz/tests/sanitized-gateway build-fuzz/stockade-gateway
  build-fuzz/tests/unit-tests --gtest_brief=1 --gtest_filter='-Root*'
  # A finding kills the gateway, which fails its task. ASan holds on to freed memory, so none is weighed.
  build-fuzz/tests/tests --gtest_brief=1 \
    --gtest_filter='Network.*:Egress.*:Inspection.*:Secrets.*:Providers.*:Asking.*-*CostsLittleMemory'
fi

corpus=$PWD/.cache/fuzz
python3 tests/fuzz/seeds.py "$corpus"
state=$(mktemp -d /var/tmp/stockade-fuzz-XXXXXX)
trap 'rm -rf "$state"' EXIT
mkdir "$state/draft"

# shellcheck disable=SC2317 # Called through xargs.
fuzz() {
  local verdict='no finding' options=
  # Boost 1.81 never frees the frames that ASan keeps for a fiber.
  [[ $1 != http2 ]] || options=detect_stack_use_after_return=0
  STOCKADE_HOME=$state/home build/stockade run --quiet --name "$1" --audit basic --time none \
    --env "TARGET=$1" --env "ASAN_OPTIONS=$options" \
    --read "$PWD/build-fuzz/tests/guided-fuzz:/fuzz" --copy "$state/draft:/draft" --workspace "$corpus/$1:/corpus" -- \
    /fuzz /corpus -max_total_time="$seconds" -max_len=16384 -timeout=10 -artifact_prefix=/corpus/ \
    -print_final_stats=1 >"$corpus/$1.log" 2>&1 </dev/null || verdict="FINDING, in $corpus/$1.log"
  STOCKADE_HOME=$state/home build/stockade apply --quiet "$1" >/dev/null
  echo "$1: $(sed -n 's/^stat::number_of_executed_units: *//p' "$corpus/$1.log") inputs, $verdict"
  [[ $verdict == no* ]]
}
export -f fuzz
export corpus seconds state
(($# > 0)) || mapfile -t targets < <(find "$corpus" -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sort)
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "$@" "${targets[@]}" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$0"'
