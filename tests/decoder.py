"""A language model in the manner of Llama, with seeded weights, as an exporter writes one. It needs only onnx."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

CACHE = ("--state", "present.*=past.*")


@dataclass
class Decoder:
    words: int = 200
    width: int = 64
    inner: int = 96
    layers: int = 2
    heads: int = 4
    shared_heads: int = 2
    is_tied: bool = True
    value_gain: float = 1

    def save(self, path: Path) -> Path:
        """Its weights go into a second file, one at a time."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.random = np.random.default_rng(0)
        self.inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, "length"])]
        self.outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)]
        with path.with_suffix(".data").open("wb") as self.data:
            self.add_all()
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs, self.constants)
        path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString())
        return path

    def add(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in operands]
        output = output or f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], output, **attributes))
        return output

    def constant(self, values: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        if values.ndim != 2:
            self.constants.append(numpy_helper.from_array(values, name))
            return name
        tensor = TensorProto(
            name=name, dims=values.shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
        )
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": values.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        np.ascontiguousarray(values).tofile(self.data)
        self.constants.append(tensor)
        return name

    def weights(self, rows: int, columns: int, gain: float = 1) -> NDArray[np.float32]:
        values: NDArray[np.float32] = self.random.standard_normal((rows, columns), np.float32)
        values *= gain / rows**0.5
        return values

    def norm(self, x: str) -> str:
        """As in trained models, a few channels are much larger than the rest."""
        gains = np.where(np.arange(self.width) % 16, 0.3, 4).astype(np.float32)
        square = self.add("ReduceMean", self.add("Mul", x, x), axes=[-1])
        return self.add("Mul", self.add("Div", x, self.add("Sqrt", self.add("Add", square, np.float32(1e-5)))), gains)

    def split_heads(self, x: str, count: int, gain: float = 1) -> str:
        size = self.width // self.heads
        y = self.add("MatMul", x, self.weights(self.width, count * size, gain))
        return self.add("Transpose", self.add("Reshape", y, [1, -1, count, size]), perm=[0, 2, 1, 3])

    def cached(self, new: str, name: str) -> str:
        size = self.width // self.heads
        self.inputs.append(
            helper.make_tensor_value_info(f"past.{name}", TensorProto.FLOAT, [1, self.shared_heads, "past", size])
        )
        self.outputs.append(helper.make_tensor_value_info(f"present.{name}", TensorProto.FLOAT, None))
        whole = self.add("Concat", f"past.{name}", new, axis=2, output=f"present.{name}")
        repeated = self.add("Expand", self.add("Unsqueeze", whole, [2]), [1, 1, self.heads // self.shared_heads, 1, 1])
        return self.add("Reshape", repeated, [1, self.heads, -1, size])

    def causal_mask(self) -> str:
        past = self.add("Gather", self.add("Shape", "past.0.key"), 2)
        end = self.add("Add", past, self.add("Gather", self.add("Shape", "tokens"), 1))
        rows = self.add("Unsqueeze", self.add("Range", past, end, 1), [1])
        return self.add(
            "Where", self.add("Less", rows, self.add("Range", 0, end, 1)), np.float32(-np.inf), np.float32(0)
        )

    def attend(self, x: str, mask: str, layer: int) -> str:
        queries = self.split_heads(x, self.heads)
        keys = self.cached(self.split_heads(x, self.shared_heads), f"{layer}.key")
        values = self.cached(self.split_heads(x, self.shared_heads, self.value_gain), f"{layer}.value")
        scores = self.add("MatMul", queries, self.add("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.add("Add", self.add("Mul", scores, np.float32((self.heads / self.width) ** 0.5)), mask)
        y = self.add("Transpose", self.add("MatMul", self.add("Softmax", scores, axis=-1), values), perm=[0, 2, 1, 3])
        return self.add("MatMul", self.add("Reshape", y, [1, -1, self.width]), self.weights(self.width, self.width))

    def feed_forward(self, x: str) -> str:
        gate, up = (self.add("MatMul", x, self.weights(self.width, self.inner)) for _ in range(2))
        gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.add("MatMul", gated, self.weights(self.inner, self.width))

    def add_all(self) -> None:
        head = self.weights(self.width, self.words)
        table = head if self.is_tied else self.weights(self.width, self.words)
        x, mask = self.add("Gather", table.T, "tokens", output="embedding"), self.causal_mask()
        x = self.add("Mul", x, np.float32(self.width**0.5))
        for layer in range(self.layers):
            x = self.add("Add", x, self.attend(self.norm(x), mask, layer))
            x = self.add("Add", x, self.feed_forward(self.norm(x)))
        self.add("MatMul", self.norm(x), head, output="logits")
