"""Writes a network as a TFLite model, channels last, with the operators that a converter would give it."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
from architectures import Layer, Network


class Writer:
    def __init__(self) -> None:
        self.schema = importlib.import_module("ai_edge_litert.schema_py_generated")
        self.graph = self.make("SubGraph", tensors=[], operators=[])
        self.model = self.make(
            "Model", version=3, subgraphs=[self.graph], buffers=[self.make("Buffer")], operatorCodes=[]
        )

    def make(self, table: str, **fields: Any) -> Any:
        made = getattr(self.schema, f"{table}T")()
        vars(made).update(fields)
        return made

    def tensor(self, shape: list[int], **fields: Any) -> int:
        self.graph.tensors.append(self.make("Tensor", shape=shape, name=f"t{len(self.graph.tensors)}", **fields))
        return len(self.graph.tensors) - 1

    def constant(self, value: Any) -> int:
        array = np.ascontiguousarray(value, np.int32 if isinstance(value, list) else np.float32)
        self.model.buffers.append(self.make("Buffer", data=array.reshape(-1).view(np.uint8)))
        kind = self.schema.TensorType.INT32 if array.dtype == np.int32 else self.schema.TensorType.FLOAT32
        return self.tensor(list(array.shape), type=kind, buffer=len(self.model.buffers) - 1)

    def node(self, op: str, inputs: list[int], shape: list[int], options: str = "", **fields: Any) -> int:
        code = getattr(self.schema.BuiltinOperator, op)
        self.model.operatorCodes.append(self.make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        output = self.tensor(shape)
        operator = self.make("Operator", opcodeIndex=len(self.graph.operators), inputs=inputs, outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = self.make(f"{options}Options", **fields)
        self.graph.operators.append(operator)
        return output

    def slide(self, layer: Layer, x: int, shape: list[int], **fields: Any) -> int:
        """With a stride, SAME pads unevenly, so the padding is an operator. Padded pools here read no negatives."""
        same = layer.stride == 1 and any(layer.pad)
        if any(layer.pad) and not same:
            size, pad = layer.inputs[0].size + 2 * layer.pad[0], list(layer.pad)
            x = self.node(
                "PAD", [x, self.constant([[0, 0], pad, pad, [0, 0]])], [1, size, size, layer.inputs[0].channels]
            )
        padding = self.schema.Padding.SAME if same else self.schema.Padding.VALID
        fields |= {"padding": padding, "strideH": layer.stride, "strideW": layer.stride}
        if not layer.weights:
            op = "MAX_POOL_2D" if layer.op == "max_pool" else "AVERAGE_POOL_2D"
            return self.node(
                op, [x], shape, "Pool2D", filterHeight=layer.kernel[0], filterWidth=layer.kernel[1], **fields
            )
        filters, bias = layer.weights
        if layer.groups == 1:
            inputs = [x, self.constant(filters.transpose(0, 2, 3, 1)), self.constant(bias)]
            return self.node("CONV_2D", inputs, shape, "Conv2D", **fields)
        inputs = [x, self.constant(filters.transpose(1, 2, 3, 0)), self.constant(bias)]
        return self.node("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", depthMultiplier=1, **fields)

    def operate(self, layer: Layer, x: list[int]) -> int:
        shape = [1, layer.size, layer.size, layer.channels]
        act = getattr(self.schema.ActivationFunctionType, layer.act.upper() or "NONE")
        match layer.op:
            case "add":
                return self.node("ADD", x, shape, "Add", fusedActivationFunction=act)
            case "scale":
                return self.node("MUL", x, shape, "Mul")
            case "sigmoid":
                return self.node("LOGISTIC", x, shape)
            case "silu":
                return self.node("MUL", [*x, self.node("LOGISTIC", x, shape)], shape, "Mul")
            case "mean":
                return self.node("MEAN", [*x, self.constant([1, 2])], shape, "Reducer", keepDims=True)
            case "concat":
                return self.node("CONCATENATION", x, shape, "Concatenation", axis=3)
            case "slice":
                return self.node("SLICE", [*x, self.constant([0, 0, 0, layer.first]), self.constant(shape)], shape)
            case "shuffle":
                pixels, half = layer.size**2, layer.channels // 2
                apart = self.node("RESHAPE", [*x, self.constant([pixels, 2, half])], [pixels, 2, half])
                swapped = self.node("TRANSPOSE", [apart, self.constant([0, 2, 1])], [pixels, half, 2])
                return self.node("RESHAPE", [swapped, self.constant(shape)], shape)
        return self.slide(layer, x[0], shape, fusedActivationFunction=act)


def write_litert(network: Network, path: Path) -> None:
    writer = Writer()
    tensors = {network.image: writer.tensor([1, network.image.size, network.image.size, 3])}
    for layer in network.layers:
        tensors[layer] = writer.operate(layer, [tensors[x] for x in layer.inputs])
    writer.graph.inputs, writer.graph.outputs = [tensors[network.image]], [tensors[network.layers[-1]]]
    builder = importlib.import_module("flatbuffers").Builder(network.weight_bytes() + 2**20)
    builder.Finish(writer.model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
