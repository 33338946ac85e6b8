"""The array job of docs/rack.md, on a real single-node Slurm in a network namespace of its own. Needs root."""

import os
import re
import socket
import subprocess

import pytest

from harness import HONE, ROOT

CONFIG = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""
CLUSTER = """set -eu
ip link set lo up
ip address add 10.9.0.1/32 dev lo  # Slurm looks up its address only where one is configured
mkdir state spool
mungekey -k munge.key
munged -F -f --key-file=munge.key --socket=munge.socket --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
until sinfo -h | grep -q idle; do sleep 0.2; done
sbatch --wait tune.sbatch
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")
def test_the_documented_array_job(hone):
    job = re.search(r"```sh\n(#!/bin/sh\n#SBATCH.*?)```", (ROOT / "docs/rack.md").read_text(), re.S)[1]
    hone.write("tune.sbatch", job.replace("--time 5m", "--trials 3"))
    subprocess.run([ROOT / "build/demo/write-model", hone.folder / "model.onnx"], check=True)
    config = hone.write("slurm.conf", CONFIG.format(host=socket.gethostname().split(".")[0], folder=hone.folder))
    hone.environment |= {"SLURM_CONF": str(config), "PATH": f"{HONE.parent}:/usr/sbin:{os.environ['PATH']}"}
    isolation = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    hone.finish(
        hone.spawn([*isolation, "sh", "-c", CLUSTER], stdout=subprocess.PIPE, stderr=subprocess.PIPE), seconds=120
    )

    logs = sorted(hone.folder.glob("shard-*.jsonl"))
    hone.write("hone.jsonl", "".join(log.read_text() for log in logs))
    assert len(logs) == 4 and len(hone.trials()) == 3 * len(hone.json("tasks", "model.onnx"))
    hone.run("build", "model.onnx", "-o", "out", "--strict")
