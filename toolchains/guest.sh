#!/bin/sh
# Fetches Debian's arm64 kernel, its virtio network modules and BusyBox into the folder $1, for tests under qemu-system.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

rm -rf "$1"
mkdir -p "$1/downloads" "$1/modules"
out=$(cd "$1" && pwd)
echo "hone set-up: fetching an arm64 kernel from Debian $DEBIAN_RELEASE"
debian_open "$out/downloads/apt"
cd "$out/downloads"

debian_apt download linux-image-arm64:arm64 busybox-static:arm64
kernel=$(dpkg-deb -f linux-image-arm64_*.deb Depends | cut -d ' ' -f 1)
debian_apt download "$kernel:arm64"
dpkg-deb -x "$kernel"_*.deb root
dpkg-deb -x busybox-static_*.deb root

cp root/boot/vmlinuz-* "$out/kernel"
cp root/bin/busybox "$out"
for module in virtio_mmio failover net_failover virtio_net; do
    cp "$(find root -name "$module.ko")" "$out/modules"
done
cd "$out"
rm -rf downloads
