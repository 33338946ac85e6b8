"""The .hone format, written from docs/hone-file.md, for files that `hone quantize` would not make."""

import json
import struct
import zlib

import numpy as np

MAGIC = b"\x89HONE\r\n\x1a"
HEADER = struct.Struct("<8sIIQQ")
ALIGNMENT = 64


def padded(content):
    return content + bytes(-len(content) % ALIGNMENT)


def pack(manifest, version=1):
    """Each array or bytes in the manifest becomes a section."""
    sections = bytearray()

    def add(value):
        offset, content = len(sections), value if isinstance(value, bytes) else value.tobytes()
        sections.extend(padded(content))
        return [offset, len(content)]

    text = json.dumps(manifest, default=add).encode()
    body = padded(bytes(HEADER.size) + text)[HEADER.size :] + sections
    checked = struct.pack("<QQ", HEADER.size + len(body), len(text)) + body
    return MAGIC + struct.pack("<II", version, zlib.crc32(checked)) + checked


def manifest_of(content):
    return json.loads(content[HEADER.size :][: HEADER.unpack_from(content)[-1]])


def part(name, content, left_out=()):
    """A model's file, without the bytes of those arrays."""
    holes = sorted((content.index(array.tobytes()), array.nbytes) for array in left_out)
    kept = content
    for offset, size in reversed(holes):
        kept = kept[:offset] + kept[offset + size :]
    spans = [{"offset": offset, "size": size} for offset, size in holes]
    return {"name": name, "size": len(content), "holes": spans, "bytes": kept}


def grid(channels, scale, dtype="i8"):
    scales, zeros = np.full(channels, scale, np.float32), np.zeros(channels, np.int8)
    return {"type": dtype, "channels": channels, "scales": scales, "zeros": zeros}


def layer(node, precision, weights, x=None):
    """`weights` are floats, as [column][depth]."""
    columns, depth = weights.shape
    scales = np.abs(weights).max(1) / 127
    levels = np.rint(weights / scales[:, None]).astype(np.int8)
    entry = {"node": node, "ordinal": 0, "precision": precision, "columns": columns, "depth": depth}
    entry |= {"weights": levels, "scales": scales, "bias": np.zeros(columns, np.float32)}
    return entry if x is None else entry | {"x": x, "scales": scales * x["scales"][0]}


def manifest(model, **members):
    empty = {key: [] for key in ("shapes", "states", "from", "to", "external", "roundings", "layers")}
    return empty | {"model": model, "target": "rpi4", "threads": 3, "summary": {}} | members


SUMMARY = {
    "model": "net.onnx",
    "target": "rpi5",
    "threads": 4,
    "times": "estimated",
    "calibration_samples": 75,
    "held_out_samples": 25,
    "max_error": 0.12,
    "error": 0.08,
    "seconds": 0.003,
    "float_seconds": 0.009,
    "bytes": 3_500_000,
    "float_bytes": 14_000_000,
    "outputs": [
        {"name": "logits", "part": "", "error": 0.08, "answers": 25, "answers_changed": 1},
        {"name": "boxes", "part": "axis 1: 0..3", "error": 0.011},
    ],
    "layers": [
        {"node": "stem", "precision": "f32", "reason": "no faster in 8 bits", "seconds": 0.0001},
        {"node": "narrow", "precision": "i8", "reason": "", "seconds": 0.0025},
        {"node": "head", "precision": "i16", "reason": "too much error in 8 bits", "seconds": 0.0004},
    ],
    "curve": [
        {"seconds": 0.0025, "error": 0.4, "measured": False},
        {"seconds": 0.0027, "error": 0.15, "measured": True},
        {"seconds": 0.003, "error": 0.08, "measured": True, "chosen": True},
        {"seconds": 0.005, "error": 0.03, "measured": False},
        {"seconds": 0.009, "error": 0, "measured": True},
    ],
}
