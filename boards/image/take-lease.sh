#!/bin/sh
# udhcpc runs this with what the DHCP server said in the environment.
# shellcheck disable=SC2154
case $1 in
deconfig) ip -4 address flush dev "$interface" ;;
bound | renew)
    ifconfig "$interface" "$ip" netmask "${subnet:-255.255.255.0}"
    [ -z "$router" ] || ip route replace default via "${router%% *}" metric "$(cat "/sys/class/net/$interface/ifindex")"
    {
        [ -z "$domain" ] || echo "search $domain"
        for server in $dns; do echo "nameserver $server"; done
    } >/etc/resolv.conf
    [ "$1" = renew ] || echo "hone: DHCP gave the address $ip"
    ;;
leasefail)
    grep -q DEVTYPE=gadget "/sys/class/net/$interface/uevent" ||
        echo "hone: no DHCP server answers on $interface; check the cable, or set an address in hone.txt"
    ;;
esac
