"""'hone install' through a real sshd and a real sudo. Needs root.

The board is this machine behind overlays, in a mount namespace of its own, so that nothing of it lasts. A script
stands in for systemctl, and starts the unit's command as the unit's user; test_service.py has the real one."""

import os
import re
import socket
import subprocess

import pytest

from harness import AGENT, QUICK, SMALL, free_port, wait_until
from rack import Rack

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")

UNIT = "/etc/systemd/system/hone-agent.service"
BOOT = """#!/bin/sh
set -eu
mkdir layers
mount -t tmpfs none layers
for place in etc usr/local var; do
    mkdir -p layers/$place/upper layers/$place/work
    mount -t overlay none -o lowerdir=/$place,upperdir=layers/$place/upper,workdir=layers/$place/work /$place
done
for place in run home; do mount -t tmpfs none /$place; done
mkdir /run/sshd
for user in owner guest; do useradd -m -p '*' $user; done
echo 'owner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/owner
install -m 644 key.pub /etc/test-key.pub
mount --bind systemctl "$(command -v systemctl)"
/usr/sbin/sshd -D -f /dev/null -h "$PWD/key" -o ListenAddress=127.0.0.1:$1 -o AuthorizedKeysFile=/etc/test-key.pub &
while :; do wait; sleep 1; done
"""
SYSTEMCTL = f"""#!/bin/sh
echo "$*" >>/run/systemctl.log
case "$*" in *restart* | *disable*) pkill -u hone; while pgrep -u hone >/dev/null; do sleep 0.1; done ;; esac
case "$*" in
*is-active*) pgrep -u hone >/dev/null ;;
*restart*)
    user=$(sed -n 's/^User=//p' {UNIT})
    install -d -o "$user" /var/lib/hone
    setsid setpriv --reuid="$user" --regid="$user" --clear-groups --no-new-privs \\
        $(sed -n 's/^ExecStart=//p' {UNIT}) </dev/null >/dev/null 2>&1 &
    ;;
esac
"""


class Board:
    def __init__(self, hone):
        self.hone, self.port = hone, free_port()
        hone.write("systemctl", SYSTEMCTL).chmod(0o755)
        subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", hone.folder / "key"], check=True)
        isolation = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        self.system = hone.spawn([*isolation, "sh", hone.write("boot", BOOT), self.port])
        wait_until(self.listens)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def install(self, *flags, user="owner", status=0):
        ssh = "ssh -F none -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
        host = f"{user}@127.0.0.1:{self.port}"
        return self.hone.run("install", host, "--ssh", ssh, *flags, status=status, stdin=subprocess.DEVNULL)

    def shell(self, script):
        spaces = f"/proc/{self.system.pid}/ns"
        words = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children", "sh", "-ec", script]
        return subprocess.check_output(words, text=True, stderr=subprocess.STDOUT)


def test_installing_twice_and_undoing_it(hone):
    rack, board = Rack(hone), Board(hone)
    assert "runs hone-agent" in board.install(*rack.flag, "--name", "kitchen").stdout
    rack.await_states({"kitchen": "idle"})
    rack.tune()
    assert board.shell("stat -c '%U %G %a' /etc/hone/board.credential") == "root hone 640\n"
    assert set(board.shell("ps -C hone-agent -o user=").split()) == {"hone"}
    assert board.shell(f"systemd-analyze verify {UNIT}") == ""
    board.shell(f"systemd-analyze security --offline=true --threshold=20 {UNIT}")

    board.shell("echo 'max_memory = 64M' >>/etc/hone/agent.conf")
    board.install(*rack.flag, "--pool", "lab")
    rack.await_states({"kitchen": "lost", "127.0.0.1": "idle"})
    assert "max_memory" in hone.run("tune", "dense:m=4096,n=4096,k=4096", *rack.flag, "--pool", "lab", status=1).stderr

    for _ in range(2):
        board.install("--uninstall")
    rack.await_states({"127.0.0.1": "lost"})
    leftovers = (
        "find /etc/hone /var/lib/hone /usr/local/bin /etc/systemd -name '*hone*' 2>&- || getent passwd hone || :"
    )
    assert board.shell(leftovers) == ""
    assert board.shell("find /tmp -maxdepth 1 -user owner") == ""


def test_what_hone_did_not_write_stays(hone):
    board, listen = Board(hone), ("--listen", "127.0.0.1:0")
    for path in ("/usr/local/bin/hone-agent", UNIT, "/etc/hone/agent.conf", "/etc/hone/notes", "/var/lib/hone/data"):
        board.shell(f"mkdir -p $(dirname {path}); echo theirs >{path}")
        assert f"{path} is there already" in board.install(*listen, status=1).stderr
        board.install("--uninstall", status=1 if path == UNIT else 0)
        assert board.shell(f"cat {path}; rm {path}") == "theirs\n"

    board.install(*listen)
    board.shell("echo theirs | tee /etc/hone/notes /var/lib/hone/data")
    board.install(*listen)
    assert "/etc/hone stays" in board.install("--uninstall").stdout
    assert board.shell("find /etc/hone /var/lib/hone -type f").split() == ["/etc/hone/notes", "/var/lib/hone/data"]


def test_a_32_bit_system_gets_the_32_bit_agent_whatever_its_kernel(hone):
    script = (AGENT.parent.parent.parent / "boards/service/install.sh").read_text()
    function = re.search(r"^system_arch\(\) \{.*?^\}", script, re.M | re.S)[0]
    for arch in ("armv7", "aarch64", "x86_64"):
        probe = function.replace("/bin/sh", str(AGENT.parent.parent / arch / "hone-agent"))
        assert (
            subprocess.check_output(["sh", "-c", f"uname() {{ echo aarch64; }}\n{probe}\nsystem_arch"], text=True)
            == f"{arch}\n"
        )


def test_failures_name_their_cause(hone):
    board = Board(hone)
    assert "sudo needs a password" in board.install(user="guest", status=1).stderr
    assert "Permission denied" in board.install(user="nobody-here", status=3).stderr
    assert "is not a host" in hone.run("install", "--", "-oProxyCommand=x", status=2).stderr


def test_the_unit_allows_every_system_call_that_the_agent_makes(hone):
    def expand(name):
        if not name.startswith("@"):
            return {name}
        lines = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True).splitlines()[1:]
        return {call for line in lines if line.strip() and "#" not in line for call in expand(line.strip())}

    unit = (AGENT.parent.parent.parent / "boards/service/hone-agent.service").read_text()
    allowed = {call for name in re.search("^SystemCallFilter=(.*)", unit, re.M)[1].split() for call in expand(name)}
    rack = Rack(hone)
    rack.join("traced", program=("strace", "-f", "-o", "calls", AGENT))
    hone.run("tune", SMALL, "--trials", "2", *rack.flag, *QUICK[2:])
    os.killpg(rack.agents["traced"].pid, 9)
    made = set(re.findall(r"^\d+ +(\w+)\(", (hone.folder / "calls").read_text(), re.M))
    assert "memfd_create" in made and made <= allowed
