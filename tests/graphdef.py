"""Writes frozen TensorFlow graphs without TensorFlow."""

import struct

import numpy as np

TYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "string": 7, "int64": 9, "bool": 10, "float16": 19}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, float):
        return varint(tag << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(content)) + content


def fields(tag, values):
    return b"".join(field(tag, value) for value in values)


def sizes(shape):
    return field(3, 1) if shape is None else fields(2, [field(1, size) for size in shape])


def type_value(name):
    return field(6, TYPES.get(name, name))


def attribute_value(value):
    """Bytes are an AttrValue already."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, list):
        return field(1, b"".join(field(2 if isinstance(item, str) else 3, item) for item in value))
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def node(op, name, *inputs, **attributes):
    entries = [field(1, key) + field(2, attribute_value(value)) for key, value in attributes.items()]
    return field(1, name) + field(2, op) + fields(3, inputs) + fields(5, entries)


def placeholder(name, shape, dtype="float32"):
    return node("Placeholder", name, dtype=type_value(dtype), shape=field(7, sizes(shape)))


def stored_constant(name, dtype, shape, content, *controls):
    tensor = field(1, TYPES[dtype]) + field(2, sizes(shape)) + content
    return node("Const", name, *controls, dtype=type_value(dtype), value=field(8, tensor))


def constant(name, value, *controls):
    """Python's numbers become 32 bits wide, as in TensorFlow."""
    array = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic) and array.dtype != bool:
        array = array.astype(array.dtype.kind + "4")
    return stored_constant(name, array.dtype.name, array.shape, field(4, array.tobytes()), *controls)


def function(name, parameters, body, results):
    names = [f"result{number}" for number in range(len(results))]
    signature = field(1, name) + fields(2, [field(1, p) for p in parameters]) + fields(3, [field(1, n) for n in names])
    returns = [field(1, key) + field(2, tensor) for key, tensor in zip(names, results, strict=True)]
    return field(1, signature) + fields(3, body) + fields(4, returns)


def call(name, function_name, *inputs):
    return node("PartitionedCall", name, *inputs, f=field(10, field(1, function_name)))


def graph(nodes, functions=(), version=1000):
    return fields(1, nodes) + field(2, fields(1, functions)) + field(4, field(1, version))
