"""Images under qemu-system: how they boot, join and are looked after."""

import hashlib
import re
import shutil
import struct
import subprocess

import pytest

from guest import BOOT_SECONDS, EXTRAS, HOST_AS_SEEN_BY_GUEST, Guest
from harness import ROOT, SMALL, wait_until
from rack import Rack, other_release

FREEZER = "(read -r _ </dev/console; killall -STOP hone-agent) &\nexec /init\n"
# The laptop is a network namespace of the guest. It has the one way out, and passes on what comes for the tracker.
LAPTOP = """
/sbin/modprobe everywhere
unshare -n sleep 9999 &
laptop=$!
sleep 1
on_laptop() {{ nsenter -t $laptop -n "$@"; }}
ip link set eth0 netns $laptop
on_laptop ip link set lo up
on_laptop ifconfig eth0 10.0.2.15 up
on_laptop nc -ll -p 9190 -e nc {tracker} &
"""
ACCESS_POINT = """
for module in ccm cmac mac80211_hwsim; do /sbin/modprobe $module; done
/iw phy phy1 set netns $laptop
on_laptop ifconfig wlan1 10.9.0.1 netmask 255.255.255.0 up
on_laptop /bin/wpa_supplicant -i wlan1 -c /access-point.conf &
printf 'interface wlan1\\nstart 10.9.0.7\\nend 10.9.0.7\\noption subnet 255.255.255.0\\n' >/udhcpd.conf
on_laptop udhcpd -f /udhcpd.conf 2>/dev/null &
exec /init
"""
USB_HOST = """
/sbin/modprobe dummy_hcd
on_laptop ip address add 10.9.0.1/32 dev lo
printf '#!/tools/sh\\n[ $1 != bound ] || ifconfig $interface $ip netmask $subnet\\n' >/lease && chmod +x /lease
(
    until port=$(ls /sys/bus/usb/devices/*/net 2>/dev/null) && [ -n "$port" ]; do usleep 20000; done
    ip link set $port netns $laptop
    on_laptop ip link set $port up
    on_laptop udhcpc -f -i $port -T 1 -A 1 -s /lease
) &
exec /init
"""
SSID, PASSWORD = ' Anna\'s "net" #2 à', "p a$s'w\" #\\rd`id`"


def tune(hone, rack, target, pool="lab"):
    [result] = hone.json("tune", SMALL, "--trials", len(hone.trials()) + 3, *rack.flag, "--pool", pool)
    assert result["target"] == target and result["emulated"]


def test_a_pi_3_boots_joins_and_tunes(hone):
    rack = Rack(hone)
    card = Guest(hone, "rpi3", tracker=rack.address)
    assert {"bootcode.bin", "start.elf", "fixup.dat"} <= {path.name for path in (hone.folder / "card").iterdir()}
    card.boot()
    card.await_console("joined the tracker")
    card.await_console("DHCP gave the address 10.0.2.15")
    [name] = rack.boards()
    assert re.fullmatch("pi-[0-9a-f]{12}", name)
    tune(hone, rack, "rpi3")


def test_a_board_is_upgraded_rolled_back_and_reset_by_its_watchdog(hone):
    rack, name = Rack(hone), "pi-525400000004"
    card = Guest(hone, "rpi4", tracker=rack.address)
    card.boot(FREEZER)
    card.await_console("DHCP gave the address 10.0.2.15")
    rack.await_states({name: "idle"}, BOOT_SECONDS)
    tune(hone, rack, "rpi4")
    assert "which other boards may share" in hone.run("revoke", name, *rack.flag, status=2).stderr

    tamper = hone.spawn([ROOT / "build/tests/tamper", rack.address], stdout=subprocess.PIPE)
    assert "changed after it was signed" in hone.finish(tamper).stdout
    assert "is upgraded" in other_release(hone, "1", "aarch64").run("upgrade", *rack.flag).stdout
    agent = (ROOT / "build/agent/aarch64/hone-agent").read_bytes()
    broken = other_release(hone, "2", "aarch64", agent[: len(agent) // 2])
    assert "returned to its old agent" in broken.run("upgrade", *rack.flag, status=1).stderr
    assert "(11111111)" in rack.boards()[name]["version"]

    card.machine.stdin.write("freeze\n")
    card.machine.stdin.flush()
    rack.await_states({name: "lost"})
    card.await_console("DHCP gave the address", times=2)
    rack.await_states({name: "mismatch"}, BOOT_SECONDS)
    assert "(11111111)" in rack.boards()[name]["version"]
    hone.run("upgrade", name, *rack.flag)
    tune(hone, rack, "rpi4")


def write_raspberry_pi_os_card(guest, settings):
    """A FAT partition at 4 MiB, which even has a hone.txt, and an ext4 root after it."""
    guest.hone.write("theirs/hone.txt", settings)
    guest.tool("/sbin/mkfs.fat", "-C", "-F", "32", "-n", "bootfs", "boot", str(44 << 10))
    guest.tool("mcopy", "-i", "boot", "theirs/hone.txt", "::")
    guest.tool("/sbin/mke2fs", "-q", "-t", "ext4", "-L", "rootfs", "-d", "theirs", "root", "16M")
    rows = [
        struct.pack("<4xB3xII", kind, start << 11, size << 11) for kind, start, size in ((12, 4, 44), (0x83, 48, 16))
    ]
    table = (bytes(446) + b"".join(rows)).ljust(510, b"\0") + b"\x55\xaa"
    card = table.ljust(4 << 20, b"\0") + b"".join((guest.hone.folder / name).read_bytes() for name in ("boot", "root"))
    (guest.hone.folder / "theirs.img").write_bytes(card)
    return card


def test_a_board_that_boots_from_the_network_leaves_another_systems_card_alone(hone):
    rack, name = Rack(hone), "pi-525400000004"
    guest = Guest(hone, "rpi4", tracker=rack.address, netboot=True)
    card = write_raspberry_pi_os_card(guest, f"tracker = {guest.tracker}\nname = misled\n")
    guest.boot(extra=("-drive", "file=theirs.img,format=raw,if=virtio"))
    guest.await_console("the card in /dev/vda is not hone's")
    rack.await_states({name: "idle"}, BOOT_SECONDS)
    hone.run("revoke", "stranger", "--force", *rack.flag)  # which the board would store
    assert "is upgraded" in other_release(hone, "1", "aarch64").run("upgrade", *rack.flag).stdout
    guest.machine.terminate()
    guest.machine.wait()
    assert (hone.folder / "theirs.img").read_bytes() == card

    for path in guest.files.iterdir():  # each would tell hone that a folder is another system's
        if path.name != "bootcode.bin":
            hone.write(f"for-{path.name}/{path.name}", "theirs")
            words = ("--target", "rpi4", "--tracker", guest.tracker, "--netboot", f"for-{path.name}")
            assert "did not write" in hone.run("image", *words, status=2).stderr


@pytest.mark.parametrize("damage", ["partition", "file"])
def test_a_board_mends_its_own_state(hone, damage):
    rack = Rack(hone)
    card = Guest(hone, "rpi4", tracker=rack.address)
    start, _ = card.partitions[1]
    if damage == "file":
        card.tool("mcopy", "-i", f"sd.img@@{start}", hone.write("upgrade.txt", "\0" * 20), "::")
    else:
        with open(hone.folder / "sd.img", "r+b") as image:
            image.seek(start)
            image.write(bytes(4096))
    card.boot()
    card.await_console("joined the tracker")
    assert "is upgraded" in other_release(hone, "1", "aarch64").run("upgrade", *rack.flag).stdout
    wait_until(lambda: b"UPGRADE BIN" in (hone.folder / "sd.img").read_bytes()[start:])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_still_work_after_notepad(hone, encoding):
    rack = Rack(hone)
    card = Guest(hone, "rpi4", tracker=rack.address)
    settings = hone.folder / "card/hone.txt"
    text = settings.read_bytes().decode().replace("pool = lab", "Pool=shelf  # mine").replace("# name", " NAME")
    text += 'address = "10.0.2.77/24"\r\ngateway = 10.0.2.2'
    settings.write_bytes(text.encode(encoding))
    card.copy("card/hone.txt", "::")
    rack.tracker.terminate()
    rack.tracker.wait()
    card.boot()
    card.await_console("hone.txt gave the address 10.0.2.77/24")
    card.await_console(f"cannot join the tracker {card.tracker}: cannot connect")
    rack.start_tracker()
    rack.await_states({"shelf-1": "idle"})
    assert rack.boards()["shelf-1"]["pool"] == "shelf"
    if encoding == "utf-16":
        hone.run("boards", *rack.flag, "--reboot", "shelf-1")
        card.await_console("joined the tracker", times=2)


def test_a_pi_5_has_large_pages_and_dot_products(hone):
    rack = Rack(hone)
    card = Guest(hone, "rpi5", tracker=rack.address)
    card.boot()
    card.await_console("joined the tracker")
    tune(hone, rack, "rpi5")
    hone.run("tune", "conv2d:c=16,h=6,w=6,o=16,k=1,type=i8", "--trials", "2", *rack.flag, "--pool", "lab")
    assert {trial["status"] for trial in hone.trials()} <= {"ok", "too_slow"}
    [found] = [finding for finding in hone.json("doctor", *rack.flag) if finding.get("target") == "rpi5"]
    assert found["page_size"] == 16384 and found["watchdog"] and found["sandbox"] and found["emulated"]
    assert "cannot blink" in hone.run("boards", *rack.flag, "--blink", found["board"], status=3).stderr

    def tree(path):
        lines = card.tool("dtc", "-q", "-s", "-I", "dtb", path).splitlines()
        return [line for line in lines if not re.search('gpio-line-names|model|brcm,bcm2712(-d0)?"', line)]

    card.tool("fdtoverlay", "-i", "card/bcm2712-rpi-5-b.dtb", "-o", "d0.dtb", "card/overlays/bcm2712d0.dtbo")
    assert tree("d0.dtb") == tree("card/bcm2712-d-rpi-5-b.dtb")


def test_a_board_without_a_card_boots_from_the_tree_and_joins_by_a_usb_adapter(hone):
    rack = Rack(hone)
    guest = Guest(hone, "rpi4", tracker=rack.address, netboot=True)
    assert all(path.stat().st_mode & 0o004 for path in guest.files.rglob("*"))
    [lines] = re.findall(r"```\n(port=0\n.*?)```", (ROOT / "docs/rack.md").read_text(), re.S)
    guest.tool("/usr/sbin/dnsmasq", "--test", f"--conf-file={hone.write('dnsmasq.conf', lines)}")
    guest.boot(machine="-M virt -cpu cortex-a72 -m 512 -device qemu-xhci -device usb-net,netdev=net")
    guest.await_console("joined the tracker")
    tune(hone, rack, "rpi4")


def test_a_pi_4_gets_its_full_clock_and_its_fan(hone):
    card = Guest(hone, "rpi4")
    assert re.search(r"^\[pi4\]\n(#.*\n)*arm_boost=1$", (card.files / "config.txt").read_text(), re.M)
    for hat in ("rpi-poe", "rpi-poe-plus"):
        card.tool("fdtoverlay", "-i", "card/bcm2711-rpi-4-b.dtb", "-o", "hat.dtb", f"card/overlays/{hat}.dtbo")
    card.tool("sh", "-c", "mkdir root && cd root && cpio --quiet -i 'modules*' <../card/initrd.img")
    modules = hone.folder / "root/modules"
    loaded = [name for group in ("everywhere", "on_hardware") for name in (modules / group).read_text().split()]
    drivers = b"".join((modules / name).read_bytes() for name in loaded)
    for node in ("/soc/firmware/pwm", "/poe-fan"):
        assert f"alias=of:N*T*C{card.tool('fdtget', 'hat.dtb', node, 'compatible').strip()}".encode() in drivers
    assert {"r8152.ko", "ax88179_178a.ko", "asix.ko", "cdc_ncm.ko"} <= set(loaded)


def laptop_for(rack):
    return LAPTOP.format(tracker=f"{HOST_AS_SEEN_BY_GUEST} {rack.address.split(':')[1]}")


def test_a_zero_joins_by_wifi_whatever_its_name_and_password_hold(hone):
    rack = Rack(hone)
    hone.write("secret", f"\ufeff{PASSWORD}\r\n")
    hone.write("firmware/brcmfmac43436-sdio.bin", "stand-in")
    flags = ("--wifi", SSID, "--wifi-password-file", "secret", "--firmware", "firmware")
    card = Guest(hone, "rpi-zero2", *flags, tracker="10.9.0.1:9190")
    assert "brcm/brcmfmac43430b0-sdio.raspberrypi,model-zero-2-w.bin" in card.tool("cpio", "-tF", "card/initrd.img")
    assert (card.files / "bcm2837-rpi-zero-2-w.dtb").exists()

    key = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), SSID.encode(), 4096, 32).hex()
    lines = f"mode=2\nfrequency=2412\nproto=RSN\npairwise=CCMP\nkey_mgmt=WPA-PSK\nssid={SSID.encode().hex()}\npsk={key}"
    hone.write("extra/access-point.conf", f"network={{\n{lines}\n}}\n")
    shutil.copy(EXTRAS / "tools/usr/sbin/iw", hone.folder / "extra")
    card.boot(laptop_for(rack) + ACCESS_POINT)
    card.await_console("DHCP gave the address 10.9.0.7")
    card.await_console("joined the tracker")
    tune(hone, rack, "rpi3")


def test_a_zero_joins_over_its_usb_port(hone):
    rack = Rack(hone)
    card = Guest(hone, "rpi-zero2", "--wifi", "out of reach", tracker="10.9.0.1:9190")
    assert "add --firmware" in card.said
    card.boot(laptop_for(rack) + USB_HOST)
    card.await_console("offers the laptop 10.55.")
    card.await_console("joined the tracker")
    tune(hone, rack, "rpi3")
