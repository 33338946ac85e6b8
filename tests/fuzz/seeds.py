"""Writes a few well-formed inputs for each fuzzer into DIR/NAME.corpus."""

import io
import json
import struct
import sys
from pathlib import Path

import numpy as np

ONNX_CASES = Path("/usr/share/libonnx-testdata/data")

PRAGMAS = b"""/* c */
#pragma hone knob A 1 2 0x10
#pragma hone knob T float 1.5f
#define B 1
#if 0
#endif
#pragma hone require (A * 2 <= N && !(A % 3)) ? 1 : A << 1
#pragma hone arg in f32[N][4] x range -1 1
#pragma hone arg inout i64[4] y file "y.npy"
#pragma hone arg value u8 n 7
#pragma hone tolerance 1e-3
"""


def frames():
    greeting, job = b"\x0a\x07\x08\x01\x1a\x030.1", b"\x4a\x0d\x12\x05\x0a\x01x\x20\x04\x22\x04\x12\x02\x08\x01"
    return [struct.pack("<II", len(message), 2) + message + b"ab" for message in (greeting, job)]


def blobs():
    return [b"honeblob" + struct.pack("<10I", 1, arch, 0, 16, 16, 16, 1, 1, 0, 0) + bytes(20) for arch in (0, 1)]


def logs():
    task = "conv2d:c=4,h=8,w=8,o=4,k=3,pad=1,act=clip,alpha=-1,beta=1"
    key = {"v": 1, "task": task, "target": "rpi4", "threads": 4}
    trial = {**key, "id": "a", "template": "t", "config": {"x": 1, "y": "z"}, "status": "ok", "seconds": [1.0]}
    race = {**key, "kind": "retiming", "trials": ["a"], "retimed_seconds": [2.0], "time": 5}
    return ["".join(json.dumps(line, separators=(",", ":")) + "\n" for line in (trial, race)).encode()]


def arrays():
    for dtype in ("<f4", ">f8", "u1", "<i8", "<f2", "?"):
        file = io.BytesIO()
        np.save(file, np.asfortranarray(np.arange(6).reshape(2, 3).astype(dtype)))
        yield file.getvalue()


def models():
    return [path.read_bytes() for path in sorted(ONNX_CASES.glob("*/*/model.onnx")) if path.stat().st_size < 4096]


def main():
    seeds = {"frame": frames(), "blob": blobs(), "log": logs(), "pragmas": [PRAGMAS], "npy": arrays(), "onnx": models()}
    for name, inputs in seeds.items():
        folder = Path(sys.argv[1]) / f"{name}.corpus"
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / f"seed{number}").write_bytes(content)


if __name__ == "__main__":
    main()
