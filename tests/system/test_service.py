"""The unit of 'hone install' under a real systemd, in a guest with a watchdog."""

import shutil
import subprocess
import sys

from guest import BOOT_SECONDS, EXTRAS, HOST_AS_SEEN_BY_GUEST, Guest
from harness import SMALL, free_port, wait_until
from rack import Rack

GOVERNOR = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"
# QEMU's board has no cpufreq, so root's files stand in for it where the real ones would be.
INIT = f"""
/sbin/modprobe everywhere
ifconfig eth0 10.0.2.15 up
mount -t tmpfs -o mode=755 none /sys/devices/system/cpu
mkdir -p $(dirname {GOVERNOR}) && echo ondemand >{GOVERNOR}
mount --bind /system /system && cd /system
cp /bin/busybox usr/bin
cp usr/share/base-passwd/passwd.master etc/passwd
cp usr/share/base-passwd/group.master etc/group
for folder in bin sbin lib; do ln -s usr/$folder $folder; done
mkdir -p dev proc sys run var/tmp && mkdir -pm 1777 tmp
for folder in dev proc sys; do mount --move /$folder $folder; done
mount --move . /
exec /bin/busybox chroot . /usr/lib/systemd/systemd --unit=shell.service
"""
SHELL = """[Service]
ExecStartPre=/bin/sh -c 'echo systemd is up >/dev/console'
ExecStart=/usr/bin/busybox nc -ll -p 22 -e /bin/sh
"""
# Stands in for ssh, which test_install.py covers.
SSH = """
import base64, socket, sys
given = base64.encodebytes(sys.stdin.buffer.read()).decode()
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as link:
    link.sendall(f"busybox base64 -d >/tmp/given <<.\\n{given}.\\n".encode())
    link.sendall(f"({sys.argv[-1]}) </tmp/given 2>&1; echo $?; exit\\n".encode())
    *lines, status = link.makefile().readlines()
print(*lines, sep="", end="", file=sys.stderr if int(status) else sys.stdout)
sys.exit(int(status))
"""


def test_the_service_holds_the_clock_feeds_the_watchdog_and_is_reset_by_it(hone):
    rack, guest, port = Rack(hone), Guest(hone, "rpi4", netboot=True), free_port()
    shutil.copytree(EXTRAS / "system", hone.folder / "extra/system", symlinks=True)
    hone.write("extra/system/etc/systemd/system/shell.service", SHELL)
    hone.write("extra/system/etc/machine-id", "1" * 32 + "\n")
    guest.boot(INIT, network=f",hostfwd=tcp:127.0.0.1:{port}-:22", extra=("-m", "1G", "-no-reboot"))
    guest.await_console("systemd is up")
    ssh = [sys.executable, str(hone.write("ssh.py", SSH)), str(port)]

    def shell(command):
        return subprocess.run([*ssh, command], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.strip()

    def install(settings, status):
        shell(f"mkdir -p /etc/hone; printf '{settings}' >/etc/hone/agent.conf")
        flags = ("--ssh", " ".join(ssh), "--tracker", rack.address.replace("127.0.0.1", HOST_AS_SEEN_BY_GUEST))
        return hone.run("install", "root@pi", *flags, status=status, stdin=subprocess.DEVNULL).stderr

    wait_until(lambda: shell("echo yes") == "yes")
    errors = install(r"watchdog = /dev/absent\n", status=1)
    assert "does not stay up" in errors and "cannot open the watchdog /dev/absent" in errors
    install(r"watchdog = /dev/watchdog\nemulated = yes\n", status=0)
    rack.await_states({"pi": "idle"}, BOOT_SECONDS)

    hone.run("tune", SMALL, "--trials", "2", *rack.flag)
    [found] = [finding for finding in hone.json("doctor", *rack.flag) if finding.get("board") == "pi"]
    assert found["watchdog"] and found["sandbox"] and found["governor"] == "performance"
    wait_until(lambda: shell(f"xargs <{GOVERNOR}") == "ondemand")

    assert shell(f"systemctl stop hone-agent; stat -c %U /dev/watchdog {GOVERNOR}").split() == ["root", "root"]
    shell("systemctl start hone-agent")
    rack.await_states({"pi": "idle"}, BOOT_SECONDS)
    assert guest.machine.poll() is None
    shell("systemctl kill --signal=STOP hone-agent")
    assert guest.machine.wait(60) == 0 and "Restarting system" not in guest.console()
