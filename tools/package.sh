#!/bin/bash
# Builds dist/stockade_VERSION_ARCHITECTURE.deb, and the Python wheel beside it.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/configure.sh build-package --prefix=/usr -Dwerror=true -Dtests=disabled
ninja -C build-package -j "$(nproc)" >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
meson install -C build-package --quiet --strip --no-rebuild --destdir "$root"
gzip -9n "$root/usr/share/man/man1/stockade.1"

# dpkg-shlibdeps will only work in a source package.
mkdir "$work/debian" "$root/DEBIAN"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/libexec/stockade/stockade-{gateway,service,image} 2>/dev/null)
cp packaging/{preinst,postinst,prerm,postrm} "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: stockade
Version: $(build-package/stockade --version | cut -d' ' -f2)
Architecture: $(dpkg --print-architecture)
Maintainer: Stockade maintainers <maintainers@example.org>
Section: admin
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, ca-certificates, curl, e2fsprogs
Recommends: git
Suggests: skopeo
Description: sandbox for untrusted commands and AI agents
 Each task gets its own namespaces, a system call allow-list, budgets and a
 private copy of its project. It reaches only what is granted, never holds
 a key, and leaves a signed record.
CONTROL

rm -rf dist && mkdir dist
dpkg-deb --root-owner-group --build "$root" dist >/dev/null
/usr/bin/python3 -m pip wheel -q --no-deps --wheel-dir dist ./sdk
ls dist/*
