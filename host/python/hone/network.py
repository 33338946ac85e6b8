"""Runs a built library through its C interface. This needs only numpy."""

from __future__ import annotations

import ctypes
import functools
import json
import math
import operator
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import Error
from .library import Library, open_library
from .turns import Turns

Array = NDArray[Any]

_Shapes = tuple[tuple[int, ...], ...]
_Tensors = list[tuple[int, tuple[int, ...], "np.dtype[Any]", int]]  # each one's place, shape, type and alignment
_MOST_KNOWN_SHAPES = 4096
_MAX_RANK = 8
_HALF_WRITTEN = "a fork cut off the run before it, and left the state half written; call reset()"
_POINTER, _INT, _SIZE, _TEXT = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64, ctypes.c_char_p
_view_of_buffer: Any = ctypes.c_char.from_buffer
_address_of_view, _empty, _ndarray = ctypes.addressof, np.empty, np.ndarray
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "create": (_POINTER, [_INT]),
    "run": (_INT, [_POINTER, _POINTER, _POINTER]),
    "destroy": (None, [_POINTER]),
    "set_size": (_INT, [_POINTER, _TEXT, _SIZE]),
    "get_size": (_SIZE, [_POINTER, _TEXT]),
    "output_shape": (_INT, [_POINTER, _INT, _POINTER]),
    "reset": (None, [_POINTER]),
    "describe": (_TEXT, []),
    "seed": (None, [_POINTER, ctypes.c_uint64]),
    "rewind": (_INT, [_POINTER, _TEXT, _SIZE]),
    "save_state": (ctypes.c_size_t, [_POINTER, _POINTER, ctypes.c_size_t]),
    "load_state": (_INT, [_POINTER, _TEXT, ctypes.c_size_t]),
}


@dataclass(frozen=True)
class Port:
    """An input, output or state. A quantized element stands for (element - zero_point) * scale."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """The greatest, where it varies."""
    varying: tuple[str | None, ...]
    """For each axis, what its size is if that varies."""
    scale: float | None = None
    zero_point: int = 0

    def quantize(self, values: ArrayLike) -> Array:
        """Real values in the port's type: the nearest levels if it is quantized."""
        if self.scale is None:
            return np.asarray(values).astype(self.dtype)
        bounds = np.iinfo(self.dtype)
        levels: Array = np.rint(np.asarray(values) / self.scale) + self.zero_point
        return levels.clip(bounds.min, bounds.max).astype(self.dtype)

    def dequantize(self, elements: ArrayLike) -> Array:
        """The real values that the port's elements stand for, as float32."""
        values: Array = np.asarray(elements).astype(np.float32)
        return values if self.scale is None else (values - self.zero_point) * np.float32(self.scale)


def _port(described: dict[str, Any]) -> Port:
    kind = described["type"]
    dtype = np.dtype(bool if kind == "bool" else f"{kind[0]}{int(kind[1:]) // 8}")
    shape, varying = tuple(described["shape"]), tuple(described["varying"])
    return Port(described["name"], dtype, shape, varying, **(described["quantization"] or {}))


def _find_library(path: Path, name: str | None) -> Path:
    if path.is_file():
        return path
    found = [file for file in sorted(path.glob("lib*.so")) if name in (None, file.stem[3:])]
    if len(found) > 1:
        raise Error(f"{path} holds {', '.join(file.name for file in found)}; say which with name=")
    if not found:
        raise Error(f"there is no lib{name or 'NAME'}.so in {path}; 'hone build MODEL -o {path}' writes one")
    return found[0]


def _end_context(library: Library, name: str, context: int) -> None:
    """A finalizer holds its arguments, so the library stays loaded until this has run."""
    getattr(library.symbols, f"{name}_destroy")(context)


def _as_tensor(port: Port, value: ArrayLike) -> Array:
    array = np.asarray(value)
    if array.dtype is not port.dtype and array.dtype != port.dtype:
        is_plain_python = not isinstance(value, (np.ndarray, np.generic))
        converts = is_plain_python and (port.dtype.kind == "f" and array.dtype.kind in "fiu")
        converts |= is_plain_python and array.dtype.kind in "iu" and np.array_equal(array, array.astype(port.dtype))
        if not converts and array.dtype.newbyteorder("=") != port.dtype:
            advice = "; Port.quantize() converts real values" if port.scale else ""
            raise TypeError(f"the input '{port.name}' must be {port.dtype}, not {array.dtype}{advice}")
        array = array.astype(port.dtype)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def _address(array: Array) -> int:
    try:
        return ctypes.addressof(_view_of_buffer(array))  # three times as fast, for an array that can be written
    except (TypeError, ValueError):
        return array.ctypes.data


class _Functions(dict[str, Any]):
    def __missing__(self, word: str) -> Any:
        raise Error(f"the library was built by a hone that had no {word}(); build it again")


def _tensors(arrays: Sequence[Array]) -> _Tensors:
    return [(index, array.shape, array.dtype, array.dtype.alignment) for index, array in enumerate(arrays)]


class Network:
    """A context of a built library, with its threads and its state. Calls from several threads take turns."""

    def __init__(self, file: Path, name: str, threads: int) -> None:
        library = open_library(file)
        if not hasattr(library.symbols, f"{name}_describe"):
            raise Error(f"{file} has no {name}_describe: it was renamed, is no model's, or needs building again")
        self._call = _Functions()
        for word, (result, parameters) in _SIGNATURES.items():
            if function := getattr(library.symbols, f"{name}_{word}", None):
                function.restype, function.argtypes = result, parameters
                self._call[word] = function

        facts = json.loads(self._call["describe"]())
        self.target: str = facts["target"]
        self.metadata: dict[str, str] = facts.get("metadata", {})
        """The model's own text entries, such as the names of a detector's classes."""
        self.inputs = tuple(map(_port, facts["inputs"]))
        self.outputs = tuple(map(_port, facts["outputs"]))
        self.states = tuple(map(_port, facts["states"]))
        self._names = dict.fromkeys(port.name for port in self.inputs)
        self._checks: list[str] = facts["checks"]
        self._bounds = {size["name"]: (size["least"], size["greatest"]) for size in facts["sizes"]}
        self._kept = [size["name"] for size in facts["sizes"] if size["kept"]]
        sums = [(i, axis, total) for i, port in enumerate(facts["inputs"]) for axis, total in enumerate(port["sums"])]
        self._sums = sorted((entry for entry in sums if entry[2]), key=lambda entry: len(entry[2]["terms"]))
        self._fixed_axes = [[axis for axis, size in enumerate(port.varying) if not size] for port in self.inputs]

        # An output whose shape is not known before a run is written to room for its greatest, and copied from there.
        self._room = [np.empty(math.prod(p.shape) if any(p.varying) else 0, p.dtype) for p in self.outputs]
        self._fixed_shapes = [None if any(port.varying) else port.shape for port in self.outputs]
        self._follows_inputs = [port.get("follows_inputs", False) for port in facts["outputs"]]
        self._known_shapes: dict[_Shapes, list[tuple[int, ...] | None]] = {}
        self._given: _Shapes | None = None
        self._sources, self._targets = (_POINTER * len(self.inputs))(), (_POINTER * len(self.outputs))()
        self._again: tuple[_Tensors, _Tensors] | None = None  # the latest run's, if like inputs need no further step
        self._shape = (_SIZE * _MAX_RANK)()
        self._turns = Turns(guards_state=bool(self.states))
        self._context = self._call["create"](threads)
        if not self._context:
            raise Error(f"{file} cannot start: memory is short, or this CPU lacks a feature of {self.target}")
        # Without declared parameters, ctypes converts nothing.
        enter = ctypes.CFUNCTYPE(_INT)(ctypes.cast(self._call["run"], _POINTER).value or 0)
        self._enter = functools.partial(enter, _POINTER(self._context), self._sources, self._targets)
        self._destroy = weakref.finalize(self, _end_context, library, name, self._context)
        self._destroy.atexit = False  # a daemon thread may still be running it

    def run(self, *inputs: ArrayLike | Mapping[str, ArrayLike]) -> list[Array]:
        """Takes arrays in the model's order, or one dict of them by name. Returns new arrays, in the model's order."""
        with self._turns.lock:
            results = self._run_again(inputs, self._again) if self._again else None
        return self._run_afresh(inputs) if results is None else results

    def _run_again(self, inputs: Sequence[Any], latest: tuple[_Tensors, _Tensors]) -> list[Array] | None:
        """For arrays that are just like the latest run's, and else None. A tiny model takes less time than this."""
        taken, made = latest
        if len(inputs) == 1 and type(inputs[0]) is dict:
            inputs = self._in_order(inputs)
        if len(inputs) != len(taken):
            return None
        sources, targets, results = self._sources, self._targets, []
        for index, shape, dtype, alignment in taken:
            array = inputs[index]
            if type(array) is not _ndarray or array.dtype is not dtype or array.shape != shape:
                return None
            try:
                sources[index] = address = _address_of_view(_view_of_buffer(array))
            except (TypeError, ValueError):  # it is read-only, has gaps, or is empty
                if not array.flags.c_contiguous:
                    return None
                sources[index] = address = array.ctypes.data
            if address % alignment:
                return None
        for index, shape, dtype, _ in made:
            results.append(array := _empty(shape, dtype))
            targets[index] = _address_of_view(_view_of_buffer(array))
        if status := self._enter():
            raise self._failure(status)
        return results

    def _run_afresh(self, inputs: Sequence[Any]) -> list[Array]:
        arrays = list(map(_as_tensor, self.inputs, self._in_order(inputs)))
        given = tuple([array.shape for array in arrays])
        with self._turns.lock:
            self._open_context()
            self._again = None
            if given != self._given or self._kept:
                self._take_shapes(given)
            shapes = self._known_shapes.get(given, self._fixed_shapes)
            results = [
                room if shape is None else np.empty(shape, room.dtype) for shape, room in zip(shapes, self._room)
            ]
            for index, array in enumerate(arrays):
                self._sources[index] = _address(array)
            for index, array in enumerate(results):
                self._targets[index] = _address(array)
            if status := self._enter():
                raise self._failure(status)
            if None in shapes:
                self._take_from_room(results, given)
            elif not self._kept and all(result.size for result in results):
                self._again = _tensors(arrays), _tensors(results)
        return results

    def _failure(self, status: int) -> Error:
        return Error(f"the run failed: {self._checks[status - 1] if status > 0 else _HALF_WRITTEN}", status)

    def reset(self) -> None:
        """Returns the state to how it was when loaded, and random numbers to where their latest seed began."""
        with self._turns.lock:
            self._call["reset"](self._open_context())

    def seed(self, seed: int) -> None:
        """Where the model draws random numbers, equal seeds give equal runs. A network is loaded with the seed 0."""
        if not 0 <= operator.index(seed) < 1 << 64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        with self._turns.lock:
            self._call["seed"](self._open_context(), operator.index(seed))

    def rewind(self, name: str, size: int) -> None:
        """Shortens the states that grow along this size, keeping their first entries."""
        if name not in self._kept:
            raise ValueError(f"no state grows along '{name}'; they grow along: {', '.join(self._kept) or 'nothing'}")
        with self._turns.lock:
            context = self._open_context()
            present = self._call["get_size"](context, name.encode())
            if not 0 <= operator.index(size) <= present:
                raise ValueError(f"{name} is {present}, and cannot be rewound to {size}")
            self._call["rewind"](context, name.encode(), operator.index(size))

    def save_state(self) -> bytes:
        """The state, and how far the random numbers have come, for any network that is loaded from this library."""
        with self._turns.lock:
            context = self._open_context()
            saved = ctypes.create_string_buffer(self._call["save_state"](context, None, 0))
            if not self._call["save_state"](context, saved, len(saved)):
                raise Error(f"the state cannot be saved: {_HALF_WRITTEN}")
        return saved.raw

    def load_state(self, data: bytes | bytearray | memoryview) -> None:
        """Takes what save_state() gave. If it fails, nothing has changed."""
        saved = data if isinstance(data, bytes) else memoryview(data).tobytes()
        with self._turns.lock:
            if self._call["load_state"](self._open_context(), saved, len(saved)):
                raise Error("the saved state is damaged, or is another library's")

    def size(self, name: str) -> int:
        """A size that varies: how far a state has grown, or what an input's was in the latest run."""
        if name not in self._bounds:
            raise ValueError(f"no size is called '{name}'; those that vary are: {', '.join(self._bounds) or 'none'}")
        with self._turns.lock:
            return int(self._call["get_size"](self._open_context(), name.encode()))

    def close(self) -> None:
        """Ends its threads and frees its memory, as dropping the last reference also does."""
        with self._turns.lock:
            self._context = self._again = None
            self._destroy()

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a network cannot be copied or pickled; load it again")

    def _open_context(self) -> Any:
        if not self._context:
            raise ValueError("the network is closed")
        return self._context

    def _in_order(self, given: Sequence[Any]) -> Sequence[ArrayLike]:
        first = given[0] if len(given) == 1 else None
        if type(first) is dict or (type(first) is not np.ndarray and isinstance(first, Mapping)):
            if first.keys() == self._names.keys():
                return [first[name] for name in self._names]
            raise ValueError(f"the model's inputs are {[port.name for port in self.inputs]}, not {list(first)}")
        if isinstance(first, (list, tuple)) and len(self.inputs) != 1:
            given = first
        if len(given) != len(self.inputs):
            raise ValueError(f"the model takes {[port.name for port in self.inputs]}, and got {len(given)} arrays")
        return given

    def _take_from_room(self, results: list[Array], given: _Shapes) -> None:
        for index, room in enumerate(self._room):
            if results[index] is room:
                shape = tuple(self._shape[: self._call["output_shape"](self._context, index, self._shape)])
                results[index] = room[: math.prod(shape)].reshape(shape).copy()
        if len(self._known_shapes) >= _MOST_KNOWN_SHAPES:
            self._known_shapes.clear()
        self._known_shapes[given] = [
            result.shape if follows else fixed
            for result, follows, fixed in zip(results, self._follows_inputs, self._fixed_shapes)
        ]

    def _take_shapes(self, given: _Shapes) -> None:
        for port, shape, axes in zip(self.inputs, given, self._fixed_axes):
            if len(shape) != len(port.shape) or any(shape[axis] != port.shape[axis] for axis in axes):
                wanted = ", ".join(str(name or size) for name, size in zip(port.varying, port.shape))
                raise ValueError(f"the input '{port.name}' must have the shape ({wanted}), not {shape}")
        self._given = None
        self._set_sizes(given)
        self._given = given

    def _set_sizes(self, given: _Shapes) -> None:
        """An axis settles the one size in its sum that no earlier axis has, and must agree with the others."""
        known = {name: self._call["get_size"](self._context, name.encode()) for name in self._kept}
        for index, axis, total in self._sums:
            port, length = self.inputs[index], given[index][axis]
            rest = length - total["constant"]
            for factor, name in sorted(total["terms"], key=lambda term: term[1] not in known):
                if name not in known:
                    known[name] = rest // factor
                    if self._call["set_size"](self._context, name.encode(), known[name]):
                        least, greatest = self._bounds[name]
                        raise ValueError(
                            f"the input '{port.name}' makes {name} {known[name]}, "
                            f"and the library was built for {least}..{greatest}"
                        )
                rest -= factor * known[name]
            if rest:
                raise ValueError(
                    f"the input '{port.name}' has {length} along axis {axis}, "
                    f"which is {port.varying[axis]} and must be {length - rest}"
                )


def load(path: str | os.PathLike[str], *, threads: int = 0, name: str | None = None) -> Network:
    """Opens what `hone build` wrote: the folder, or its libNAME.so.

    With 0 threads, it runs on as many as it was tuned for.
    `name` picks among the libraries of a folder, or gives the --name of one whose file was renamed.
    """
    if threads < 0:
        raise ValueError(f"threads must be 0 or more, not {threads}")
    file = _find_library(Path(path).absolute(), name)
    return Network(file, name or file.name.partition(".")[0].removeprefix("lib"), threads)
