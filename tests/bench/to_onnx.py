"""Writes a network as an ONNX model."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from architectures import Layer, Network
from onnx import TensorProto, helper, numpy_helper


class Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"k{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def operate(self, layer: Layer, x: list[str]) -> str:
        window = {"kernel_shape": layer.kernel, "strides": [layer.stride] * 2, "pads": layer.pad * 2}
        image = [layer.size, layer.size]
        match layer.op:
            case "conv":
                return self.node("Conv", *x, *map(self.constant, layer.weights), group=layer.groups, **window)
            case "dense":
                weights = map(self.constant, (layer.weights[0][:, :, 0, 0], layer.weights[1]))
                return self.node("Gemm", self.node("Flatten", *x), *weights, transB=1)
            case "max_pool" | "mean_pool":
                return self.node("MaxPool" if layer.op == "max_pool" else "AveragePool", *x, **window)
            case "silu":
                return self.node("Mul", *x, self.node("Sigmoid", *x))
            case "concat":
                return self.node("Concat", *x, axis=1)
            case "slice":
                return self.node(
                    "Slice", *x, *(self.constant([n]) for n in (layer.first, layer.first + layer.channels, 1))
                )
            case "shuffle":
                apart = self.node("Reshape", *x, self.constant([1, 2, layer.channels // 2, *image]))
                swapped = self.node("Transpose", apart, perm=[0, 2, 1, 3, 4])
                return self.node("Reshape", swapped, self.constant([1, layer.channels, *image]))
        return self.node(
            {"add": "Add", "scale": "Mul", "sigmoid": "Sigmoid", "mean": "GlobalAveragePool"}[layer.op], *x
        )

    def activate(self, act: str, x: str) -> str:
        if act == "relu6":
            return self.node("Clip", x, self.constant(np.float32(0)), self.constant(np.float32(6)))
        return self.node("Relu", x) if act else x


def write_onnx(network: Network, path: Path) -> None:
    writer, names = Writer(), {network.image: "image"}
    for layer in network.layers:
        names[layer] = writer.activate(layer.act, writer.operate(layer, [names[x] for x in layer.inputs]))
    last, size = network.layers[-1], network.image.size
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, size, size])
    scores = helper.make_tensor_value_info(writer.node("Flatten", names[last]), TensorProto.FLOAT, [1, last.channels])
    graph = helper.make_graph(writer.nodes, path.stem, [image], [scores], writer.constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)
