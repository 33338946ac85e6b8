"""Writes TFLite models without TensorFlow."""

import struct

import numpy as np

TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9, "int4": 17}
TYPES["resource"] = 13
# Each operator's code, and the kind of its options.
OPERATORS = {
    "ADD": (0, 11),
    "AVERAGE_POOL_2D": (1, 5),
    "CONCATENATION": (2, 10),
    "CONV_2D": (3, 1),
    "DEPTHWISE_CONV_2D": (4, 2),
    "DEQUANTIZE": (6, 0),
    "EMBEDDING_LOOKUP": (7, 0),
    "FULLY_CONNECTED": (9, 8),
    "L2_POOL_2D": (12, 5),
    "LOGISTIC": (14, 0),
    "LSTM": (16, 14),
    "MAX_POOL_2D": (17, 5),
    "MUL": (18, 21),
    "RESHAPE": (22, 17),
    "RESIZE_BILINEAR": (23, 15),
    "RNN": (24, 7),
    "SOFTMAX": (25, 9),
    "SVDF": (27, 6),
    "PAD": (34, 0),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (35, 31),
    "GATHER": (36, 23),
    "TRANSPOSE": (39, 0),
    "MEAN": (40, 27),
    "SQUEEZE": (43, 30),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (44, 71),
    "BIDIRECTIONAL_SEQUENCE_RNN": (46, 70),
    "SPLIT": (49, 35),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (52, 69),
    "MAXIMUM": (55, 0),
    "LESS": (58, 0),
    "NEG": (59, 0),
    "SLICE": (65, 0),
    "TRANSPOSE_CONV": (67, 49),
    "UNIQUE": (103, 0),
    "RANK": (110, 0),
    "QUANTIZE": (114, 0),
    "IF": (118, 92),
    "WHILE": (119, 93),
    "DENSIFY": (124, 0),
    "CALL_ONCE": (129, 103),
    "VAR_HANDLE": (142, 111),
    "READ_VARIABLE": (143, 0),
    "ASSIGN_VARIABLE": (144, 0),
    "DYNAMIC_UPDATE_SLICE": (151, 0),
    "RELU_0_TO_1": (152, 0),
    "STABLEHLO_SORT": (199, 0),
    "STABLEHLO_COMPOSITE": (206, 0),
}
CUSTOM = 32
SAME, VALID = np.int8(0), np.int8(1)
LINEAR, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = np.arange(6, dtype=np.int8)


def append(out, value):
    """Writes a table (a tuple of fields), a list of tables, an array or a string. Returns where it begins."""
    if isinstance(value, tuple):
        slots = [0 if item is None else 8 + 8 * number for number, item in enumerate(value)]
        out += bytes(-len(out) % 2)
        slots_at = len(out)
        out += struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 8 + 8 * len(slots), *slots)
        out += bytes(-len(out) % 8)
        start = len(out)
        out += struct.pack("<i", start - slots_at) + bytes(4 + 8 * len(slots))
        children = [(start + slot, item) for slot, item in zip(slots, value, strict=True) if slot]
    else:
        out += bytes((12 - len(out)) % 16)
        start = len(out)
        content = value.encode() if isinstance(value, str) else value
        out += struct.pack("<I", len(content))
        out += bytes(4 * len(value)) if isinstance(value, list) else bytes(content) + b"\0"
        children = [(start + 4 + 4 * i, item) for i, item in enumerate(value)] if isinstance(value, list) else []
    for place, item in children:
        if isinstance(item, int | float):
            item = np.int32(item) if isinstance(item, int) else np.float32(item)
        content = item.tobytes() if isinstance(item, np.generic) else struct.pack("<I", append(out, item) - place)
        out[place : place + len(content)] = content
    return start


def integers(values):
    return np.array(values, np.int32)


def quantization(scales, zero_points=None, axis=0):
    zeros = np.zeros(len(scales)) if zero_points is None else zero_points
    return None, None, np.array(scales, np.float32), np.array(zeros, np.int64), None, None, axis


class Model:
    """Tensors are known by their numbers."""

    def __init__(self, outer=None):
        """With `outer`, it is a further subgraph of that model."""
        self.tensors, self.operators, self.inputs = [], [], []
        self.buffers, self.codes, self.bodies = (outer.buffers, outer.codes, outer.bodies) if outer else ([()], [], [])

    def tensor(self, name, shape=(), dtype="float32", data=None, scales=None, sparsity=None, variable=False):
        if data is not None:
            self.buffers.append((np.frombuffer(data.tobytes(), np.uint8),))
        buffer = 0 if data is None else len(self.buffers) - 1
        signature = integers(shape) if -1 in shape else None
        plain, is_variable = np.abs(integers(shape)), np.int8(1) if variable else None
        self.tensors.append((plain, np.int8(TYPES[dtype]), buffer, name, scales, is_variable, sparsity, signature))
        return len(self.tensors) - 1

    def input(self, name, shape, dtype="float32", **details):
        self.inputs.append(self.tensor(name, shape, dtype, **details))
        return self.inputs[-1]

    def constant(self, value, **details):
        array = value if isinstance(value, np.ndarray) else integers(value)
        return self.tensor("", array.shape, array.dtype.name, array, **details)

    def add(self, op, inputs, *options, name="", custom=None, **details):
        """An operator with one output."""
        output = self.tensor(name, **details)
        self.connect(op, inputs, [output], *options, custom=custom)
        return output

    def connect(self, op, inputs, outputs, *options, custom=None):
        """An operator that is not in OPERATORS is a custom one, and may have `custom` bytes."""
        code, kind = OPERATORS.get(op, (CUSTOM, 0))
        self.codes.append((np.int8(min(code, 127)), op if code == CUSTOM else None, 1, code))
        operands = integers([self.constant(x) if isinstance(x, np.ndarray | list) else x for x in inputs])
        fields = (len(self.codes) - 1, operands, integers(outputs), np.uint8(kind), options if kind else None)
        self.operators.append((*fields, np.frombuffer(custom, np.uint8)) if custom else fields)
        return outputs

    def composite(self, subgraph, inputs, outputs):
        self.connect("STABLEHLO_COMPOSITE", inputs, outputs)
        self.operators[-1] += (None,) * 6 + (np.uint8(21), ("odml.own", subgraph))
        return outputs

    def close(self, *outputs):
        """Of a further subgraph. Returns its number."""
        self.bodies.append((self.tensors, integers(self.inputs), integers(outputs), self.operators))
        return len(self.bodies)

    def finish(self, *outputs, signatures=None, metadata=None):
        """`signatures` give names to the numbers of subgraphs."""
        subgraph = (self.tensors, integers(self.inputs), integers(outputs), self.operators)
        out = bytearray(b"\0\0\0\0TFL3")
        entries = [(name, len(self.buffers) + number) for number, name in enumerate(metadata or {})]
        buffers = self.buffers + [(np.frombuffer(text, np.uint8),) for text in (metadata or {}).values()]
        root = (3, self.codes, [subgraph, *self.bodies], None, buffers)
        if signatures or entries:
            named = [(None, None, name, None, number) for name, number in (signatures or {}).items()]
            root += (None, entries or None, named or None)
        out[:4] = struct.pack("<I", append(out, root))
        return bytes(out)


def flex_map(**values):
    """A FlexBuffer of numbers, all four bytes wide."""
    out, keys, names = bytearray(), [], sorted(values)
    for name in names:
        keys.append(len(out))
        out += name.encode() + b"\0"
    out += bytes(-len(out) % 4) + struct.pack("<I", len(names))
    keys_at = len(out)
    for key in keys:
        out += struct.pack("<I", len(out) - key)
    out += struct.pack("<3I", len(out) - keys_at, 4, len(names))
    values_at, kinds = len(out), {int: ("<i", 1), float: ("<f", 3), bool: ("<I", 26)}
    out += b"".join(struct.pack(kinds[type(values[name])][0], values[name]) for name in names)
    out += bytes(kinds[type(values[name])][1] << 2 | 2 for name in names) + bytes(-len(names) % 4)
    return bytes(out + struct.pack("<IBB", len(out) - values_at, 9 << 2 | 2, 4))
