"""Small ONNX models for tests, and NumPy versions of what they compute."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hone import load

node = helper.make_node


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def port(name, shape=None, dtype=np.float32):
    return helper.make_tensor_value_info(name, numpy_helper.from_array(np.zeros(0, dtype)).data_type, shape)


def save(path, nodes, inputs, outputs, weights=None, opset=13, **options):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), str(path), **options)
    return path


def conv(x, w, stride=1, pad=0, groups=1):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate(
        [np.einsum("nchwij,ocij->nohw", part, filters, optimize=w.size > 9999) for part, filters in pairs], 1
    )


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def assert_close(got, wanted, noise=0.0):
    """Within 1e-4 in the 2-norm, beyond the `noise` that each wanted element is known to have."""
    assert got.shape == wanted.shape
    assert np.linalg.norm(got - wanted) <= 1e-4 * np.linalg.norm(wanted) + noise * np.sqrt(wanted.size)


class Residual:
    """A convolution with batch norm, a depthwise one with a residual, pooling and a classifier."""

    def __init__(self, seed=0):
        shapes = {
            "w1": (20, 3, 3, 3),
            "scale": (20,),
            "shift": (20,),
            "mean": (20,),
            "w2": (20, 1, 3, 3),
            "w3": (7, 20),
        }
        self.weights = {name: random(*shape, seed=seed + i) / 3 for i, (name, shape) in enumerate(shapes.items())}
        self.weights["variance"] = np.linspace(0.5, 2, 20, dtype=np.float32)

    def save(self, path, shape=(1, 3, 18, 22), **options):
        nodes = [
            node("Conv", ["image", "w1"], ["c1"], "stem", pads=[1] * 4, strides=[2, 2]),
            node("BatchNormalization", ["c1", "scale", "shift", "mean", "variance"], ["b1"]),
            node("Relu", ["b1"], ["features"]),
            node("Conv", ["features", "w2"], ["c2"], "depthwise", pads=[1] * 4, group=20),
            node("Add", ["c2", "features"], ["sum"]),
            node("GlobalAveragePool", ["sum"], ["pooled"]),
            node("Flatten", ["pooled"], ["flat"]),
            node("Gemm", ["flat", "w3"], ["logits"], "classifier", transB=1),
        ]
        return save(path, nodes, [port("image", shape)], [port("logits")], self.weights, **options)

    def features(self, image):
        scale, shift, mean, variance = (
            self.weights[name][:, None, None] for name in ("scale", "shift", "mean", "variance")
        )
        return np.maximum((conv(image, self.weights["w1"], 2, 1) - mean) / np.sqrt(variance + 1e-5) * scale + shift, 0)

    def __call__(self, image):
        features = self.features(image)
        return (conv(features, self.weights["w2"], 1, 1, 20) + features).mean((2, 3)) @ self.weights["w3"].T


def run(hone, model, *inputs, flags=()):
    """The outputs of 'hone run'."""
    words = []
    for number, value in enumerate(inputs):
        np.save(hone.folder / f"input{number}.npy", value)
        words += ["--input", f"input{number}.npy"]
    folder = hone.folder / "outputs"
    for old in folder.glob("*.npy"):
        old.unlink()
    hone.run("run", model, *words, "--output-dir", folder, "--repeat", "1", "--min-repeat-ms", "0", *flags)
    return [np.load(folder / f"output{number}.npy") for number in range(len(list(folder.iterdir())))]


def built(hone, model, *flags):
    """The model as a library, loaded."""
    hone.run("build", model, "-o", "out", "--threads", "1", *flags)
    return load(hone.folder / "out")


def body(nodes, inputs, outputs):
    """A graph for an attribute. Its ports are names, and declare no types."""
    ports = [[helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *ports)
