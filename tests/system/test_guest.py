"""Both ARM agents on a real Linux kernel, where seccomp and memory caps hold, unlike under qemu-user."""

import shutil

import pytest

from guest import Guest
from harness import ROOT, SMALL, free_port
from verdicts import check_float_faults, check_misbehaviour

TARGETS = {"aarch64": "rpi4", "armv7": "rpi4-32"}
INIT = """
/sbin/modprobe everywhere
ifconfig eth0 10.0.2.15 up
exec /agent --config /board/agent.conf --listen 0.0.0.0:9090
"""


@pytest.mark.parametrize("arch", TARGETS)
def test_verdicts_on_an_arm_guest(hone, arch):
    guest, port = Guest(hone, "rpi4", netboot=True), free_port()
    hone.run("enroll", "guest", "-o", "extra/board")
    with open(hone.folder / "extra/board/agent.conf", "a") as config:
        config.write("emulated = yes\n")
    shutil.copy(ROOT / "build/agent" / arch / "hone-agent", hone.folder / "extra/agent")
    guest.boot(INIT, network=f",restrict=on,hostfwd=tcp:127.0.0.1:{port}-:9090", extra=("-m", "256"))
    guest.await_console("listening")
    board = ("--board", f"127.0.0.1:{port}")

    check_misbehaviour(hone, *board)
    check_float_faults(hone, *board)
    assert "of memory, but board guest has" in hone.run("tune", "dense:m=4096,n=4096,k=4096", *board, status=1).stderr
    [result] = hone.json("tune", SMALL, "--trials", "3", *board)
    assert result["target"] == TARGETS[arch] and result["emulated"]
