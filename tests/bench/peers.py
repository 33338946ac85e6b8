"""Tunes networks from an empty log, and times each in turn with the libraries that one would otherwise use.

Everything is fp32, and every output is checked against ONNX Runtime's. A peer that is not installed is left out.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from architectures import ARCHITECTURES, Floats, Network
from to_litert import write_litert
from to_ncnn import write_ncnn
from to_onnx import write_onnx

BUILD = Path(__file__).resolve().parents[2] / "build"
TOLERANCE = 1e-4
ROUNDS = 9
ROUND_SECONDS = 0.15
SETTLE_SECONDS = 0.05  # for the last contender's threads to stop spinning
COPIES_OF_WEIGHTS = 16  # about what all the contenders hold together

Runner = Callable[[], Floats]


def call(*words: object) -> str:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{words} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def open_onnxruntime(_: Network, model: Path, image: Floats, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: np.asarray(session.run(None, {"image": image})[0])


def open_openvino(_: Network, model: Path, image: Floats, threads: int) -> Runner:
    os.environ["CI"] = "true"  # or it reports its use over the network
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: np.asarray(request.infer([image], share_inputs=True, share_outputs=True)[0])


def open_ncnn(network: Network, model: Path, image: Floats, threads: int) -> Runner:
    import ncnn

    write_ncnn(network, model)
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(model.with_suffix(".param"))) or net.load_model(str(model.with_suffix(".bin"))):
        sys.exit(f"ncnn cannot load {model.stem}")
    planes = ncnn.Mat(image[0]).clone()

    def run() -> Floats:
        with net.create_extractor() as extractor:
            extractor.input("image", planes)
            return np.array(extractor.extract(network.layers[-1].name)[1])

    return run


def open_litert(network: Network, model: Path, image: Floats, threads: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    write_litert(network, model.with_suffix(".tflite"))
    interpreter = Interpreter(str(model.with_suffix(".tflite")), num_threads=threads)  # XNNPACK is its default
    interpreter.allocate_tensors()
    [source], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    pixels = np.ascontiguousarray(image.transpose(0, 2, 3, 1))

    def run() -> Floats:
        interpreter.set_tensor(source["index"], pixels)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(result["index"]))

    return run


def open_hone(network: Network, folder: Path, image: Floats, threads: int) -> Runner:
    library = ctypes.CDLL(str(folder.resolve() / "libnet.so"))
    library.net_create.restype = ctypes.c_void_p
    context, scores = ctypes.c_void_p(library.net_create(threads)), np.zeros(network.layers[-1].channels, np.float32)
    inputs, outputs = (ctypes.pointer(ctypes.c_void_p(array.ctypes.data)) for array in (image, scores))

    def run() -> Floats:
        if library.net_run(context, inputs, outputs):
            sys.exit(f"the library in {folder} failed")
        return scores

    return run


# By the module that each needs. The first is the reference.
PEERS = {
    "onnxruntime": ("ONNX Runtime", open_onnxruntime),
    "openvino": ("OpenVINO", open_openvino),
    "ncnn": ("ncnn", open_ncnn),
    "ai_edge_litert": ("LiteRT", open_litert),
}


def seconds_per_call(run: Runner) -> float:
    time.sleep(SETTLE_SECONDS)
    run()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
        run()
        calls += 1
    return elapsed / calls


def has_room_for(network: Network) -> bool:
    available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
    return network.weight_bytes() * COPIES_OF_WEIGHTS < available


def race(name: str, threads: int, args: argparse.Namespace) -> None:
    network, model, folder = ARCHITECTURES[name](), args.folder / f"{name}.onnx", args.folder / f"{name}-{threads}"
    if not has_room_for(network):
        print(f"{name:20}left out: there is too little memory to load it in every library at once")
        return
    write_onnx(network, model)
    log = args.log or folder.with_suffix(".jsonl")
    if not args.log:
        log.unlink(missing_ok=True)
        call(BUILD / "hone", "tune", model, "--threads", threads, "--time", args.time, "--log", log)
    call(BUILD / "hone", "build", model, "--threads", threads, "--log", log, "-o", folder)

    image = np.random.default_rng(1).standard_normal((1, 3, network.image.size, network.image.size), np.float32)
    runners = {title: start(network, model, image, threads) for key, (title, start) in PEERS.items() if find_spec(key)}
    runners["hone"] = open_hone(network, folder, image, threads)
    wanted = runners["ONNX Runtime"]().ravel()
    errors = {title: np.linalg.norm(run().ravel() - wanted) / np.linalg.norm(wanted) for title, run in runners.items()}
    rounds = [{title: seconds_per_call(run) for title, run in runners.items()} for _ in range(ROUNDS)]
    peak = json.loads(call(BUILD / "bench/machine", threads))["peak_flops"]
    for title, error in errors.items():
        seconds = statistics.median(times[title] for times in rounds)
        ratio = statistics.median(times[title] / times["hone"] for times in rounds)
        share = network.flops() / seconds / peak
        print(f"{name:20}{title:14}{seconds * 1e3:9.2f}{share:9.0%}{ratio:13.2f}{error:9.0e}", flush=True)
    if not all(error <= TOLERANCE for error in errors.values()):
        sys.exit(f"an output differs from ONNX Runtime's by more than {TOLERANCE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models, logs and libraries")
    parser.add_argument("--networks", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, len(os.sched_getaffinity(0))}))
    parser.add_argument("--time", default="1m", help="for tuning each network, on each number of threads")
    parser.add_argument("--log", type=Path, help="build from this log, and tune nothing")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    os.environ["HONE_HOME"] = str(args.folder / "home")
    for module, (title, _) in PEERS.items():
        if not find_spec(module):
            print(f"{title} is not installed, and is left out")
    for threads in args.threads:
        machine = json.loads(call(BUILD / "bench/machine", threads))
        print(f"\nthreads: {threads}; peak: {machine['peak_flops'] / 1e9:.1f} GFLOPS")
        if threads > 1:
            hand_off, idle = machine["hand_off_seconds"] * 1e6, machine["idle_seconds"] * 1e3
            print(f"the pool takes {hand_off:.2f} us for an empty loop, and {idle:.2f} ms of an idle half second")
        print(f"{'network':20}{'library':14}{'ms':>9}{'of peak':>9}{'hone gains':>13}{'error':>9}", flush=True)
        for name in args.networks:
            race(name, threads, args)


if __name__ == "__main__":
    main()
