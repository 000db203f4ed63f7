#!/bin/bash
# What tools/try_setup.sh runs in its guest, in two logins of a user with sudo.
set -Eeuo pipefail
trap 'echo "Failed at line $LINENO"; sudo journalctl --no-pager -n 20 -u "stockade*"' ERR

expect() {
  echo "$1: $3"
  [[ $3 == "$2" ]]
}
way() { stockade doctor --json | jq -r .way || true; }
is_alive() { expect "$1" alive "$(stockade exec long -- echo alive)"; }

# The median, in milliseconds.
time_of() {
  local began
  for _ in {1..21}; do
    began=${EPOCHREALTIME/./}
    "$@"
    echo $(((${EPOCHREALTIME/./} - began) / 1000))
    sleep 0.5
  done | sort -n | sed -n 11p
}

first_login() {
  bash -ex first-steps
  expect "The way" launcher "$(way)"
  expect "Layers that are missing" '[]' "$(stockade doctor --json | jq -c '[.layers[] | select(.ok | not)]')"

  mkdir -p project/old && cd project
  echo text >old/file
  git init -q && git add .
  stockade run --apply -- git mv old new
  expect "The owner of what was applied" newcomer "$(stat -c %U new/file)"
  stockade run --memory 64M --result ../result -- sh -c 'head -c 200M /dev/zero | tail' || true
  expect "A task over its budget" memory "$(jq -r .limit ../result)"

  stockade run --detach --name long
  expect "Its cgroup" "/user.slice/user-$UID.slice/stockade-$UID.scope" \
    "$(stockade show --json long | grep -o '/user.slice/[^/]*/[^/]*')"
  sudo systemctl stop stockade-launcher.service
  is_alive "After a stop"
  sudo systemctl kill --signal KILL stockade-launcher.service
  is_alive "After a kill"
  sudo dpkg --install ../dist/*.deb >/dev/null
  is_alive "After an upgrade"
}

later_login() {
  cd project
  is_alive "After a logout"
  stockade cancel long
  expect "A new task" again "$(stockade run -- echo again)"
  echo "A start through the launcher takes $(time_of stockade run -- true) ms"
  echo "A start as root takes $(time_of sudo stockade run -- true) ms, and sudo $(time_of sudo true) ms of that"

  sudo stockade setup --remove
  expect "The way" rootless "$(way)"
  expect "The socket" inactive "$(systemctl is-active stockade-launcher.socket || true)"
  stockade run --result ../result -- true
  expect "A rootless task's cgroups" v2 "$(jq -r .enforced.cgroup ../result)"
  echo "A rootless start that asks for a scope takes $(time_of stockade run -- true) ms"
  echo "systemd-run alone takes $(time_of systemd-run -q --user --scope -p Delegate=yes true) ms"
  export STOCKADE_HOME=~/named
  local named=/sys/fs/cgroup/user.slice/user-$UID.slice/user@$UID.service/named
  mkdir "$STOCKADE_HOME" "$named"
  printf '[cgroup]\nparent = "%s"\n' "$named" >"$STOCKADE_HOME/config.toml"
  # shellcheck disable=SC2016 # The inner shell expands it.
  systemd-run -q --user --scope bash -c "$(declare -f time_of)"'
    echo "One with a named cgroup takes $(time_of stockade run -- true) ms"'

  sudo stockade setup
  sudo dpkg --purge stockade
  expect "What a purge leaves" '' "$(find /run /etc -name 'stockade-launcher*' -o -path '/etc/stockade/*' 2>/dev/null || true)"
}

"${1:-first}_login"
