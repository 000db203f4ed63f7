#!/bin/bash
# Puts Debian 13's git in .cache/git/bin, with the libraries that it needs. It has reftable. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

kept=.cache/git
[[ ! -d $kept ]] || exit 0
echo "Fetching a newer git" >&2
work=$(mktemp -d /var/tmp/stockade-git-XXXXXX)
trap 'rm -rf "$work"' EXIT
RELEASE=trixie tools/make_debian_root.sh "$work/root" --variant=extract --include=git

mkdir -p "$work"/git/{bin,lib}
cp "$work/root/usr/bin/git" "$work"/root/usr/lib/*-linux-gnu/{ld-linux*,libc.so.6,libz.so.1,libpcre2-8.so.0} "$work/git/lib"
cat >"$work/git/bin/git" <<'WRAPPER'
#!/bin/sh
export GIT_EXEC_PATH="${0%/git}" GIT_TEMPLATE_DIR=
exec "$GIT_EXEC_PATH"/../lib/ld-linux* --library-path "$GIT_EXEC_PATH/../lib" "$GIT_EXEC_PATH/../lib/git" "$@"
WRAPPER
chmod +x "$work/git/bin/git"
mv "$work/git" "$kept"
