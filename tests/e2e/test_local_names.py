"""A tracker at NAME.local, with another project's mDNS responder. All of it runs in a network namespace of its own."""

import os
import subprocess
import sys

import pytest

from harness import AGENT, HONE, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")

ADDRESS = "10.77.0.1"
NETWORK = f"""
ip link set lo up; ip link add near type veth peer name far
ip address add {ADDRESS}/24 dev near; ip link set near up; ip link set far up
exec "$@"
"""
RESPONDER = f"""
import socket, time, zeroconf
service = zeroconf.ServiceInfo("_x._tcp.local.", "x._x._tcp.local.", 9, server="laptop.local.",
                               addresses=[socket.inet_aton("{ADDRESS}")])
zeroconf.Zeroconf(interfaces=["{ADDRESS}"]).register_service(service)
print(flush=True)
time.sleep(100)
"""


def test_an_agent_finds_a_laptop_by_its_local_name(hone):
    words = ["unshare", "--net", "sh", "-ec", NETWORK, "sh", sys.executable, "-c", RESPONDER]
    responder = hone.spawn(words, stdout=subprocess.PIPE)
    assert responder.stdout.readline() == "\n"
    inside = ["nsenter", f"--net=/proc/{responder.pid}/ns/net"]
    hone.run("enroll", "pi", "-o", "pi")
    hone.spawn([*inside, HONE, "tracker", "--listen", f"{ADDRESS}:9190"], stdout=subprocess.PIPE).stdout.readline()

    for name, words in (("LapTop.local", "joined the tracker"), ("desktop.local", "cannot resolve 'desktop.local'")):
        log = hone.write("said", "")
        with open(log, "w") as errors:
            hone.spawn([*inside, AGENT, "--config", "pi/agent.conf", "--tracker", f"{name}:9190"], stderr=errors)
        wait_until(lambda log=log, words=words: words in log.read_text())
