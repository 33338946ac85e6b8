"""Opens a model in the runtimes that users would pick instead. Needs numpy, and onnxruntime or ai-edge-litert."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = list[Array]
Runner = Callable[[Tensors], Tensors]
Shapes = dict[str, list[int]]  # by an input's name, or by the name of one symbolic size

ONNX_TYPES = {"float": "float32", "double": "float64"}
QUANTIZED_OPERATORS = (b"QuantizeLinear", b"DequantizeLinear", b"QLinear", b"MatMulInteger", b"MatMulNBits")
SMALL_STACK = ctypes.create_string_buffer(8192)


@dataclass
class Port:
    name: str
    shape: list[int]
    dtype: np.dtype[Any]


@dataclass
class Model:
    inputs: list[Port]
    reference: Runner
    peers: dict[str, Runner]
    quantized: bool
    zero_points: dict[int, int] = field(default_factory=dict)  # by output

    def fresh_inputs(self) -> Tensors:
        return [random_tensor(port) for port in self.inputs]

    def real_values(self, outputs: Tensors) -> Tensors:
        return [t.astype(np.float64).ravel() - self.zero_points.get(i, 0) for i, t in enumerate(outputs)]


def random_tensor(port: Port) -> Array:
    rng = np.random.default_rng()
    if port.dtype.kind == "f":
        return rng.standard_normal(port.shape).astype(port.dtype)
    if port.dtype.itemsize == 1 and port.dtype.kind in "iu":
        limits = np.iinfo(port.dtype)
        return rng.integers(limits.min, limits.max, port.shape, port.dtype, endpoint=True)
    if "mask" in port.name:
        return np.ones(port.shape, port.dtype)
    return rng.integers(0, 2 if "type" in port.name else 1000, port.shape).astype(port.dtype)  # token numbers


def forbid_amx() -> None:
    """Holds the peers to vector instructions. Call it before opening a model."""
    # Linux refuses AMX to a process whose signal stack can't hold the tiles.
    # OpenVINO enlarges the stack, so tell it too.
    stack = (ctypes.c_size_t * 3)(ctypes.addressof(SMALL_STACK), 0, len(SMALL_STACK))
    if ctypes.CDLL(None).sigaltstack(stack, None) != 0:
        raise OSError("sigaltstack failed")
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_BF16"


def openvino_peer(path: Path, threads: int, inputs: list[Port]) -> dict[str, Runner]:
    os.environ["CI"] = "true"  # OpenVINO then sends no usage statistics
    try:
        import openvino
    except ImportError:
        return {}
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    core = openvino.Core()
    try:
        network = core.read_model(str(path))
        network.reshape({index: port.shape for index, port in enumerate(inputs)})
        request = core.compile_model(network, "CPU", config).create_infer_request()
    except Exception:  # its front ends raise unrelated types for what they can't read
        return {}
    return {"openvino": lambda given: list(request.infer(given, share_inputs=True, share_outputs=True).values())}


def ncnn_peer(path: Path, threads: int) -> dict[str, Runner]:
    """For a classifier whose twin lies beside it."""
    if not (path.with_suffix(".param").exists() and find_spec("ncnn")):
        return {}
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(path.with_suffix(".param"))) or net.load_model(str(path.with_suffix(".bin"))):
        raise OSError(f"ncnn cannot load {path.stem}")
    planes = converted_once(lambda image: ncnn.Mat(image[0]).clone())

    def run(given: Tensors) -> Tensors:
        with net.create_extractor() as extractor:
            extractor.input("image", planes(given[0]))
            return [np.array(extractor.extract(net.output_names()[0])[1])]

    return {"ncnn": run}


def litert_peer(path: Path, threads: int) -> dict[str, Runner]:
    """Likewise. Its twin has channels last."""
    if not path.with_suffix(".tflite").exists():
        return {}
    run = open_tflite(path.with_suffix(".tflite"), threads).peers["litert"]
    pixels = converted_once(lambda image: np.ascontiguousarray(image.transpose(0, 2, 3, 1)))
    return {"litert": lambda given: run([pixels(given[0])])}


def converted_once(convert: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """So that a peer is not timed on a change of layout that its own users would not make."""
    latest: list[Any] = [None, None]

    def converted(image: Array) -> Any:
        if image is not latest[0]:
            latest[:] = image, convert(image)
        return latest[1]

    return converted


def onnx_session(path: Path, threads: int, optimized: bool = True) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spinning between runs would take a core from whoever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_runner(session: Any) -> Runner:
    names = [spec.name for spec in session.get_inputs()]
    return lambda given: session.run(None, dict(zip(names, given, strict=True)))


def open_onnx(path: Path, threads: int, shapes: Shapes) -> Model:
    fast = onnx_session(path, threads)
    inputs = []
    for spec in fast.get_inputs():
        shape = shapes.get(spec.name) or [d if isinstance(d, int) else shapes.get(d, [1])[0] for d in spec.shape]
        element = spec.type.removeprefix("tensor(").removesuffix(")")
        inputs.append(Port(spec.name, shape, np.dtype(ONNX_TYPES.get(element, element))))
    contents = path.read_bytes()
    peers = {"onnxruntime": onnx_runner(fast)} | openvino_peer(path, threads, inputs)
    peers |= ncnn_peer(path, threads) | litert_peer(path, threads)
    literal = onnx_runner(onnx_session(path, threads, optimized=False))
    return Model(inputs, literal, peers, any(op in contents for op in QUANTIZED_OPERATORS))


def tflite_runner(interpreter: Any) -> Runner:
    interpreter.allocate_tensors()
    sources = [detail["index"] for detail in interpreter.get_input_details()]
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def call(given: Tensors) -> Tensors:
        for index, tensor in zip(sources, given, strict=True):
            interpreter.set_tensor(index, tensor)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return call


def open_tflite(path: Path, threads: int) -> Model:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    fast = Interpreter(str(path), num_threads=threads)
    literal = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    inputs = [Port(d["name"], d["shape"].tolist(), np.dtype(d["dtype"])) for d in fast.get_input_details()]
    quantized = any(d["quantization_parameters"]["scales"].size for d in literal.get_tensor_details())
    zero_points = {i: d["quantization"][1] for i, d in enumerate(fast.get_output_details())}
    peers = {"litert": tflite_runner(fast)} | openvino_peer(path, threads, inputs)
    return Model(inputs, tflite_runner(literal), peers, quantized, zero_points)


def open_model(path: Path, threads: int, shapes: Shapes) -> Model:
    return open_tflite(path, threads) if path.suffix == ".tflite" else open_onnx(path, threads, shapes)


def fast_runner(path: Path) -> Runner:
    """The format's own runtime, on one thread."""
    if path.suffix != ".tflite":
        return onnx_runner(onnx_session(path, 1))
    from ai_edge_litert.interpreter import Interpreter

    return tflite_runner(Interpreter(str(path), num_threads=1))
