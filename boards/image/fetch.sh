#!/bin/sh
# Fetches the parts of an image that come from Debian into a folder, which appears whole or not at all.
# Usage: fetch.sh FOLDER stable|backports
# The folder has boot/ for every card, one like it for each target, root/ for the initramfs,
# and bootcode.bin for every TFTP root.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

# Loaded on every board, and under QEMU: the card, entropy, the network, the watchdog.
everywhere='fixed gpio_regulator bcm2835 sdhci_iproc virtio_mmio virtio_blk vfat nls_cp437 nls_ascii
    bcm2835_rng iproc_rng200 virtio_rng phy_generic dwc2 smsc smsc95xx microchip lan78xx mdio_bcm_unimac broadcom
    genet virtio_net bcm2835_wdt i6300esb leds_gpio
    reset_raspberrypi xhci_pci r8152 ax88179_178a asix cdc_ether cdc_ncm rndis_host'
# These need the real firmware or real sensors.
on_hardware='bcm2835_thermal bcm2711_thermal cpufreq_dt raspberrypi_cpufreq vchiq pwm_raspberrypi_poe pwm_fan'
# A Pi 5's pins and card, and then the RP1 chip with Ethernet and USB behind it.
pi_5='pinctrl_brcmstb_bcm2712 gpio_brcmstb sdhci_brcmstb irq_bcm2712_mip clk_rp1 pinctrl_rp1 rp1_pci macb dwc3
    xhci_plat_hcd'
# Loaded when the system or the kernel asks. The last four let a test be the other end of a radio or a USB cable.
on_demand='brcmfmac brcmfmac_wcc brcmfmac_cyw usb_f_ecm usb_f_rndis g_ether mac80211_hwsim ccm cmac dummy_hcd'
wifi_libraries='libnl-3-200 libnl-genl-3-200 libnl-route-3-200 libssl3t64 libdbus-1-3 libpcsclite1 libsystemd0
    libcap2 zlib1g libzstd1'

# Copies a module after those that it needs, and adds each to the list $2.
take_module() (
    pattern=$(echo "$1" | sed 's/[-_]/[-_]/g')
    if grep -q "/$pattern\.ko$" debian/usr/lib/modules/*/modules.builtin; then exit 0; fi
    file=$(grep -m 1 "/$pattern\.ko\.xz$" module-paths) || fail "Debian's kernel has no module $1"
    name=$(basename "$file" .xz)
    if grep -qsxF "$name" "parts/root/modules/$2"; then exit 0; fi
    xz -dc "$file" >"parts/root/modules/$name"
    for needed in $(tr '\0' '\n' <"parts/root/modules/$name" | sed -n 's/^depends=//p' | tr , ' '); do
        take_module "$needed" "$2"
    done
    echo "$name" >>"parts/root/modules/$2"
)

take_modules() {
    find debian/usr/lib/modules -name '*.ko.xz' >module-paths
    for module in $everywhere; do take_module "$module" everywhere; done
    for module in $on_hardware; do take_module "$module" on_hardware; done
    for module in $on_demand; do take_module "$module" "$module"; done
}

# The packages named like a kernel's that the package $1 depends on.
kernel_parts() {
    debian_apt download "$1"
    dpkg-deb -f "${1%/*}"_*.deb Depends | grep -Eo 'linux-(image|base|binary|modules)-[0-9][^ ,]*' || true
}

take_kernel() {
    image=$(kernel_parts "$1" | grep -m 1 linux-image)
    for part in $(kernel_parts "$image"); do debian_unpack debian "$part"; done
    dpkg-deb -x "$image"_*.deb debian
    gzip -n <"$(find debian -type f -name 'vmlinuz*' | head -n 1)" >parts/boot/kernel8.img
}

# take_board TARGET CHIP FIRMWARE...
take_board() {
    target=parts/$1
    mkdir "$target"
    find debian -type f -name "$2-*.dtb" -exec cp {} "$target" \;
    [ -n "$(ls "$target")" ] || fail "Debian's kernel has no device tree for the $2"
    shift 2
    for file in "$@"; do cp "debian/usr/lib/raspi-firmware/$file" "$target"; done
}

take_wifi() {
    cp debian/usr/sbin/wpa_supplicant debian/usr/bin/wpa_passphrase parts/root/bin
    # shellcheck disable=SC2086 # a list of words
    debian_unpack libraries $wifi_libraries
    find libraries/usr/lib -regex '.*/lib[^/]*\.so\.[0-9]*' ! -name 'libssl*' -exec cp -L {} parts/root/lib \;
    for file in ld-linux-aarch64.so.1 libc.so.6 libm.so.6 libssl.so.3; do
        cp -L "$(find debian/usr/lib/aarch64-linux-gnu libraries -name $file | head -n 1)" parts/root/lib
    done
    firmware=debian/usr/lib/firmware
    for chip in 43430 43455; do
        cp -L "$firmware/brcm/brcmfmac$chip-sdio".bin "$firmware/brcm/brcmfmac$chip-sdio".clm_blob \
            "$firmware/brcm/brcmfmac$chip-sdio".raspberrypi* parts/root/lib/firmware/brcm
    done
    for file in regulatory.db regulatory.db.p7s; do cp "$firmware/$file-debian" "parts/root/lib/firmware/$file"; done
}

need gzip xz
work=$(mktemp -d "$1.XXXXXX")
work=$(cd "$work" && pwd)
out=$(dirname "$work")/$(basename "$1")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
cd "$work"
mkdir -p debian parts/boot parts/root/bin parts/root/modules parts/root/lib/firmware/brcm

if [ "$2" = backports ]; then
    debian_open apt arm64 non-free-firmware "$DEBIAN_RELEASE-backports"
    take_kernel "linux-image-arm64-16k/$DEBIAN_RELEASE-backports"
    everywhere="$pi_5 $everywhere"
    debian_unpack debian raspi-firmware
    take_board rpi5 bcm2712
else
    debian_open apt arm64 non-free-firmware
    take_kernel linux-image-arm64
    debian_unpack debian raspi-firmware
    take_board rpi3 bcm2837 bootcode.bin start.elf fixup.dat
    take_board rpi4 bcm2711 start4.elf fixup4.dat
fi
debian_unpack debian busybox-static wpasupplicant libc6 firmware-brcm80211 wireless-regdb
cp debian/usr/lib/raspi-firmware/bootcode.bin parts
cp debian/usr/bin/busybox parts/root/bin
take_modules
take_wifi
for notice in debian/usr/share/doc/*/copyright libraries/usr/share/doc/*/copyright; do
    printf '==== Debian package %s\n\n' "$(basename "${notice%/*}")"
    cat "$notice"
done >parts/boot/notices.txt
mv -T parts "$out" || [ -d "$out" ]
