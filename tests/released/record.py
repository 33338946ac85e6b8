"""Usage: record.py HONE FOLDER. Has a released hone write the files of one release, on a machine with AVX2.

What a release has written is never recorded again: test_released.py holds every later hone to it.
The keys are for that test alone, and guard nothing.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

INPUTS = ["net.onnx", "stream.onnx", "blend.c", "custom.profile"]
DENSE = "dense:m=32,n=64,k=64"
WORKLOADS = [DENSE, "conv2d:c=64,h=6,w=6,o=64,k=1,bias=1", "conv2d:c=16,h=12,w=12,o=16,k=3,pad=1,residual=1,act=silu"]
NARROW = ["half", "w8", "w4", "i8", "i8_f32", "i16"]
OTHER_KINDS = [
    *(f"dense:m=16,n=48,k=96,type={name}" for name in NARROW),
    "conv2d:c=16,h=12,w=12,o=16,k=3,pad=1,bias=1,type=i8",
    "attention:heads=2,m=24,n=24,k=16,v=16",
    "expression:shape=32x96,x1=0:1,t1=x-sum(x)/96,y=t1/sqrt(sum(t1*t1)/96+1e-5)*x1",
    "pool:c=16,h=12,w=12,k=3,stride=2",
    "gather:length=50,count=20,inner=32",
]
STREAM = ["stream.onnx", "--shape", "time=1..40", "--state", "total=before"]
V3 = ["--target", "x86-64-v3", "--threads", "1"]
CUSTOM = ["--target", "./custom.profile", "--threads", "2"]
RUNS = [
    ["tune", "net.onnx", "blend.c", *WORKLOADS, "--trials", "4", "--repeat", "3", *V3],
    ["tune", "net.onnx", "--trials", "6", *CUSTOM],
    ["tune", *OTHER_KINDS, "--trials", "3", *V3],
    ["tune", *STREAM, "--trials", "3", *V3],
    ["tune", DENSE, "--trials", "2", "--board", "qemu:rpi4", "--threads", "1"],
]
# Their answers follow from the files alone.
QUESTIONS = [
    ["best", "hone.jsonl"],
    ["tasks", "net.onnx", *V3],
    ["build", "net.onnx", "-o", "out", "--strict", *V3],
    ["build", "blend.c", "-o", "out", "--strict", *V3],
    ["build", "net.onnx", "-o", "out", "--strict", *CUSTOM],
]
PROFILE = ["run", "net.onnx", "--profile", *V3]
SETTINGS = "name = kitchen\nstate = .\nmay_reboot = no\nmax_memory = 512M\nmax_temperature = 110\nemulated = no\n"
ELSEWHERE = "/home/tester"


def record(program, folder):
    environment = {**os.environ, "HONE_HOME": str(folder / "home"), "USER": "tester"}

    def hone(*words):
        done = subprocess.run([program, *words], cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
        return done.stdout.decode().replace(str(folder), ELSEWHERE)

    def ask(words):
        return {"command": words, "printed": json.loads(hone(*words, "--json"))}

    runs = [ask(words) for words in RUNS]
    log = folder / "hone.jsonl"
    log.write_text(log.read_text().replace(str(folder), ELSEWHERE))
    printed = {"runs": runs, "questions": [ask(words) for words in QUESTIONS], "profile": ask(PROFILE)}
    (folder / "printed.json").write_text(json.dumps(printed, separators=(",", ":")).replace('},{"', '},\n{"') + "\n")

    hone("build", *STREAM, "-o", "library", "--target", "x86-64-v2", "--threads", "2")

    hone("enroll", "pi", "-o", "pi")
    with open(folder / "pi/agent.conf", "a") as config:
        config.write(SETTINGS)
    hone("enroll", "hub", "--role", "tracker", "-o", "hub")
    hone("enroll", "lost", "-o", "lost")
    hone("revoke", "lost")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for name in INPUTS:
            shutil.copy(Path(__file__).parent / name, scratch)
        record(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
        shutil.copytree(scratch, sys.argv[2], ignore=shutil.ignore_patterns("out", "*.npy", *INPUTS))


if __name__ == "__main__":
    main()
