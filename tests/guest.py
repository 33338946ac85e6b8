"""Images of hone, read back with other people's tools and booted under qemu-system."""

import fcntl
import re
import struct
import subprocess

import pytest

from harness import ROOT, wait_until

BOOT_SECONDS = 180
HOST_AS_SEEN_BY_GUEST = "10.0.2.2"
EXTRAS = ROOT / "build/guest"
VIRTUAL = "-M virt -m 512 -device virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:04 -device i6300esb"
MACHINES = {
    "rpi3": "-M raspi3b -dtb card/bcm2837-rpi-3-b.dtb -device usb-net,netdev=net,mac=52:54:00:00:00:03",
    "rpi4": f"{VIRTUAL} -cpu cortex-a72",
    "rpi5": f"{VIRTUAL} -cpu cortex-a76",
    "rpi-zero2": f"{VIRTUAL} -cpu cortex-a53",
}
# An init that comes before the image's own. It leaves BusyBox's commands in /tools, and the kernel's folders mounted.
PRELUDE = """#!/bin/busybox sh
/bin/busybox mkdir -p /tools /proc /sys
/bin/busybox --install -s /tools
export PATH=/tools
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
"""


class Guest:
    """Its boot files are in card/: copies of those of sd.img, or else a tree for TFTP."""

    def __init__(self, hone, target, *flags, tracker="127.0.0.1:9", netboot=False):
        self.hone, self.target, self.netboot = hone, target, netboot
        self.tracker = tracker.replace("127.0.0.1", HOST_AS_SEEN_BY_GUEST)
        self.files = hone.folder / "card"
        downloads = ROOT / "build/downloads"
        downloads.mkdir(exist_ok=True)
        (hone.folder / "home").mkdir(exist_ok=True)
        (hone.folder / "home/downloads").symlink_to(downloads)
        words = ("image", "--target", target, "--tracker", self.tracker, "--pool", "lab", *flags)
        with open(downloads / f"{target == 'rpi5'}.lock", "w") as lock:  # so that one test downloads for all
            fcntl.flock(lock, fcntl.LOCK_EX)
            writer = hone.start(*words, *(("--netboot", "card") if netboot else ("-o", "sd.img")))
            self.said = hone.finish(writer, seconds=600).stderr
        if not netboot:
            self.read_card()

    def read_card(self):
        image = (self.hone.folder / "sd.img").read_bytes()
        assert len(image) <= 64 << 20
        self.partitions = [[512 * n for n in struct.unpack_from("<II", image, 454 + 16 * i)] for i in range(2)]
        for start, size in self.partitions:
            (self.hone.folder / "partition").write_bytes(image[start : start + size])
            self.tool("/sbin/fsck.fat", "-n", "partition")
        self.files.mkdir()
        self.copy("::*", "card")

    def tool(self, *words):
        return subprocess.check_output(words, cwd=self.hone.folder, text=True)

    def copy(self, source, destination):
        self.tool("mcopy", "-s", "-o", "-i", f"sd.img@@{self.partitions[0][0]}", source, destination)

    def boot(self, init=None, machine=None, network="", extra=()):
        """With `init`, that script runs in place of the image's, and all that is in extra/ joins the initramfs."""
        config = (self.files / "config.txt").read_text()
        kernel, initramfs = (
            self.files / re.search(rf"^{key}(\S+)", config, re.M)[1] for key in ("kernel=", "initramfs ")
        )
        if init:
            self.hone.write("extra/first", PRELUDE + init).chmod(0o755)
            with open(initramfs, "ab") as archive:
                pack = "find . | cpio --quiet -o -H newc -R 0:0"
                subprocess.run(pack, shell=True, cwd=self.hone.folder / "extra", stdout=archive, check=True)

        words = ["qemu-system-aarch64", *(machine or MACHINES[self.target]).split(), *extra]
        words += ["-kernel", kernel, "-initrd", initramfs, "-netdev", f"user,id=net{network}"]
        words += ["-display", "none", "-serial", "stdio", "-monitor", "none"]
        words += ["-append", "console=ttyAMA0 quiet" + (" rdinit=/first" if init else "")]
        if not self.netboot:
            words += ["-drive", f"file=sd.img,format=raw,if={'sd' if self.target == 'rpi3' else 'virtio'}"]
        self.log = self.hone.write("console", "")
        with open(self.log, "w") as console:
            self.machine = self.hone.spawn(words, stdin=subprocess.PIPE, stdout=console)

    def console(self):
        return self.log.read_text(errors="replace")

    def await_console(self, words, times=1):
        try:
            wait_until(lambda: self.console().count(words) >= times or self.machine.poll(), BOOT_SECONDS)
            assert words in self.console()
        except AssertionError:
            pytest.fail(f"no '{words}' in:\n{self.console()}")
