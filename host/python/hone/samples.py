"""Turns the samples that `quantize` is given into files for the command, holding one at a time."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error

_MOST_SAMPLES = 100_000  # as the command has it


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def _as_array(value: Any, label: str) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a torch tensor may have a gradient, or be on a GPU
        value = value.detach().cpu()
    try:
        array: NDArray[Any] = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        held = f"it holds {array.dtype}" if _is_array(value) else f"it is a {type(value).__name__}"
        raise TypeError(f"{label} is not an array of real numbers: {held}")
    return array


def _arrays_by_key(sample: object) -> Mapping[Any, object]:
    """A data loader gives a list where its data set has a tuple."""
    if isinstance(sample, Mapping):
        return sample
    if isinstance(sample, tuple) or (isinstance(sample, list) and all(map(_is_array, sample))):
        return {f"arr_{position}": value for position, value in enumerate(sample)}
    return {"arr_0": sample}


def _write_sample(path: Path, sample: object, label: str) -> None:
    """As numpy.savez would, which cannot take every name."""
    arrays = _arrays_by_key(sample)
    if not arrays:
        raise ValueError(f"{label} holds no array")
    with zipfile.ZipFile(path, "w") as archive:
        for key, value in arrays.items():
            array = _as_array(value, f"{label}, {key!r}" if arrays is sample else label)
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


class SampleFiles:
    """Writes samples into a folder, and knows what the caller would call each file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._labels: dict[Path, str] = {}

    def write(self, samples: Any) -> list[str]:
        """Returns the values of --samples."""
        if samples is None:
            return []
        if isinstance(samples, Mapping):
            return [f"{name}={self._write_one(value, f'samples[{name!r}]')}" for name, value in samples.items()]
        if isinstance(samples, (list, tuple)) and samples and all(map(_is_path, samples)):
            return [os.fspath(path) for path in samples]
        return [self._write_one(samples, "samples")]

    def _write_one(self, samples: Any, label: str) -> str:
        if _is_path(samples):
            return str(os.fspath(samples))

        path = self._folder / f"{len(self._labels)}.samples"
        self._labels[path] = label
        if isinstance(samples, np.ndarray):
            with path.open("wb") as file:
                np.save(file, _as_array(samples, label))
        else:
            self._write_each(path, samples, label)
        return str(path)

    def _write_each(self, folder: Path, samples: Iterable[object], label: str) -> None:
        try:
            remaining = iter(samples)
        except TypeError:
            raise TypeError(f"{label} must be a path or an iterable of arrays, not {type(samples).__name__}") from None

        folder.mkdir()
        for number, sample in enumerate(remaining):
            if number == _MOST_SAMPLES:
                raise Error(f"{label} holds more than {_MOST_SAMPLES}; a few hundred will do", 2)
            _write_sample(folder / f"{number}.npz", sample, _label_of_sample(label, number))
        if not any(folder.iterdir()):
            raise Error(f"{label} is empty; a generator can be used only once", 2)

    def reword(self, text: str) -> str:
        """Speaks of "sample 7" in place of its file."""
        for path, label in self._labels.items():
            place = re.escape(str(path))
            pattern = re.compile(rf"{place}(?:/(\d+)\.npz(?:, 'arr_0'|(, '[^']*'))?(?:, sample (\d+))?)?")
            for match in reversed(list(pattern.finditer(text))):
                number, key, row = match.groups("")
                words = _label_of_sample(label, int(number)) + key + (row and f", row {row}") if number else label
                text = text[: match.start()] + words + text[match.end() :]
        return text


def _label_of_sample(label: str, number: int) -> str:
    return f"sample {number}" if label == "samples" else f"sample {number} of {label}"
