"""Takes Keras networks through ONNX, a frozen graph and TFLite: the outputs, tasks and speed must agree.

Each network is tuned once, from ONNX, and all three libraries are built from that log.
"""

import argparse
import ctypes
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from commands import HONE, call

NETWORKS = ["MobileNetV2", "ResNet50", "InceptionV3"]
FORMATS = ["onnx", "pb", "tflite"]
TOLERANCE = 1e-4
MOST_SLOWDOWN = 1.05
ROUNDS = 60
ROUND_SECONDS = 0.05


def seeded_network(name: str) -> Any:
    """Random weights, with batch norms whose statistics fit them, so that the output depends on the input."""
    import keras

    keras.utils.set_random_seed(0)
    generator = np.random.default_rng(0)
    network = getattr(keras.applications, name)(weights=None)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        for weight in layer.weights:
            if weight.name in ("gamma", "beta", "bias"):
                weight.assign(generator.uniform(0.2, 0.8, weight.shape))
    network(generator.standard_normal((4, *network.input_shape[1:]), np.float32), training=True)
    return network


def export(name: str, folder: Path) -> None:
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    network = seeded_network(name)
    image = np.random.default_rng(1).standard_normal((1, *network.input_shape[1:]), np.float32)
    traced = tf.function(lambda image: network(image, training=False)).get_concrete_function(tf.TensorSpec(image.shape))
    frozen = convert_variables_to_constants_v2(traced)
    graph = frozen.graph.as_graph_def()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pb").write_bytes(graph.SerializeToString())
    (folder / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(network).convert())
    tf2onnx.convert.from_graph_def(
        graph, input_names=["image:0"], output_names=["Identity:0"], opset=13, output_path=str(folder / "model.onnx")
    )
    np.save(folder / "input.npy", image)
    np.save(folder / "wanted.npy", traced(image).numpy())


class Library:
    def __init__(self, folder: Path, suffix: str) -> None:
        out, name = folder / suffix, f"from_{suffix}"
        call(HONE, "build", folder / f"model.{suffix}", "-o", out, "--name", name, "--log", folder / "log", "--strict")
        loaded = ctypes.CDLL(str(out.resolve() / f"lib{name}.so"))
        self.create, self.run, self.destroy = (loaded[f"{name}_{verb}"] for verb in ("create", "run", "destroy"))
        self.create.restype = ctypes.c_void_p
        self.image, self.wanted = np.load(folder / "input.npy"), np.load(folder / "wanted.npy")
        self.output = np.full_like(self.wanted, np.nan)

    def seconds_per_call(self) -> float:
        """With a context of its own, so that no library keeps a lucky place in memory."""
        context = ctypes.c_void_p(self.create(1))
        ports = [(ctypes.c_void_p * 1)(tensor.ctypes.data) for tensor in (self.image, self.output)]
        if not context or self.run(context, *ports):
            sys.exit("a library failed")
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            self.run(context, *ports)
            calls += 1
        self.destroy(context)
        return elapsed / calls

    def error(self) -> float:
        return float(np.linalg.norm(self.output - self.wanted) / np.linalg.norm(self.wanted))


def tasks_of(model: Path) -> dict[str, int]:
    return {task["task"]: task["layers"] for task in json.loads(call(HONE, "tasks", model, "--json"))}


def compare(folder: Path) -> bool:
    tasks = {suffix: tasks_of(folder / f"model.{suffix}") for suffix in FORMATS}
    libraries = {suffix: Library(folder, suffix) for suffix in FORMATS}
    orders = [FORMATS[turn % 3 :] + FORMATS[: turn % 3] for turn in range(ROUNDS)]
    rounds = [{suffix: libraries[suffix].seconds_per_call() for suffix in order} for order in orders]
    good = True
    for suffix, library in libraries.items():
        seconds = statistics.median(times[suffix] for times in rounds)
        ratio = statistics.median(times[suffix] / times["onnx"] for times in rounds)
        same = tasks[suffix] == tasks["onnx"]
        print(
            f"{folder.name:12} {suffix:7} error {library.error():.1e}, {seconds * 1e3:6.2f} ms, {ratio:.3f} of ONNX's "
            f"time, {len(tasks[suffix])} tasks{'' if same else ', which differ from those of ONNX'}",
            flush=True,
        )
        good &= same and library.error() <= TOLERANCE and ratio <= MOST_SLOWDOWN
    return good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models and logs are kept")
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="from keras.applications")
    parser.add_argument("--time", default="1m", help="for tuning each network; 0 keeps its log as it is")
    args = parser.parse_args()
    os.environ["HONE_HOME"] = str(args.folder / "home")
    good = True
    for name in args.networks:
        folder = args.folder / name
        if not (folder / "wanted.npy").exists():
            export(name, folder)
        if args.time != "0":
            call(HONE, "tune", folder / "model.onnx", "--threads", 1, "--time", args.time, "--log", folder / "log")
        good &= compare(folder)
    if not good:
        sys.exit("the formats disagree")


if __name__ == "__main__":
    main()
