"""Writes a few well-formed inputs for each fuzzer into DIR/NAME.corpus."""

import io
import itertools
import json
import struct
import sys
from pathlib import Path

import numpy as np
from onnx import external_data_helper, helper, numpy_helper

import hone_file
import quantized_cases
import stream_cases
import tensorflow_cases as cases
import tflite
from graphdef import constant, graph, node, placeholder
from harness import operators_of
from models import port, random

ONNX_CASES = Path("/usr/share/libonnx-testdata/data")
OPSETS = [helper.make_opsetid("", 24)]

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
    retiming = {**key, "kind": "retiming", "trials": ["a"], "retimed_seconds": [2.0], "time": 5}
    crash = trial | {"status": "crashed", "message": "<script>", "celsius": 50.5, "time": 9, "default_seconds": 2}
    network = {**key, "kind": "network", "model": "m", "default_seconds": 2, "tuned_seconds": 1, "parts": [["p", 1, 1]]}
    tensors = [["TENSOR", [1, 4, 8, 8], "float32"], ["TENSOR", [4, 1, 3, 3], "float32"]]
    arguments, result = [*tensors, [1, 1], [1, 1, 1, 1], [1, 1], "NCHW"], [[0.5], 0, 1, 1]
    old = [{"i": ["llvm", name, arguments], "r": result, "v": 0.1} for name in ("conv2d", "depthwise_conv2d", "dense")]
    files = [(trial, retiming), (trial | {"default": True}, crash, network), old]
    return ["".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode() for lines in files]


def arrays():
    for dtype in ("<f4", ">f8", "u1", "<i8", "<f2", "?"):
        file = io.BytesIO()
        np.save(file, np.asfortranarray(np.arange(6).reshape(2, 3).astype(dtype)))
        yield file.getvalue()


def lone_operators():
    """Each operator alone, on sizes that the fuzzer lets vary, and as the body of a function."""
    constants = [numpy_helper.from_array(np.array(value), name) for name, value in {"i": 1, "two": [2, 2]}.items()]
    for op, operands in itertools.product(sorted(operators_of("onnx")), ("x x x", "x i", "x two", "m m m")):
        inner = helper.make_node(op, operands.split(), ["y"])
        ports = [port("x", [2, 2, "n", 2]), port("m", [2, "n", 2])], [port("y")]
        proto = helper.make_model(helper.make_graph([inner], "", *ports, constants), opset_imports=OPSETS)
        yield proto.SerializeToString()
        if operands == "x x x" and op < "B":
            proto.functions.append(helper.make_function("own", "f", ["x"], ["y"], [inner], OPSETS, ["alpha"]))
            proto.graph.node[0].CopyFrom(helper.make_node("f", ["x"], ["y"], domain="own", alpha=1.0))
            yield proto.SerializeToString()


def exported_operators():
    """Those that need particular operands or attributes to get anywhere."""
    pool, heads = {"kernel_shape": [2, 2], "strides": [2, 2]}, {"num_heads": 2}
    values = {"size": [1, 2, 3, 2], "image": [3, 5], "two": [2, 2], "one": 1, "last": np.int32([3]), "ids": [[0, 1]]}
    values |= {"total": np.int32(4), "w": random(2, 2, 2, 2), "qkv": random(8, 24), "v": random(8), "t": random(4, 2)}
    values |= {"offsets": random(1, 8, 3, 3), "roi": random(8)}
    for op, inputs, outputs, attributes in [
        ("Resize", "x,,,size", "y", {"mode": "cubic", "antialias": 1, "keep_aspect_ratio_policy": "not_larger"}),
        ("Resize", "x,roi,,size", "y", {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}),
        ("MaxPool", "x", "z,y", pool),
        ("Col2Im", "s,image,two", "y", {"pads": [0] * 4, "strides": [1, 1], "dilations": [1, 1]}),
        ("DeformConv", "x,w,offsets", "y", {"offset_group": 1, "group": 1, "strides": [1, 1]}),
        ("RandomNormal", "", "y", {"shape": [2, 3], "seed": 1.0}),
        ("Multinomial", "t", "y", {"sample_size": 2}),
        ("com.microsoft.FusedConv", "x,w", "y", {"activation": "Clip", "activation_params": [0.0, 1.0]}),
        ("com.microsoft.FusedMatMul", "s,s", "y", {"transB": 1, "transBatchA": 0}),
        ("com.microsoft.Attention", "s,qkv,,last", "y,z", heads | {"unidirectional": 1}),
        ("com.microsoft.MultiHeadAttention", "s,s,s,,last", "y", heads),
        (
            "com.microsoft.GroupQueryAttention",
            "s,s,s,x,x,last,total,t,t",
            "y",
            heads | {"kv_num_heads": 2, "do_rotary": 1},
        ),
        ("com.microsoft.RotaryEmbedding", "s,one,t,t", "y", heads),
        ("com.microsoft.SkipLayerNormalization", "s,s,v", "y", {}),
        ("com.microsoft.EmbedLayerNormalization", "ids,,t,t,,t", "y", {}),
    ]:
        domain, _, name = op.rpartition(".")
        inner = helper.make_node(name, inputs.split(","), outputs.split(","), domain=domain, **attributes)
        constants = [numpy_helper.from_array(np.array(values[key]), key) for key in values if key in inner.input]
        ports = [port("x", [1, 2, 4, 4]), port("s", [1, 4, 8])], [port("y")]
        proto = helper.make_model(helper.make_graph([inner], "", *ports, constants), opset_imports=OPSETS)
        yield proto.SerializeToString()


def models():
    yield from (path.read_bytes() for path in sorted(ONNX_CASES.glob("*/*/model.onnx")) if path.stat().st_size < 4096)
    yield from (case().content for case in quantized_cases.ONNX.values())
    yield from lone_operators()
    yield from exported_operators()


def frozen_graphs():
    """Whole cases, and each operator alone, with operands and attributes of the kinds that most take."""
    yield from (case().content for case in cases.FROZEN)
    yield from (graph(front() + cases.residual_graph()) for front in (cases.audio_front_end, cases.jpeg_front_end))
    yield graph(cases.detector())
    yield cases.recurrent_frozen_graph(random(3, 3))
    operands = [placeholder("x", [2, 2, 2, 2]), constant("pairs", [[0, 1]] * 2), constant("axis", 1)]
    operands += [constant("two", [2, 2]), constant("four", [2] * 4), constant("v", [1.0, 2.0])]
    lists = ["x x", "x axis", "axis x", "x two", "x two pairs", "x four four four", "four x x", "x v v v v"]
    for op, inputs in itertools.product(sorted(operators_of("graphdef")), lists):
        yield graph([*operands, node(op, "y", *inputs.split())])


# For operators that no case has: the kind of their options, and how many fields those have.
TFLITE_OPTIONS = {
    5: (94, 1),
    13: (13, 4),
    26: (19, 1),
    36: (23, 2),
    45: (32, 6),
    83: (59, 2),
    88: (64, 2),
    100: (77, 1),
}


def tflite_models():
    yield from (case().content for case in [*cases.TFLITE, *quantized_cases.TFLITE.values()])
    yield from (case().content for case in (stream_cases.STREAMS | stream_cases.MEDIAPIPE).values())
    model = tflite.Model()
    x, inner = model.input("x", [5]), tflite.Model(model)
    negating = inner.close(inner.add("NEG", [inner.input("given", [5])]))
    yield model.finish(*model.composite(negating, [x], [model.tensor("y")]), metadata={"version": b"1.5"})
    for operands in (["x", "x"], ["x", [1]], [[1], "x"], ["x", [2, 2], [[0, 1]] * 2], ["x", *[[2] * 4] * 3]):
        for code in range(210):
            model = tflite.Model()
            x = model.input("x", [2, 2, 2, 2])
            kind, count = TFLITE_OPTIONS.get(code, (0, 0))
            y = model.add("ADD", [x if operand == "x" else operand for operand in operands])
            model.operators[0] = (*model.operators[0][:3], np.uint8(kind), (0,) * count)
            model.codes[0] = (None, None, 1, code)
            yield model.finish(y)


def quantized_models():
    """A convolution and a dense layer in each precision, with weights inside the model or beside it."""
    weights = {"filters": random(4, 2, 3, 3), "columns": random(5, 4)}
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["c"], "conv", pads=[1] * 4),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("ReduceMax", ["r"], ["m"], axes=[2, 3], keepdims=0),
        helper.make_node("Gemm", ["m", "columns"], ["y"], "dense", transB=1),
    ]
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    whole = helper.make_graph(nodes, "", [port("x", [1, 2, "n", 4])], [port("y")], constants)
    proto = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 13)])
    inside = {"model": hone_file.part("m.onnx", proto.SerializeToString(), weights.values())}

    external_data_helper.set_external_data(proto.graph.initializer[1], "data")
    proto.graph.initializer[1].ClearField("raw_data")
    data = hone_file.part("data", weights["columns"].tobytes(), [weights["columns"]])
    beside = {"model": hone_file.part("m.onnx", proto.SerializeToString()), "external": [data]}

    precisions = [("i8", "i8", "i8"), ("i16", "i16", "i16"), ("i8", "i8_rows", "i8"), ("w8", "w8", "i8")]
    for (first, second, dtype), files, threads in itertools.product(precisions, (inside, beside), (1, 2)):
        layers = [
            hone_file.layer("conv", first, weights["filters"].reshape(4, -1), hone_file.grid(2, 0.1, dtype)),
            hone_file.layer("dense", second, weights["columns"], hone_file.grid(4, 0.1, dtype)),
        ]
        roundings = [{"value": "r", "axis": 1, "grid": hone_file.grid(4, 0.1, dtype)}]
        summary = hone_file.SUMMARY if threads == 1 else {"model": "<script>"}
        members = {"shapes": ["x=1x2x4x4"], "layers": layers, "roundings": roundings, "summary": summary}
        yield hone_file.pack(hone_file.manifest(**files, **members, threads=threads))
    for case in (cases.FROZEN[1], cases.TFLITE[0]):
        yield hone_file.pack(hone_file.manifest(hone_file.part("m", case().content), threads=2))


def main():
    seeds = {"frame": frames(), "blob": blobs(), "log": logs(), "pragmas": [PRAGMAS], "npy": arrays(), "onnx": models()}
    seeds |= {"graphdef": frozen_graphs(), "tflite": tflite_models(), "quantized": quantized_models()}
    for name, inputs in seeds.items():
        folder = Path(sys.argv[1]) / f"{name}.corpus"
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / f"seed{number}").write_bytes(content)


if __name__ == "__main__":
    main()
