#!/bin/bash
# Stores a task of each kind with an earlier build's programs, as root and as an ordinary user, for the
# tests of migration. Run it as root. Usage: make_task_fixtures.sh PROGRAMS ARCHIVE
#
# Each MODE/KIND of the archive has a state directory, and the workspace as the task left it.
# shellcheck disable=SC2016
set -euo pipefail
if [[ -z ${INSIDE:-} ]]; then
  exec unshare --mount --net --cgroup --pid --fork --mount-proc \
    env -i INSIDE=1 HOME=/srv/home STOCKADE_HOME=/srv/state PATH=/usr/sbin:/usr/bin "$0" "$@"
fi
exec 3>"$2" # The archive may be beneath /srv, which is about to be covered.
user=54321 # kTestUser

# So that the records name no path of the machine that made them.
scratch=$(mktemp -d /var/tmp/stockade-fixtures-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch"/{srv,kept}
mount --bind "$1" /mnt
mount --bind "$scratch/srv" /srv
umount --recursive --lazy /sys/fs/cgroup
PATH=/mnt:$PATH

git=(git -c user.name=test -c user.email=test@example.org -c init.defaultBranch=main)
run=(stockade run --quiet --name old --confinement auto)
edits='echo task >>edited; rm deleted; echo task >added; touch touched; mv renamed moved
  rm -r replaced removed; mkdir replaced; echo task >replaced/new'
elsewhere='echo task | tee ~/file /tmp/file /var/tmp/file >>/srv/outside/file'

as_caller() {
  if [[ $mode == user ]]; then
    setpriv --reuid $user --regid $user --clear-groups "$@"
  else
    "$@"
  fi
}

# A run returns before its supervisor has sealed the task.
finish() {
  as_caller stockade wait old >/dev/null || true
  sleep 0.5
}

make_plain() {
  as_caller "${run[@]}" --hide '.env*' --copy /srv/outside -- sh -ec "$edits; $elsewhere"
  as_caller stockade checkpoint old >/srv/checkpoint
}

make_applied() {
  as_caller "${run[@]}" -- sh -ec "$edits"
  as_caller stockade apply --quiet old edited added
}

make_unfinished() {
  as_caller "${run[@]}" -- sh -ec "$edits"
  finish
  as_caller strace -o /dev/null -P /srv/workspace/renamed -e inject=renameat,unlinkat:signal=KILL:when=2 \
    stockade apply old || true
}

# An overlay cannot be the upper layer of another, so the files are copied.
make_copied() {
  as_caller mkdir -m 700 /srv/state/tasks /srv/{upper,work}
  mount -t overlay -o lowerdir=/srv/state/tasks,upperdir=/srv/upper,workdir=/srv/work none /srv/state/tasks
  as_caller "${run[@]}" --copy /srv/outside -- sh -ec "$edits; $elsewhere"
  finish
  cp -a /srv/state/tasks /srv/tasks
  umount /srv/state/tasks
  rm -r /srv/{upper,work,state/tasks}
  mv /srv/tasks /srv/state
}

# The end of the PID namespace kills the supervisor.
make_lost() {
  export mode user
  export -f as_caller
  unshare --pid --fork --mount-proc bash -c 'as_caller "$@"; sleep 2' - \
    "${run[@]}" --detach -- sh -ec "$edits; echo task >new; mv new rewritten; sleep 60"
  rm /srv/state/tasks/*/control
}

make_worktree() {
  as_caller sh -ec "cd /srv/outside; ${git[*]} init -q --template=; ${git[*]} add .
    ${git[*]} commit -qm one
    find /srv/workspace -mindepth 1 -delete; ${git[*]} worktree add -q /srv/workspace"
  as_caller "${run[@]}" -- sh -ec "echo task >>file; ${git[*]} commit -qam two"
}

# The tests put BusyBox back, which is too large to keep.
make_image() {
  as_caller sh -ec 'mkdir -p /srv/root/bin /srv/root/app; cd /srv/root; cp /bin/busybox bin
    for name in sh cat ls rm; do ln -s busybox bin/$name; done; echo image | tee app/edited >gone
    tar --owner=0 --group=0 -cf ../root.tar bin app gone; stockade image import -q ../root.tar base'
  as_caller "${run[@]}" --image base --workspace image:/app -- sh -ec 'echo task >>edited; echo task >/tmp/file'
  finish
  rm -r /srv/root /srv/root.tar
  find /srv/state -name busybox -type f -exec truncate -s 0 {} +
}

make_sudo() {
  chown -R $user:$user /srv/{workspace,home}
  SUDO_UID=$user SUDO_GID=$user SUDO_USER=test "${run[@]}" -- sh -ec "$edits"
}

# A directory that cannot be removed keeps the supervisor from emptying the disk image.
make_disk() {
  local id
  id=$("${run[@]}" --disk 16M --detach -- sh -ec "$edits; sleep 2")
  mkdir "/srv/state/tasks/$id/files.new"
  chattr +i "/srv/state/tasks/$id/files.new"
  finish
  chattr -i "/srv/state/tasks/$id/files.new"
}

store() {
  mode=$1
  if [[ $mode == user ]]; then chown $user:$user /srv; fi
  as_caller sh -ec 'cd /srv; mkdir -m 700 state; mkdir home outside workspace
    printf "[retention]\nage = \"none\"\n" >state/config.toml; echo host >outside/file
    cd workspace; mkdir renamed replaced removed; echo secret >.env
    for name in edited deleted touched untouched rewritten renamed/1 renamed/2 replaced/1 removed/1; do
      echo $name >$name
    done; sleep 0.1'
  cd /srv/workspace
  "make_$2"
  if [[ $2 != lost ]]; then finish; fi
  cd /
  mkdir -p "$scratch/kept/$1/$2"
  mv "$scratch"/srv/* "$scratch/kept/$1/$2"
}

for kind in plain applied unfinished copied lost worktree image sudo disk; do store root $kind; done
for kind in plain applied unfinished copied lost worktree image; do store user $kind; done
# Its signing keys serve for nothing else.
tar -C "$scratch/kept" --numeric-owner --sparse --xattrs --xattrs-include='*.overlay.*' \
  -cz root user >&3
