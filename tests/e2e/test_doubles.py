"""Layers of doubles keep every digit. A step in fp32 anywhere would show as an error near 1e-7."""

import numpy as np
import pytest

from models import built, conv, node, port, run, save, softmax


def doubles(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def assert_precise(got, wanted, what=""):
    assert got.shape == wanted.shape, what
    np.testing.assert_allclose(got, wanted, 1e-12, 1e-12, err_msg=what)


def spread(x, step):
    """With zeros between its pixels."""
    wide = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * step + 1)))
    wide[:, :, ::step, ::step] = x
    return wide


def stretched(x, length):
    positions = (np.arange(length) + 0.5) * x.size / length - 0.5
    return np.interp(positions, np.arange(x.size), x)


def attend(q, k, v, mask):
    return softmax(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]) + mask) @ v


def recur(x, w, r):
    states = [np.zeros((x.shape[1], r.shape[1]))]
    for step in x:
        states.append(np.tanh(step @ w[0].T + states[-1] @ r[0].T))
    return np.array(states[1:])[:, None]


def cases():
    a, b, c, line = doubles(2, 1, 5, 7), doubles(3, 7, 4), doubles(4), doubles(7)
    image, taps, back = doubles(2, 4, 9, 8), doubles(6, 2, 3, 2), doubles(4, 3, 3, 3)
    flipped, spectrum = back.swapaxes(0, 1)[:, :, ::-1, ::-1], np.fft.fft(line)
    heads = [doubles(1, 2, 3, 5), doubles(1, 2, 6, 5), doubles(1, 2, 6, 4), doubles(3, 6)]
    layer = [doubles(4, 2, 3), doubles(1, 5, 3), doubles(1, 5, 5)]
    grid = np.array([-0.3, 0.1, 0.7]).reshape(1, 3, 1)
    return [
        ("MatMul", [a, b], {}, a @ b),
        ("MatMul", [line, b], {}, line @ b),
        ("MatMul", [a, line], {}, a @ line),
        ("Gemm", [a[0, 0], b[0].T, c], {"transB": 1, "alpha": 0.5}, a[0, 0] @ b[0] / 2 + c),
        ("Einsum", [a, b], {"equation": "abik,ckj->jai"}, np.einsum("abik,ckj->jai", a, b)),
        ("Conv", [image, taps], {"group": 2, "strides": [2, 2], "pads": [1] * 4}, conv(image, taps, 2, 1, 2)),
        ("Conv", [image, taps], {"group": 2, "dilations": [2, 2]}, conv(image, spread(taps, 2), groups=2)),
        ("Conv", [image[:, None], back[None, None, :, 0]], {}, conv(image, back[None, :, 0])[:, None]),
        ("ConvTranspose", [image, back], {"strides": [2, 2]}, conv(spread(image, 2), flipped, pad=2)),
        ("Resize", [line, None, None, np.array([17])], {"mode": "linear"}, stretched(line, 17)),
        (
            "GridSample",
            [line[None, None], grid],
            {"align_corners": 1},
            np.interp(3 * grid.swapaxes(1, 2) + 3, range(7), line),
        ),
        ("DFT", [line[None, :, None]], {}, np.stack([spectrum.real, spectrum.imag], 1)[None]),
        ("Attention", heads, {}, attend(*heads)),
        ("RNN", layer, {"hidden_size": 5}, recur(*layer)),
    ]


@pytest.mark.parametrize("board", ["local", "qemu:rpi3-32"])
def test_layers_of_doubles(hone, board):
    nodes, fed, weights, wanted = [], {}, {}, {}
    for number, (op, operands, attributes, result) in enumerate(cases()):
        names = ["" if value is None else f"x{number}_{i}" for i, value in enumerate(operands)]
        fed[names[0]] = operands[0]
        weights |= {name: value for name, value in zip(names[1:], operands[1:], strict=True) if name}
        nodes.append(node(op, names, [f"{op} {number}"], **attributes))
        wanted[f"{op} {number}"] = result
    ports = [port(name, x.shape, x.dtype) for name, x in fed.items()], [port(name, dtype=float) for name in wanted]
    outputs = run(
        hone, save(hone.folder / "net.onnx", nodes, *ports, weights, 23), *fed.values(), flags=["--board", board]
    )
    for got, (name, result) in zip(outputs, wanted.items(), strict=True):
        assert_precise(got, result, name)


def test_products_of_doubles_at_sizes_that_vary(hone):
    nodes = [
        node("Conv", ["x", "w"], ["y"], pads=[1] * 4, strides=[2, 2]),
        node("Transpose", ["x"], ["turned"], perm=[0, 1, 3, 2]),
        node("MatMul", ["x", "turned"], ["gram"]),
    ]
    ports = [port("x", ["n", 2, "h", "w"], float)], [port(name, dtype=float) for name in ("y", "gram")]
    model = save(hone.folder / "net.onnx", nodes, *ports, {"w": doubles(3, 2, 3, 3)})
    net = built(hone, model, "--shape", "n=1..2", "--shape", "h=1..9", "--shape", "w=1..12")
    for shape in ((2, 2, 9, 12), (1, 2, 1, 1), (2, 2, 4, 7)):
        net.run(np.full((2, 2, 9, 12), np.nan))
        x = doubles(*shape)
        y, gram = net.run(x)
        assert_precise(y, conv(x, doubles(3, 2, 3, 3), 2, 1))
        assert_precise(gram, x @ x.swapaxes(2, 3))
