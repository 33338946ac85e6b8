#!/bin/sh
# Fetches the parts of an SD image that come from Debian into the folder $1, which appears whole or not at all.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

# Loaded on every board, and under QEMU: the card, entropy, the network, the watchdog.
everywhere='fixed gpio_regulator bcm2835 sdhci_iproc virtio_pci virtio_mmio virtio_blk vfat nls_cp437 nls_ascii
    bcm2835_rng iproc_rng200 virtio_rng phy_generic dwc2 smsc smsc95xx microchip lan78xx mdio_bcm_unimac broadcom
    genet cdc_ether rndis_host virtio_net bcm2835_wdt i6300esb leds_gpio'
# These need the real firmware or real sensors.
on_hardware='bcm2835_thermal bcm2711_thermal cpufreq_dt raspberrypi_cpufreq vchiq'

# Copies a module after those that it needs, and adds each to the list $2.
take_module() (
    pattern=$(echo "$1" | sed 's/[-_]/[-_]/g')
    file=$(grep -m 1 "/$pattern\.ko$" module-paths) || fail "Debian's kernel has no module $1"
    [ ! -e "parts/modules/${file##*/}" ] || exit 0
    for needed in $(tr '\0' '\n' <"$file" | sed -n 's/^depends=//p' | tr , ' '); do
        take_module "$needed" "$2"
    done
    cp "$file" parts/modules
    echo "${file##*/}" >>"parts/modules/$2"
)

need gzip
work=$(mktemp -d "$1.XXXXXX")
work=$(cd "$work" && pwd)
out=$(dirname "$work")/$(basename "$1")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
debian_open "$work/apt" non-free-firmware
cd "$work"

debian_apt download linux-image-arm64:arm64 busybox-static:arm64 raspi-firmware
debian_apt download "$(dpkg-deb -f linux-image-arm64_*.deb Depends | cut -d ' ' -f 1):arm64"
for package in *.deb; do
    dpkg-deb -x "$package" root
done

mkdir parts parts/boot parts/rpi3 parts/rpi4 parts/modules
firmware=root/usr/lib/raspi-firmware
gzip -n <"$(echo root/boot/vmlinuz-*)" >parts/boot/kernel8.img
for package in root/usr/share/doc/raspi-firmware root/usr/share/doc/busybox-static root/usr/share/doc/linux-image-[0-9]*; do
    printf '==== Debian package %s\n\n' "${package##*/}"
    cat "$package/copyright"
done >parts/boot/notices.txt
cp "$firmware/bootcode.bin" "$firmware/start.elf" "$firmware/fixup.dat" root/usr/lib/linux-image-*/broadcom/bcm2837-*.dtb parts/rpi3
cp "$firmware/start4.elf" "$firmware/fixup4.dat" root/usr/lib/linux-image-*/broadcom/bcm2711-*.dtb parts/rpi4
cp root/bin/busybox parts

find root/lib/modules -name '*.ko' >module-paths
for module in $everywhere; do
    take_module "$module" everywhere
done
for module in $on_hardware; do
    take_module "$module" on-hardware
done
mv -T parts "$out" || [ -d "$out" ]
