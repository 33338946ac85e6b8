"""What the rows of operators.py share, whatever their format."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from peers import Array, Tensors

T = TypeVar("T")


class Sizes:
    """A model in the making, with its inputs. It has a layer of a small network, or of a large one."""

    suffix: str
    is_random = False  # its results are not the peer's

    def __init__(self, large: bool) -> None:
        self.large = large
        self.rng = np.random.default_rng(0)
        self.feed: Tensors = []
        self.token_shape = self.pick((1, 16, 256), (1, 384, 768))
        self.photo = self.pick((48, 48), (480, 640))
        self.samples = self.pick(1600, 96000)

    def pick(self, small: T, large: T) -> T:
        return large if self.large else small

    def noise(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def of_type(self, shape: tuple[int, ...], dtype: Any) -> Array:
        if np.dtype(dtype).kind == "f":
            return self.noise(*shape)
        values: Array = self.rng.integers(0, 2 if dtype is bool else 1 << 16, shape).astype(dtype)
        return values

    def indices(self, bound: int, count: int) -> Array:
        return self.rng.integers(0, bound, count)

    def boxes(self, count: int, span: int) -> Array:
        corners = self.rng.uniform(0, 0.75 * span, (count, 2))
        return np.hstack([corners, corners + self.rng.uniform(span / 32, span / 4, (count, 2))]).astype(np.float32)

    def finish(self) -> bytes:
        raise NotImplementedError


class Row(NamedTuple):
    begin: Callable[[bool], Sizes]
    describe: Callable[[Any], object]


Rows = dict[str, Row]
