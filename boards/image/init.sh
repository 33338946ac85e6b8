#!/bin/busybox sh
# The whole system of an SD image, which runs from RAM: it brings up the network, and keeps the agent running.
# shellcheck shell=dash

EXIT_BAD_CONFIG=2
EXIT_REBOOT=76
TREE=/proc/device-tree

# shellcheck source=boards/image/settings.sh
. /lib/settings.sh
# shellcheck source=boards/image/network.sh
. /lib/network.sh
# shellcheck source=boards/image/card.sh
. /lib/card.sh

# The Pi's firmware adds these to the device tree, and QEMU does not.
on_hardware() {
    [ -e $TREE/serial-number ] || [ -e $TREE/system/linux,revision ]
}

own_name() {
    id=$(cat $TREE/serial-number 2>/dev/null | tr -d '\000' | tail -c 8)
    case $id in '' | 00000000) id=$(tr -d ':\n' <"/sys/class/net/$(hardware_interfaces | head -n 1)/address") ;; esac
    echo "pi-$id"
}

usual() {
    [ -n "$(setting "$1")" ] || echo "$1 = $2"
}

write_config() {
    agent_settings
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
    modprobe everywhere
    if on_hardware; then
        modprobe on_hardware
        read_card 100
    else
        read_card 30
    fi
    load_network_drivers
    await_interface
    name=$(setting name)
    name=${name:-$(own_name)}
    watch_interfaces &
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

# The shell would take BusyBox's own modprobe for ours.
modprobe() {
    /sbin/modprobe "$1"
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
