#!/bin/busybox sh
# The whole system of an SD image, which runs from RAM: it brings up the network, and keeps the agent running.
# shellcheck shell=dash

EXIT_BAD_CONFIG=2
EXIT_REBOOT=76
TREE=/proc/device-tree

load_modules() {
    while read -r module; do
        insmod "/modules/$module" 2>/dev/null
    done <"/modules/$1"
}

# The Pi's firmware adds these to the device tree, and QEMU does not.
on_hardware() {
    [ -e $TREE/serial-number ] || [ -e $TREE/system/linux,revision ]
}

# Keeps the second partition mounted for upgrades and revocations. The first is only read, and only here.
read_card() {
    patience=30
    if on_hardware; then patience=100; fi
    for _ in $(seq "$patience"); do
        for boot in /dev/mmcblk?p1 /dev/vd?1; do
            mount -t vfat -o ro "$boot" /boot 2>/dev/null || continue
            # Notepad may add an extension of its own.
            for file in /boot/hone.txt /boot/hone.txt.txt; do
                [ ! -f "$file" ] || cp "$file" /etc/hone.txt
            done
            umount /boot
            state=${boot%1}2
            mount_state || { mkdosfs -n HONE-STATE "$state" && mount_state; }
            return
        done
        usleep 100000
    done
    echo "hone: no SD card was found; using the settings that the image was made with"
}

mount_state() {
    mount -t vfat -o dirsync,flush,errors=continue "$state" /state
}

# As plain ASCII, whatever encoding, byte-order mark and line ends it was saved with.
plain_settings() {
    tr -d '\000\302\357\273\277\376\377' </etc/hone.txt | tr '\240' ' ' | sed 's/\r$//' | tr '\r' '\n'
    echo
}

setting() {
    plain_settings | sed -n "s/[[:space:]]#.*//; s/[\"']//g; s/^[[:space:]]*$1[[:space:]]*=//Ip" | tail -n 1 | xargs
}

await_interface() {
    for try in $(seq 1 1000000); do
        for path in /sys/class/net/*; do
            interface=${path##*/}
            [ ! -e "$path/device" ] || return 0
        done
        [ $((try % 300)) != 100 ] || echo "hone: this board has no Ethernet port that the image can drive"
        usleep 100000
    done
}

start_network() {
    ip link set lo up
    ip link set "$interface" up
    address=$(setting address)
    case $address in
    '' | [Dd][Hh][Cc][Pp])
        udhcpc -f -i "$interface" -x "hostname:$name" -T 2 -t 5 -A 3 -s /bin/take-lease 2>/dev/null &
        return
        ;;
    */*) ;;
    *) address=$address/24 ;;
    esac
    gateway=$(setting gateway)
    dns=$(setting dns | tr , ' ')
    if ip address add "$address" dev "$interface"; then
        echo "hone: hone.txt gave the address $address"
    else
        echo "hone: hone.txt: '$address' is not an address; write it like 192.168.1.50/24"
    fi
    [ -z "$gateway" ] || ip route add default via "$gateway" || echo "hone: hone.txt: cannot use the gateway '$gateway'"
    for server in ${dns:-$gateway}; do echo "nameserver $server"; done >/etc/resolv.conf
}

own_name() {
    id=$(cat $TREE/serial-number 2>/dev/null | tr -d '\000' | tail -c 8)
    case $id in '' | 00000000) id=$(tr -d ':\n' <"/sys/class/net/$interface/address") ;; esac
    echo "pi-$id"
}

usual() {
    [ -n "$(setting "$1")" ] || echo "$1 = $2"
}

# The agent's config is hone.txt, line for line, so that its complaints point to the right place.
write_config() {
    plain_settings | sed -E 's/^[[:space:]]*(address|gateway|dns)[[:space:]]*=.*//I; s/^[[:space:]]*name[[:space:]]*=[[:space:]]*$//I'
    echo "credential = /etc/board.credential"
    echo "state = /state"
    usual name "$name"
    usual may_reboot yes
    if on_hardware; then usual firmware /dev/vchiq; else usual emulated yes; fi
    # QEMU's model of the Pi's watchdog resets the machine as soon as it is opened.
    if [ -e /dev/watchdog ] && { on_hardware || ! grep -qs brcm $TREE/compatible; }; then
        usual watchdog /dev/watchdog
    fi
}

main() {
    load_modules everywhere
    if on_hardware; then load_modules on-hardware; fi
    read_card
    await_interface
    name=$(setting name)
    name=${name:-$(own_name)}
    start_network
    write_config >/run/hone.txt
    cd /run || return
    while :; do
        hone-agent --config hone.txt
        case $? in
        "$EXIT_REBOOT") sync && reboot -f ;;
        "$EXIT_BAD_CONFIG") echo "hone: correct hone.txt on the SD card, and start the board again" && sleep 30 ;;
        *) sleep 1 ;;
        esac
    done
}

/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /boot /state /run
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

# The kernel's log reaches the screen and the serial port alike; level 3 gets past "quiet".
echo on >/proc/sys/kernel/printk_devkmsg
main 2>&1 | while IFS= read -r line; do
    echo "<3>$line" >/dev/kmsg
done
