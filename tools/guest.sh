#!/bin/bash
# Runs a script as root in a QEMU guest with Debian's 6.1 kernel (or $KERNEL's), pure cgroup v2 and no network.
# The guest has this machine's /usr, read-only, and a copy of the programs at their usual path.
# With $ROOT, it is that Debian root instead, and systemd boots it.
# Usage: guest.sh SCRIPT
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

series=${KERNEL:-6.1}
kernel=$PWD/.cache/kernel-$series-$(sha256sum <tools/guest.sh | cut -c1-8)
work=$(mktemp -d /var/tmp/stockade-guest-XXXXXX)
trap 'rm -rf "$work"' EXIT

fetch_kernel() {
  local package
  apt-get update -qq
  package=$(apt-cache depends linux-image-amd64 "linux-image-$series-amd64" | grep -o "linux-image-$series\.[0-9][^ ]*" | sed -n 1p)
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root "$package")
  dpkg-deb -x "$work"/*.deb "$work/kernel"
  mkdir -p "$work/kept/modules" "$(dirname "$kernel")"
  cp "$work"/kernel/boot/vmlinuz-* "$work/kept/vmlinuz"

  local version=${package#linux-image-} number module
  depmod -b "$work/kernel" "$version"
  modprobe -d "$work/kernel" -S "$version" --show-depends -a \
    virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay loop nf_tables nft_tproxy |
    awk '$1 == "insmod" && !seen[$2]++ { print 10 + count++, $2 }' |
    while read -r number module; do
      xz -dcf "$module" >"$work/kept/modules/$number.ko"
    done
  mv "$work/kept" "$kernel"
}

make_initramfs() {
  mkdir -p "$work"/initramfs/{dev,root}
  cp -r /bin/busybox "$kernel/modules" "$work/initramfs"
  cat >"$work/initramfs/init" <<'INIT'
#!/busybox sh
for module in /modules/*; do /busybox insmod "$module" 2>/dev/null; done # Some need other processors.
/busybox mount -t devtmpfs none /dev
/busybox mount -t ext4 /dev/vda /root
[ -d /root/usr/bin ] || /busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 usr /root/usr
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /start
INIT
  chmod +x "$work/initramfs/init"
  (cd "$work/initramfs" && find . | cpio -o -H newc --quiet) >"$work/initramfs.cpio"
}

make_disk() {
  local root=$work/root
  mkdir -p "$root"/{dev,etc,proc,root,run,sys,tmp,usr,var/tmp} "$root$PWD/build/tests"
  chmod 1777 "$root/tmp" "$root/var/tmp"
  cp -a /bin /sbin /lib /lib64 "$root"
  cp -a /etc/{alternatives,ld.so.cache,os-release} "$root/etc"
  touch "$root"/etc/{hosts,resolv.conf}
  echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
  cp build/stockade{,-supervisor,-gateway,-agent,-service,-launcher,-worker,-image} "$root$PWD/build"
  cp build/tests/{tests,probe} "$root$PWD/build/tests"
  cp -r --parents tests/servers packaging "$root$PWD"
  printf '%s\n' "$1" >"$root/script"
  cat >"$root/start" <<START
export PATH=/usr/sbin:/usr/bin GTEST_COLOR=no STOCKADE_TEST_SEEDS=2
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mkdir -p /dev/pts /dev/shm /run/systemd
mount -t devpts -o ptmxmode=666 none /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/1 /dev/stdout
echo +memory +pids +cpu >/sys/fs/cgroup/cgroup.subtree_control
echo "Linux \$(uname -r)"
cd '$PWD' && sh /script </dev/null
echo "guest exit \$?"
echo o >/proc/sysrq-trigger
while :; do :; done
START
  mke2fs -q -t ext4 -d "$root" "$work/disk" "${DISK:-2G}" >/dev/null
}

make_systemd_disk() {
  printf '%s\n' "$1" >"$ROOT/script"
  echo 'exec /lib/systemd/systemd' >"$ROOT/start"
  cat >"$ROOT/etc/systemd/system/script.service" <<'UNIT'
[Unit]
After=multi-user.target
[Service]
ExecStart=sh -c 'uname -sr; bash -e /script; echo "guest exit $$?"; poweroff --force --force'
StandardOutput=tty
[Install]
WantedBy=multi-user.target
UNIT
  systemctl --quiet --root "$ROOT" enable script.service
  systemctl --quiet --root "$ROOT" mask getty.target
  mke2fs -q -t ext4 -d "$ROOT" "$work/disk" "${DISK:-2G}" >/dev/null
}

[[ -d $kernel ]] || fetch_kernel
make_initramfs
if [[ -n ${ROOT:-} ]]; then make_systemd_disk "$1"; else make_disk "$1"; fi
# With random addresses, QEMU would translate each program afresh for every process.
timeout "${PATIENCE:-40m}" qemu-system-x86_64 -accel tcg -smp 2 -m "${MEMORY:-2G}" -nic none -no-reboot \
  -display none -monitor none -serial stdio \
  -kernel "$kernel/vmlinuz" -initrd "$work/initramfs.cpio" \
  -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off norandmaps systemd.show_status=no' \
  -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
  -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap </dev/null |
  sed -u 's/\r$//' | tee "$work/console"
grep -aqx 'guest exit 0' "$work/console"
