"""Run one inference between the plugin's markers. model.py starts this in the emulated AArch64 Python.

inference.py RUNTIME FILE FOLDER fp32|fp16 SHAPE THREADS
"""

import ctypes
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inference = Callable[[], object]

MARKER = 0x7069
SHORT_CYCLES = 30e6  # a run this short is repeated, since it gains from what the last one left in the caches


def filled(shape: list[int], dtype: type | str) -> NDArray[Any]:
    values = np.random.default_rng(0).random(shape, np.float32)
    return (values * 100 if np.dtype(dtype).itemsize == 1 else values).astype(dtype)


def open_hone(library: Path, threads: int) -> Inference:
    name = library.stem.removeprefix("lib")
    header = library.with_name(f"{name}.h").read_text()

    def buffers(side: str) -> list[NDArray[Any]]:
        sizes = re.findall(rf"#define \w+_{side}\d+_BYTES (\d+)", header)
        types = re.findall(rf"#define \w+_{side}\d+_TYPE (\w+)", header)
        return [
            filled([int(size) // 4], np.float32) if kind == "float" else np.zeros(int(size), np.uint8)
            for size, kind in zip(sizes, types, strict=True)
        ]

    loaded = ctypes.CDLL(str(library))
    create, run = loaded[f"{name}_create"], loaded[f"{name}_run"]
    create.restype = ctypes.c_void_p
    context = ctypes.c_void_p(create(threads))
    if not context:
        sys.exit(f"{name}_create failed: was it built for a later core?")
    tensors = buffers("INPUT"), buffers("OUTPUT")
    pointers = [(ctypes.c_void_p * len(side))(*(tensor.ctypes.data for tensor in side)) for side in tensors]

    def infer() -> object:
        if run(context, *pointers):
            sys.exit(f"{name}_run failed")
        return tensors

    return infer


def open_litert(model: Path, threads: int) -> Inference:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], filled(tensor["shape"], tensor["dtype"]))
    return lambda: interpreter.invoke()


def open_onnxruntime(model: Path, threads: int) -> Inference:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {
        tensor.name: filled(
            [size if isinstance(size, int) else 1 for size in tensor.shape],
            {"float": "float32"}.get(tensor.type[7:-1], tensor.type[7:-1]),
        )
        for tensor in session.get_inputs()
    }
    return lambda: session.run(None, inputs)


def open_ncnn(model: Path, threads: int, fp16: bool, shape: list[int]) -> Inference:
    import ncnn

    net = ncnn.Net()
    pools = ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()
    for pool in pools:
        pool.set_size_compare_ratio(0)
    net.opt.blob_allocator, net.opt.workspace_allocator = pools
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = fp16
    weights = model.with_suffix(".bin")
    if net.load_param(str(model)) or net.load_model(str(weights) if weights.exists() else ncnn.DataReaderFromEmpty()):
        sys.exit(f"ncnn cannot load {model.name}")
    inputs = {}
    for fields in (line.split() for line in model.read_text().splitlines() if line.startswith("Input ")):
        sizes = dict(field.split("=") for field in fields[5:])
        stated = [int(sizes[key]) for key in ("0", "1", "11", "2") if key in sizes]
        inputs[fields[4]] = ncnn.Mat(*(stated or reversed(shape)))
        inputs[fields[4]].fill(0.01)
    outputs = net.output_names()

    def infer() -> object:
        with net.create_extractor() as extractor:
            for name, tensor in inputs.items():
                extractor.input(name, tensor)
            if any(extractor.extract(name)[0] for name in outputs):
                sys.exit(f"ncnn cannot run {model.name}")
        return pools

    return infer


def main() -> None:
    runtime, file, folder, precision, shape, threads = sys.argv[1:]
    if runtime == "ncnn":
        infer = open_ncnn(Path(file), int(threads), precision == "fp16", [int(size) for size in shape.split(",")])
    else:
        openers = {"hone": open_hone, "litert": open_litert, "onnxruntime": open_onnxruntime}
        infer = openers[runtime](Path(file), int(threads))
    syscall = ctypes.CDLL(None).syscall
    if runtime != "hone":
        infer()  # the peers allocate and pack on their first run
    for _ in range(2):
        syscall(MARKER, 1)
        infer()
        syscall(MARKER, 0)
        if json.loads(Path(folder, "cycles.json").read_text())["cycles"] * int(threads) > SHORT_CYCLES:
            break
    Path(folder, "maps").write_text(Path("/proc/self/maps").read_text())
    ctypes.CDLL(None)._exit(0)  # skips the runtimes' slow tear-down


if __name__ == "__main__":
    main()
