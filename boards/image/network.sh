# Brings up every way that a board has to reach its tracker: Ethernet, Wi-Fi, and the USB port of a Zero.
# shellcheck shell=dash

hardware_interfaces() {
    for path in /sys/class/net/*; do
        [ ! -e "$path/device" ] || echo "${path##*/}"
    done
}

write_wifi_config() {
    password=$(text_setting 'wifi[-_]password')
    country=$(setting 'wifi[-_]country' | tr '[:lower:]' '[:upper:]')
    [ -z "$country" ] || echo "country=$country"
    printf 'network={\nscan_ssid=1\nssid=%s\n' "$(printf %s "$ssid" | xxd -p -c 256)"
    case $(printf %s "$password" | wc -c) in
    0) echo key_mgmt=NONE ;;
    [1-7]) echo "hone: hone.txt: a wifi_password has at least 8 characters" >&2 ;;
    64) printf 'psk=%s\n' "$password" ;;
    *) wpa_passphrase "$ssid" "$password" | grep -Ex '.psk=[0-9a-f]{64}' ;; # as text, a quote or a # could end it
    esac
    echo '}'
}

run_wifi() {
    wpa_supplicant -i "$1" -c /run/wifi.conf 2>&1 | while read -r event; do
        case $event in
        *EVENT-CONNECTED*) echo "hone: joined the Wi-Fi network '$ssid'" ;;
        *WRONG_KEY*) echo "hone: the Wi-Fi network '$ssid' turns down the wifi_password of hone.txt" ;;
        Line\ *) echo "hone: hone.txt: cannot use wifi, wifi_password or wifi_country as they stand" ;;
        esac
    done
}

# The addresses of the cable's two ends follow from the board, so that the laptop knows it again.
become_usb_device() {
    id=$({ cat /proc/device-tree/serial-number 2>/dev/null || true; } | md5sum | cut -c 1-10 | sed 's/../:&/g')
    printf %s "02$id" >/run/usb-address
    modprobe usb_f_ecm
    modprobe usb_f_rndis
    insmod /modules/g_ether.ko dev_addr="02$id" host_addr="06$id"
}

load_network_drivers() {
    ip link set lo up
    ssid=$(text_setting wifi)
    for port in /sys/class/udc/*; do
        if [ -e "$port" ] && [ -z "$(hardware_interfaces)" ]; then become_usb_device; fi
    done
    if [ -n "$ssid" ]; then
        (umask 077 && write_wifi_config >/run/wifi.conf)
        modprobe brcmfmac
    fi
}

explain_no_link() {
    if [ -z "$ssid" ]; then
        echo "hone: no cable has a link; plug in Ethernet, or a Zero's USB port, or set wifi in hone.txt"
    elif [ -z "$(ls /sys/class/ieee80211 2>/dev/null)" ]; then
        echo "hone: the Wi-Fi chip has no firmware; a Zero 2 W needs 'hone image --firmware'"
    else
        echo "hone: still looking for the Wi-Fi network '$ssid'; it must offer WPA2, and may need wifi_country"
    fi
}

set_fixed_address() {
    case $address in */*) ;; *) address=$address/24 ;; esac
    gateway=$(setting gateway)
    dns=$(setting dns | tr , ' ')
    if ip address add "$address" dev "$1"; then
        echo "hone: hone.txt gave the address $address"
    else
        echo "hone: hone.txt: '$address' is not an address; write it like 192.168.1.50/24"
    fi
    [ -z "$gateway" ] || ip route add default via "$gateway" || echo "hone: hone.txt: cannot use the gateway '$gateway'"
    for server in ${dns:-$gateway}; do echo "nameserver $server"; done >/etc/resolv.conf
}

# ask_for_address INTERFACE [FLAG]
ask_for_address() {
    udhcpc -f -i "$@" -x "hostname:${name:?}" -T 2 -t 4 -A 3 -s /bin/take-lease 2>/dev/null
}

# A laptop that does not share its connection asks for an address itself, so the board gives it one.
serve_laptop() {
    subnet=10.55.$((0x$(tail -c 2 /run/usb-address)))
    ip address add "$subnet.1/30" dev "$1"
    ip route add default via "$subnet.2" metric 1000
    printf 'interface %s\nstart %s\nend %s\nmax_leases 1\nlease_file /run/leases\noption subnet 255.255.255.252\n' \
        "$1" "$subnet.2" "$subnet.2" >/run/udhcpd.conf
    echo "hone: over USB, this board is $subnet.1, and offers the laptop $subnet.2"
    udhcpd -f /run/udhcpd.conf 2>/dev/null
}

take_up_link() {
    if [ -n "$address" ]; then
        set_fixed_address "$1"
        address=
    elif grep -q DEVTYPE=gadget "/sys/class/net/$1/uevent"; then
        { ask_for_address "$1" -n || serve_laptop "$1"; } &
    else
        ask_for_address "$1" &
    fi
}

# An adapter or a cable may come at any time.
watch_interfaces() {
    address=$(setting address | grep -vix dhcp)
    started=' ' linked=' ' looks=0
    while :; do
        for path in /sys/class/net/*; do
            interface=${path##*/}
            [ -e "$path/device" ] || continue
            if [ "${started#* "$interface" }" = "$started" ]; then
                started="$started$interface "
                ip link set "$interface" up
                if [ -e "$path/phy80211" ] && [ -n "$ssid" ]; then run_wifi "$interface" & fi
            fi
            read -r state <"$path/operstate"
            read -r carrier 2>/dev/null <"$path/carrier"
            if [ "${linked#* "$interface" }" = "$linked" ] && [ "$carrier" = 1 ] && [ "$state" != dormant ]; then
                linked="$linked$interface "
                take_up_link "$interface"
            fi
        done
        looks=$((looks + 1))
        if [ "$linked" != ' ' ]; then sleep 3; continue; fi
        [ $((looks % 150)) != 75 ] || explain_no_link
        usleep 200000
    done
}

await_interface() {
    looks=0
    until [ -n "$(hardware_interfaces)" ]; do
        looks=$((looks + 1))
        [ $((looks % 150)) != 75 ] || explain_no_link
        usleep 200000
    done
}
