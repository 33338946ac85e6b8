"""Operators that are built from others, against NumPy on seeded data. ONNX's own cases are in test_conformance.py."""

import numpy as np
import pytest

from models import assert_close, node, port, random, run, save
from stream_cases import suppress

X, DICE = random(3, 4, 5), np.random.default_rng(0)
PICKS = DICE.integers(-5, 5, (3, 4, 2))
BITS = DICE.integers(0, 2**64, 40, np.uint64)
FLOATS = np.frombuffer(DICE.bytes(8000), np.float32).reshape(2, -1)
FLOATS = FLOATS[:, (np.abs(FLOATS) > 1e-25).all(0) & np.isfinite(FLOATS).all(0)]


def scattered(x, picks, updates):
    y = x.copy()
    np.add.at(y, (*np.indices(picks.shape)[:2], picks), updates)
    return y


def transposed_3d(x, w):
    """With strides of 2, and 1 taken off each side."""
    y = np.zeros((1, w.shape[1], *(2 * n + 1 for n in x.shape[2:])))
    for tap in np.ndindex(3, 3, 3):
        places = [slice(at, at + 2 * n - 1, 2) for at, n in zip(tap, x.shape[2:], strict=True)]
        y[(..., *places)] += np.einsum("ncdhw,cf->nfdhw", x, w[(..., *tap)])
    return y[..., 1:-1, 1:-1, 1:-1]


def windows_3d(x):
    return np.lib.stride_tricks.sliding_window_view(x, (2, 3, 2), (2, 3, 4))[:, :, ::2]


def kept_boxes(corners, scores):
    boxes = np.concatenate(
        [np.minimum(corners[0, :, :2], corners[0, :, 2:]), np.maximum(corners[0, :, :2], corners[0, :, 2:])], 1
    )
    return np.array([(0, c, i) for c in range(2) for i in suppress(boxes, scores[0, c], 0, 0.2, 7)])


def spectrum(x):
    z = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 10, 1)[:, ::3] * random(10))
    return np.stack([z.real, z.imag], -1)


VOLUME, SIDES = random(1, 2, 5, 4, 3), {"kernel_shape": [2, 3, 2], "strides": [2, 1, 1]}
# The operator, its fed inputs, its constant ones, its attributes, and NumPy's.
CASES = [
    ("GatherElements", [X, PICKS], [], {"axis": -1}, lambda x, i: np.take_along_axis(x, i, 2)),
    ("GatherND", [X, PICKS % 4], [], {"batch_dims": 1}, lambda x, i: x[np.arange(3)[:, None], i[..., 0], i[..., 1]]),
    ("ScatterElements", [X, PICKS, X[..., :2]], [], {"axis": 2, "reduction": "add"}, scattered),
    ("ScatterND", [X, np.array([[1], [-1]]), X[:2]], [], {}, lambda x, i, u: np.concatenate([x[:1], u])),
    ("Trilu", [X, np.int64(-1)], [], {"upper": 0}, np.tril),
    ("CumProd", [X], [np.int64(1)], {}, lambda x: x.cumprod(1)),
    ("TopK", [X], [[3]], {"axis": 1, "largest": 0}, lambda x: np.sort(x, 1)[:, :3]),
    ("NonZero", [X > 0.5], [], {}, lambda x: np.array(x.nonzero())),
    ("NonZero", [X > 9], [], {}, lambda x: np.array(x.nonzero())),
    ("Compress", [X, X[0, 0] > 0], [], {"axis": 2}, lambda x, c: x[..., c]),
    (
        "Einsum",
        [X, X[0], X[0, :, :4]],
        [],
        {"equation": "...ij,kj,kk->i..."},
        lambda *v: np.einsum("...ij,kj,kk->i...", *v),
    ),
    ("STFT", [random(2, 40)], [np.int64(3), random(10)], {}, spectrum),
    (
        "Conv",
        [VOLUME],
        [random(3, 2, 2, 3, 2)],
        SIDES,
        lambda x: np.einsum("ncdhwijk,fcijk->nfdhw", windows_3d(x), random(3, 2, 2, 3, 2)),
    ),
    ("ConvTranspose", [VOLUME, random(2, 3, 3, 3, 3)], [], {"strides": [2] * 3, "pads": [1] * 6}, transposed_3d),
    ("MaxPool", [VOLUME], [], SIDES, lambda x: windows_3d(x).max((5, 6, 7))),
    ("LpPool", [VOLUME], [], SIDES, lambda x: np.sqrt((windows_3d(x) ** 2).sum((5, 6, 7)))),
    ("NonMaxSuppression", [random(1, 40, 4), random(1, 2, 40)], [[7], np.float32(0.2), np.float32(0)], {}, kept_boxes),
    ("Mod", [*FLOATS], [], {"fmod": 1}, lambda x, y: np.fmod(x, y).view(np.int32)),
    ("Div", [BITS, BITS[::-1] >> np.uint64(40)], [], {}, lambda x, y: x // y),
    ("Max", [BITS, BITS[::-1]], [], {}, np.maximum),
    (
        "BitShift",
        [BITS.astype(np.uint16), np.arange(40, dtype=np.uint16)],
        [],
        {"direction": "RIGHT"},
        lambda x, n: x >> n,
    ),
    ("BitCast", [X], [], {"to": 12}, lambda x: x.view(np.uint32)),
]


@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi3-32"])
def test_each_agrees_with_numpy(hone, board):
    nodes, inputs, outputs, weights, fed = [], [], [], {}, []
    wanted = [np.asarray(function(*given)) for _, given, _, _, function in CASES]
    for i, (op, given, constants, attributes, _) in enumerate(CASES):
        names = [f"x{i}.{j}" for j in range(len(given) + len(constants))]
        nodes.append(node(op, names, [f"y{i}"], **attributes))
        inputs += [port(name, value.shape, value.dtype) for name, value in zip(names, given, strict=False)]
        outputs.append(
            port(f"y{i}", dtype=np.float32 if wanted[i].dtype.kind == "f" or op == "Mod" else wanted[i].dtype)
        )
        weights |= dict(zip(names[len(given) :], constants, strict=True))
        fed += given
    model = save(hone.folder / "net.onnx", nodes, inputs, outputs, weights, 26)
    for case, got, value in zip(CASES, run(hone, model, *fed, flags=("--board", board)), wanted, strict=True):
        print(case[0])
        if value.dtype.kind == "f":
            assert_close(got, value)
        else:
            assert np.array_equal(got.view(value.dtype), value)
