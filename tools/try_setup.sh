#!/bin/bash
# Installs what is in dist/ in a QEMU guest that systemd boots, and follows the README's first steps
# there as an ordinary user. Needs root. Usage: try_setup.sh [6.1|6.12...]
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d /var/tmp/stockade-setup-XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root
needed=$(dpkg-deb -f dist/*.deb Depends | sed 's/([^)]*)//g')
tools/make_debian_root.sh "$root" --format=directory \
  --include="systemd-sysv,libpam-systemd,dbus-user-session,sudo,git,jq,procps,$needed"
echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
chroot "$root" useradd --create-home --shell /bin/bash newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
install -D -t "$root/home/newcomer/dist" dist/*.deb
cp tests/packaging/setup_trial.sh "$root/home/newcomer/trial"
sed -n '/^sudo apt install/,/^```/p' README.md | sed '$d' >"$root/home/newcomer/first-steps"

(($# > 0)) || set -- 6.1 6.12
for series in "$@"; do
  ROOT=$root KERNEL=$series tools/guest.sh "runuser -l newcomer -c 'bash trial'
    # A login's end stops its session, but not its tasks.
    loginctl terminate-user newcomer || true
    runuser -l newcomer -c 'bash trial later'"
done
echo "The first steps work under systemd."
