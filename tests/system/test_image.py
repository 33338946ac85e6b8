"""SD images, read back with other people's tools and booted under qemu-system."""

import re
import struct
import subprocess

import pytest

from harness import ROOT, SMALL, wait_until
from rack import Rack, other_release

BOOT_SECONDS = 120
HOST_AS_SEEN_BY_GUEST = "10.0.2.2"
MACHINES = {
    "rpi3": "-M raspi3b -dtb card/bcm2837-rpi-3-b.dtb -device usb-net,netdev=net,mac=52:54:00:00:00:03"
    " -drive file=sd.img,format=raw,if=sd",
    "rpi4": "-M virt -cpu cortex-a72 -m 512 -device virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:04"
    " -device i6300esb -drive file=sd.img,format=raw,if=virtio",
}


class Card:
    def __init__(self, hone, rack, target):
        self.hone, self.target = hone, target
        self.tracker = rack.address.replace("127.0.0.1", HOST_AS_SEEN_BY_GUEST)
        downloads = ROOT / "build/downloads"
        downloads.mkdir(exist_ok=True)
        (hone.folder / "home/downloads").symlink_to(downloads)
        hone.run("image", "--target", target, "--tracker", self.tracker, "--pool", "lab", "-o", "sd.img")
        image = (hone.folder / "sd.img").read_bytes()
        assert len(image) <= 64 << 20
        self.partitions = [[512 * n for n in struct.unpack_from("<II", image, 454 + 16 * i)] for i in range(2)]
        for start, size in self.partitions:
            (hone.folder / "partition").write_bytes(image[start : start + size])
            self.tool("/sbin/fsck.fat", "-n", "partition")
        (hone.folder / "card").mkdir()
        self.copy("::*", "card")

    def tool(self, *words):
        subprocess.run(words, cwd=self.hone.folder, check=True, stdout=subprocess.DEVNULL)

    def copy(self, source, destination):
        self.tool("mcopy", "-o", "-i", f"sd.img@@{self.partitions[0][0]}", source, destination)

    def boot(self, freezable=False):
        config = (self.hone.folder / "card/config.txt").read_text()
        kernel, initramfs = (re.search(rf"^{key}(\S+)", config, re.M)[1] for key in ("kernel=", "initramfs "))
        self.log = self.hone.write("console", "")
        words = f"{MACHINES[self.target]} -kernel card/{kernel} -initrd card/{initramfs} -netdev user,id=net"
        if freezable:
            initramfs = self.hone.folder / "card" / initramfs
            initramfs.write_bytes(initramfs.read_bytes() + self.freezer())
        command = ["qemu-system-aarch64", *words.split(), "-display", "none", "-serial", "stdio", "-monitor", "none"]
        with open(self.log, "w") as console:
            line = "console=ttyAMA0 quiet" + freezable * " rdinit=/freezer"
            self.machine = self.hone.spawn([*command, "-append", line], stdin=subprocess.PIPE, stdout=console)

    def freezer(self):
        """An addition to the initramfs that freezes the agent when a line is typed, and then starts the real init."""
        script = "#!/bin/busybox sh\n/bin/busybox mknod /dev/null c 1 3\n"
        script += "(read -r _ </dev/console; /bin/killall -STOP hone-agent) &\nexec /init\n"
        self.hone.write("extra/freezer", script).chmod(0o755)
        words = ["cpio", "--quiet", "-o", "-H", "newc"]
        return subprocess.check_output(words, input=b"freezer\n", cwd=self.hone.folder / "extra")

    def await_console(self, words, times=1):
        try:
            wait_until(lambda: self.log.read_text(errors="replace").count(words) >= times, BOOT_SECONDS)
        except AssertionError:
            pytest.fail(f"no '{words}' in:\n{self.log.read_text(errors='replace')}")


def tune(hone, rack, target, pool="lab"):
    [result] = hone.json("tune", SMALL, "--trials", len(hone.trials()) + 3, *rack.flag, "--pool", pool)
    assert result["target"] == target and result["emulated"]


def test_a_pi_3_boots_joins_and_tunes(hone):
    rack = Rack(hone)
    card = Card(hone, rack, "rpi3")
    assert {"bootcode.bin", "start.elf", "fixup.dat"} <= {path.name for path in (hone.folder / "card").iterdir()}
    card.boot()
    card.await_console("joined the tracker")
    card.await_console("DHCP gave the address 10.0.2.15")
    [name] = rack.boards()
    assert re.fullmatch("pi-[0-9a-f]{12}", name)
    tune(hone, rack, "rpi3")


def test_a_board_is_upgraded_rolled_back_and_reset_by_its_watchdog(hone):
    rack, name = Rack(hone), "pi-525400000004"
    card = Card(hone, rack, "rpi4")
    card.boot(freezable=True)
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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_still_work_after_notepad(hone, encoding):
    rack = Rack(hone)
    card = Card(hone, rack, "rpi4")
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
