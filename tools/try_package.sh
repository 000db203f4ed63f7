#!/bin/bash
# Installs what is in dist/ in a fresh Debian root that has no checkout and no network, and uses it.
# The Python package is also installed from this repository's git URL. Needs root.
# The root is of this machine's release, or of $RELEASE.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d /var/tmp/stockade-package-XXXXXX)
trap 'rm -rf "$work"' EXIT
root=$work/root
needed=$(dpkg-deb -f dist/*.deb Depends | sed 's/([^)]*)//g')
tools/make_debian_root.sh "$root" --format=directory --include="mount,python3,man-db,git,apparmor,$needed"
cp dist/*.deb "$root/stockade.deb"
/usr/bin/python3 -m pip install -q --root-user-action=ignore --no-deps --target "$root/opt/wheel" dist/*.whl
/usr/bin/python3 -m pip install -q --root-user-action=ignore --no-deps --target "$root/opt/git" "git+file://$PWD#subdirectory=sdk"

cat >"$root/try" <<'SCRIPT'
set -eu
dpkg --install /stockade.deb
mkdir /project && cd /project
stockade doctor
stockade run --check 'grep -q made new' --apply -- sh -c 'echo made >new'
grep made new
stockade verify last
/usr/share/stockade/tools/demo.sh /usr/bin/stockade | tail -2
for place in wheel git; do
  PYTHONPATH=/opt/$place python3 -c 'import stockade; assert stockade.run("echo hi").stdout == b"hi\n"'
done
man stockade | grep -- --allow-syscall >/dev/null
. /usr/share/bash-completion/completions/stockade
COMP_WORDS=(stockade run --deta) COMP_CWORD=2
_stockade stockade
[[ ${COMPREPLY[*]} == --detach ]]
COMP_WORDS=(stockade diff la) COMP_CWORD=2
_stockade stockade
[[ ${COMPREPLY[*]} == last ]]
if [[ -e /etc/apparmor.d/abi/4.0 ]]; then
  apparmor_parser --skip-kernel-load --skip-cache /etc/apparmor.d/stockade
  echo "Its AppArmor profile compiles."
fi
dpkg --purge stockade
test ! -e /usr/libexec/stockade
test ! -L /etc/apparmor.d/stockade
echo "The package works."
SCRIPT
tools/enter_root.sh "$root" bash -o pipefail /try
