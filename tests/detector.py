"""A detector with a YOLO export's ports and metadata, whose weights are set so that it finds red and blue squares."""

import numpy as np
import onnx
from onnx.helper import make_node

from models import port, save

SIDE, CELL, CHANNELS = 320, 32, 32
CELLS = SIDE // CELL
BOX = 4 * CELL
NAMES = {0: "red square", 1: "blue square"}


def averaging(outputs, inputs, size):
    """Each filter is the mean of one channel's window."""
    return np.eye(inputs)[np.arange(outputs) % inputs, :, None, None] * np.full((size, size), size**-2.0)


def save_detector(path):
    colours = np.zeros((2, CHANNELS, 1, 1))
    colours[:, :3, 0, 0] = 16 * np.array([[1, -0.5, -0.5], [-0.5, -0.5, 1]])
    rows, columns = (np.indices((CELLS, CELLS)).reshape(2, -1) + 0.5) * CELL
    weights = {
        "w0": averaging(CHANNELS, 3, 4),
        "w1": averaging(CHANNELS, CHANNELS, 2),
        "w2": averaging(CHANNELS, CHANNELS, 4),
        "colours": colours,
        "threshold": np.full(2, -12),
        "boxes": np.stack([columns, rows, np.full_like(rows, BOX), np.full_like(rows, BOX)])[None],
    }
    weights = {name: array.astype(np.float32) for name, array in weights.items()} | {"flat": np.array([1, 2, -1])}

    nodes, x = [], "images"
    for index, size in enumerate((4, 2, 4)):
        nodes += [make_node("Conv", [x, f"w{index}"], [f"sums{index}"], strides=[size, size])]
        nodes += [make_node("Relu", [f"sums{index}"], [x := f"means{index}"])]
    nodes += [
        make_node("Conv", [x, "colours", "threshold"], ["logits"]),
        make_node("Reshape", ["logits", "flat"], ["listed"]),
        make_node("Sigmoid", ["listed"], ["scores"]),
        make_node("Concat", ["boxes", "scores"], ["output0"], axis=1),
    ]
    save(path, nodes, [port("images", (1, 3, SIDE, SIDE))], [port("output0", (1, 6, CELLS**2))], weights)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": repr(NAMES), "stride": str(CELL)})
    onnx.save(model, path)
