"""The operators with algorithms of their own, against plain NumPy. Each test puts its cases into one model."""

import itertools

import numpy as np
import pytest

from models import built, node, port, run, save

BOARDS = {"here": ["--threads", "2"], "aarch64": ["--board", "qemu:rpi4"], "armv7": ["--board", "qemu:rpi3-32"]}
on_each_board = pytest.mark.parametrize("board", BOARDS)


class Cases:
    def __init__(self, board="here"):
        self.nodes, self.ports, self.feed, self.weights, self.wanted = [], [], [], {}, {}
        self.board, self.rng = board, np.random.default_rng(0)

    def input(self, value, shape=None):
        self.ports.append(port(f"x{len(self.feed)}", shape or value.shape, value.dtype))
        self.feed.append(value)
        return self.ports[-1].name

    def constant(self, value):
        self.weights[name := f"c{len(self.weights)}"] = np.asarray(value)
        return name

    def add(self, operator, inputs, wanted, unused=(), **attributes):
        name = f"{operator} {len(self.nodes)} {attributes}"
        self.nodes.append(node(operator, inputs, [f"{name} {other}" for other in unused] + [name], **attributes))
        self.wanted[name] = wanted

    def step(self, operator, inputs, **attributes):
        self.nodes.append(node(operator, inputs, [name := f"t{len(self.nodes)}"], **attributes))
        return name

    def save(self, hone):
        outputs = [port(name) for name in self.wanted]
        for output in outputs:
            output.ClearField("type")
        return save(hone.folder / "model.onnx", self.nodes, self.ports, outputs, self.weights, opset=17)

    def compare(self, results):
        for got, (name, wanted) in zip(results, self.wanted.items(), strict=True):
            assert got.shape == wanted.shape, name
            if got.dtype.kind == "f":
                tolerance = (1e-12 if got.dtype == np.float64 else 1e-5) * np.abs(wanted[np.isfinite(wanted)]).max(
                    initial=0
                )
                np.testing.assert_allclose(got, wanted, 0, tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(got, wanted, name)

    def check(self, hone):
        self.compare(run(hone, self.save(hone), *self.feed, flags=BOARDS[self.board]))

    def awkward(self, shape, dtype):
        """With many ties, and with the ends of the type. Floats have NaNs of either sign, and both zeros."""
        if np.issubdtype(dtype, np.floating):
            x = (self.rng.standard_normal(shape) * 4).round(2).astype(dtype)
            special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
        else:
            bounds = np.iinfo(dtype)
            x, special = self.rng.integers(bounds.min, bounds.max, shape, dtype), [bounds.min, bounds.max]
        is_special = self.rng.random(shape) < 2 / max(shape)
        x[is_special] = self.rng.choice(np.array(special, dtype), is_special.sum())
        return x


def ranking(x, count, axis, largest):
    steps = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-steps if largest else steps, axis, kind="stable").take(range(count), axis)


def add_ranking(cases, x, count, axis, largest, shape=None):
    inputs = [cases.input(x, shape), cases.constant([count])]
    cases.add("TopK", inputs, ranking(x, count, axis, largest), ["values"], axis=axis, largest=largest)


@on_each_board
def test_rankings_put_nans_above_all_and_the_first_of_equals_first(hone, board):
    cases = Cases(board)
    kinds = [
        ((3, 5003), 40, 1, np.float32),
        ((2, 1001), 300, 1, np.float32),
        ((2, 700), 700, 1, np.int32),
        ((2, 700), 130, 1, np.uint8),
        ((2, 333, 3), 9, 1, np.float64),
        ((1, 900), 200, 1, np.int64),
        ((2, 50, 37), 3, 1, np.float32),
        ((2, 9, 21), 8, 1, np.int8),
        ((43, 21), 2, 1, np.float32),
        ((43, 3), 3, 1, np.int8),
        ((5, 7), 5, 0, np.uint32),
        ((300,), 1, 0, np.uint64),
    ]
    for number, (shape, count, axis, dtype) in enumerate(kinds):
        add_ranking(cases, cases.awkward(shape, dtype), count, axis, largest=int(number % 3 != 1))
    rising = np.arange(2000, dtype=np.int32)
    hard = np.stack([rising, -rising, rising * 0, rising % 64, rising * 0 + (2**31 - 1), rising * 0 + -(2**31)])
    add_ranking(cases, hard.astype(np.int32), 20, 1, largest=1)
    cases.check(hone)


@on_each_board
def test_reductions_of_rows_of_every_length(hone, board):
    cases = Cases(board)
    lengths = [(2, np.float32), (3, np.uint8), (4, np.int16), (7, np.float32), (5, np.int8), (21, np.float32)]
    lengths += [(21, np.uint8), (64, np.int32), (65, np.float32), (127, np.int8), (300, np.uint8), (1001, np.float32)]
    for number, (length, dtype) in enumerate([*lengths, (70, np.float64), (9, np.int64)]):
        x = cases.awkward((37, length), dtype)
        x[0] = x[0, 0]
        name = cases.input(x)
        operator, reference = ("ArgMin", np.argmin) if number % 3 == 1 else ("ArgMax", np.argmax)
        cases.add(operator, [name], reference(x, 1), axis=1, keepdims=0)
        if number < 6:
            cases.add("ReduceMax", [name], x.max(1), axes=[1], keepdims=0)
    x = cases.awkward((200, 37), np.int8)
    cases.add("ArgMax", [cases.input(x)], x.argmax(0), axis=0, keepdims=0)
    cases.check(hone)


def suppression(boxes, scores, most, bound, least, centred):
    first, second = boxes[..., :2], boxes[..., 2:]
    low, high = (
        (first - second / 2, first + second / 2) if centred else (np.minimum(first, second), np.maximum(first, second))
    )
    areas, rows = np.maximum(high - low, 0).prod(-1), []
    for image, kind in np.ndindex(scores.shape[:2]):
        kept, own = [], scores[image, kind]
        for box in np.argsort(-own, kind="stable"):
            if len(kept) >= most or not (own[box] >= -np.inf if least is None else own[box] > least):
                break
            sides = np.minimum(high[image, kept], high[image, box]) - np.maximum(low[image, kept], low[image, box])
            shared = np.maximum(sides, 0).prod(-1)
            with np.errstate(invalid="ignore"):
                if not (shared / (areas[image, kept] + areas[image, box] - shared) > np.float32(bound)).any():
                    kept.append(box)
        rows += [(image, kind, box) for box in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


def add_suppression(cases, shape, most, least, centred=0, names=None, fixed=False):
    boxes = cases.rng.integers(0, 40, (shape[0], shape[2], 4)).astype(np.float32)
    boxes[:, 5::50, 1] = np.nan
    scores = cases.rng.integers(-50, 50, shape).astype(np.float32)
    scores[..., 3::40], scores[..., 4::40] = np.nan, -np.inf
    batch, _, count = names or shape
    limit = cases.constant if fixed else cases.input
    if fixed:  # the best boxes of the last class are all one, so that worse ones are needed
        boxes[0, scores[0, -1] > 0] = 0, 0, 40, 40
    inputs = [cases.input(boxes, [batch, count, 4]), cases.input(scores, names), limit(np.array([most]))]
    inputs += [cases.constant(np.float32([number])) for number in (0.3, least) if number is not None]
    wanted = suppression(boxes, scores, most, 0.3, least, centred)
    cases.add("NonMaxSuppression", inputs, wanted, center_point_box=centred)


@on_each_board
def test_suppression_with_ties_nans_and_nothing_that_passes(hone, board):
    cases = Cases(board)
    kinds = [((2, 3, 301), 2**62, 10), ((1, 2, 301), 2**62, None, 1), ((1, 90, 101), 3, 40), ((1, 1, 5), 9, 50)]
    for kind in [*kinds, ((1, 2, 1), 1, None), ((1, 1, 40), -1, 0)]:
        add_suppression(cases, *kind)
    for least in None, -20:
        add_suppression(cases, (1, 2, 1500), 6, least, fixed=True)
    cases.check(hone)


def aligned_bin(image, start, size, counts, mode):
    terms = []
    for steps in np.ndindex(*counts):
        point, sizes = start + (np.array(steps) + 0.5) / counts * size, np.array(image.shape[1:])
        if not ((point >= -1) & (point <= sizes)).all():
            terms.append(np.zeros(len(image)))
            continue
        point = point.clip(0, sizes - 1)
        for corner in np.floor(point) + list(np.ndindex(2, 2)):
            row, column = np.minimum(corner, sizes - 1).astype(int)
            terms.append(image[:, row, column] * (1 - np.abs(point - corner)).prod())
    if not terms:
        return np.zeros(len(image))
    return np.max(terms, 0) if mode == "max" else np.sum(terms, 0) / counts.prod()


def add_regions(cases, shape, count, ratio, mode, dtype=np.float32, names=(None, None, None)):
    x, bins = cases.rng.standard_normal(shape).astype(dtype), np.array([2, 4])
    regions = np.sort(cases.rng.uniform(-3, min(shape[2:]) + 3, (count, 2, 2)), 1).reshape(count, 4).astype(dtype)
    regions[1:2] = regions[1:2, ::-1]
    images, wanted = cases.rng.integers(0, shape[0], count), np.zeros((count, shape[1], *bins))
    for number, place in itertools.product(range(count), np.ndindex(*bins)):
        start, end = regions[number, 1::-1] - 0.5, regions[number, :1:-1] - 0.5
        size = (end - start) / bins
        counts = np.array([ratio] * 2) if ratio else np.ceil(size).clip(0).astype(int)
        wanted[(number, slice(None), *place)] = aligned_bin(x[images[number]], start + size * place, size, counts, mode)
    inputs = list(map(cases.input, (x, regions, images), names))
    cases.add("RoiAlign", inputs, wanted, output_height=2, output_width=4, sampling_ratio=ratio, mode=mode)


@on_each_board
def test_regions_within_and_beyond_their_images(hone, board):
    cases = Cases(board)
    kinds = [((2, 70, 9, 12), 6, 0, "avg"), ((1, 3, 12, 9), 6, 3, "avg"), ((2, 9, 9, 9), 6, 2, "max")]
    for kind in [*kinds, ((1, 1, 9, 9), 6, 0, "max"), ((1, 5, 8, 8), 3, 0, "avg", np.float64)]:
        add_regions(cases, *kind)
    add_regions(cases, (1, 11, 30, 30), 2, 2, "avg")
    cases.check(hone)


def add_transform(cases, shape, length, inverse=0, one_sided=0, dtype=np.float32, names=None):
    x = cases.rng.standard_normal(shape).astype(dtype)
    signal = x @ np.array([1, 1j])[: shape[-1]]
    y = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][one_sided](
        signal.real if shape[-1] == 1 else signal, length
    )
    wanted = y[..., None] if inverse and one_sided else np.stack([y.real, y.imag], -1)
    inputs = [cases.input(x, names), cases.constant(length)]
    cases.add("DFT", inputs, wanted, axis=1, inverse=inverse, onesided=one_sided)


@on_each_board
def test_fourier_transforms_of_smooth_and_prime_lengths(hone, board):
    cases = Cases(board)
    kinds = [
        ((11, 400, 1), 400, 0, 1),
        ((3, 100, 1), 126, 0, 0),
        ((1, 143, 2), 143, 1, 0),
        ((9, 33, 2), 64, 1, 1),
        ((2, 97, 2), 97, 0, 0),
        ((3, 18, 2), 34, 1, 1),
        ((2, 50, 1), 45, 0, 1, np.float64),
        ((1, 8192, 1), 8192, 0, 1),
        ((2, 1, 1), 1, 1, 0),
        ((2, 2, 1), 2, 0, 0),
        ((1, 19, 1), 19, 0, 1, np.float64),
    ]
    for kind in kinds:
        add_transform(cases, *kind)
    cases.check(hone)


def pooled(x, mean, sizes, strides, pads, dilations):
    fill = np.nan if mean else -np.inf
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:2], pads[2:], strict=True)], constant_values=fill)
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reaches, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    return (np.nanmean if mean else np.max)(windows, (4, 5)).astype(x.dtype)


def add_pool(cases, shape, dtype, sizes, strides=(1, 1), pads=(0,) * 4, dilations=(1, 1), last=False, names=None):
    """A pool of `None` is a mean of floats. With `last`, the input lies with its channels last."""
    x = cases.awkward(shape, dtype) if dtype else cases.rng.standard_normal(shape).astype(np.float32)
    name = cases.input(x, names)
    if last:
        x = x.transpose(0, 3, 1, 2)
        name = cases.step("Transpose", [name], perm=[0, 3, 1, 2])
    attributes = {"kernel_shape": sizes, "strides": strides, "pads": pads} | ({"dilations": dilations} if dtype else {})
    wanted = pooled(x, not dtype, sizes, strides, pads, dilations)
    cases.add("MaxPool" if dtype else "AveragePool", [name], wanted, **attributes)


@on_each_board
def test_pools_of_wide_windows_and_few_channels(hone, board):
    cases = Cases(board)
    add_pool(cases, (1, 1, 1, 20011), None, (1, 203), pads=(0, 100, 0, 7))
    add_pool(cases, (1, 2, 150, 11), None, (71, 2), pads=(35, 0, 35, 1))
    add_pool(cases, (1, 21, 19, 19), np.float32, (13, 13), pads=(6,) * 4, last=True)
    for number in range(14 if board == "here" else 4):
        sizes = cases.rng.integers(1, [14, 23])
        strides, dilations = cases.rng.choice([1, 1, 1, 2, 3, 5], (2, 2))
        dtype = [None, np.float32, np.uint8, None, np.float64][number % 5]
        dilations = dilations if dtype else np.ones(2, int)
        pads = cases.rng.integers(0, np.tile(sizes, 2))
        height, width = (sizes - 1) * dilations + dilations + cases.rng.integers(0, [20, 60])
        last, channels = number % 2, cases.rng.choice([1, 2, 3, 9, 37])
        shape = (2, height, width, channels) if last else (2, channels, height, width)
        add_pool(cases, tuple(map(int, shape)), dtype, *(v.tolist() for v in (sizes, strides, pads, dilations)), last)
    cases.check(hone)


@on_each_board
def test_picks_margins_and_repeats(hone, board):
    cases = Cases(board)
    kinds = [((11, 37), 1, 45, np.float32), ((300,), 0, 2500, np.uint8), ((9, 20, 3), 1, 5, np.int64)]
    for shape, axis, count, dtype in kinds:
        x, indices = cases.awkward(shape, dtype), cases.rng.integers(-shape[axis], shape[axis], count)
        cases.add("Gather", [cases.input(x), cases.input(indices)], x.take(indices, axis), axis=axis)

    x = cases.awkward((2, 3, 6, 36), np.float32)
    name = cases.input(x)
    for mode, pads in ("reflect", [0, 0, 5, 2, 0, 0, 1, 3]), ("edge", [0, 1, 0, 3, 0, 0, 0, 2]):
        wanted = np.pad(x, list(zip(pads[:4], pads[4:], strict=True)), mode)
        cases.add("Pad", [name, cases.constant(pads)], wanted, mode=mode)
    for down, across in (2, 2), (1, 3), (3, 9):
        inputs = [name, "", cases.constant(np.float32([1, 1, down, across]))]
        cases.add("Resize", inputs, x.repeat(down, 2).repeat(across, 3))
    cases.add("Tile", [name, cases.constant([1, 2, 3, 2])], np.tile(x, [1, 2, 3, 2]))
    wanted = x.reshape(2, 3, 3, 2, 18, 2).transpose(0, 3, 5, 1, 2, 4).reshape(2, 12, 3, 18)
    cases.add("SpaceToDepth", [name], wanted, blocksize=2)

    for step, dtype in (2, np.uint8), (3, np.float32), (4, np.int16), (-1, np.uint8), (-2, np.float64):
        x = cases.awkward((3, 197), dtype)
        bounds = [0, 197] if step > 0 else [196, -198]
        cases.add("Slice", [cases.input(x), *(cases.constant([v]) for v in (*bounds, 1, step))], x[:, ::step])
    cases.check(hone)


def add_convolution(cases, shape, weights, stride, pad, names=None):
    x = cases.rng.standard_normal(shape).astype(np.float32)
    w = np.random.default_rng(0).standard_normal(weights).astype(np.float32)
    padded, groups = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]), shape[1] // weights[1]
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights[2:], (2, 3))[:, :, :, ::stride]
    wanted = np.einsum("nchwij,ocij->nohw" if groups == 1 else "nchwij,cxij->nchw", windows, w)
    inputs = [cases.input(x, names), cases.constant(w)]
    cases.add("Conv", inputs, wanted, group=groups, strides=[1, stride], pads=[pad] * 4)


def test_products_with_too_few_channels_or_filters_for_a_vector(hone):
    cases = Cases()
    add_convolution(cases, (1, 1, 1, 3001), (1, 1, 1, 31), 1, 0)
    add_convolution(cases, (2, 3, 19, 150), (3, 1, 5, 3), 2, 2)
    add_convolution(cases, (1, 1, 20, 70), (2, 1, 3, 3), 1, 1)
    add_convolution(cases, (2, 20, 19, 33), (2, 20, 2, 3), 1, 1)
    x, column = (cases.rng.standard_normal(shape).astype(np.float32) for shape in ((3, 40, 50), (50, 1)))
    cases.add("MatMul", [cases.input(x), cases.input(column)], x @ column)
    cases.check(hone)


@on_each_board
def test_samples_outside_an_image_are_zero_whatever_its_edge_holds(hone, board):
    cases = Cases(board)
    for channels, mode in (3, "bilinear"), (9, "bilinear"), (1, "nearest"):
        x = cases.rng.standard_normal((1, channels, 5, 5)).astype(np.float32)
        x[:, :, -1] = np.inf
        pixels = cases.rng.choice([-3, 0, 1, 2, 7], (1, 7, 9, 2))
        is_inside = ((pixels >= 0) & (pixels < 5)).all(-1)
        wanted = np.where(is_inside, x[0][:, pixels[..., 1].clip(0, 4), pixels[..., 0].clip(0, 4)], 0).swapaxes(0, 1)
        grid = cases.input(np.float32(pixels / 2 - 1))
        cases.add("GridSample", [cases.input(x), grid], wanted, mode=mode, align_corners=1)
    cases.check(hone)


@on_each_board
def test_arithmetic_on_levels(hone, board):
    cases = Cases(board)
    grid = [cases.constant(np.float32(1 / 16)), cases.constant(np.int8(-5))]
    levels = cases.rng.integers(-128, 128, (2, 6, 300), np.int8)
    x, y = (levels + 5.0) / 16
    names = [cases.step("DequantizeLinear", [cases.input(each), *grid]) for each in levels]
    powers = np.exp(x)
    kinds = [
        (cases.step("Add", names), x + y, 1 / 8),
        (cases.step("Mul", names), x * y, 1 / 4),
        (cases.step("Min", names), np.minimum(x, y), 1 / 16),
        (cases.step("Relu", names[:1]), np.maximum(x, 0), 1 / 8),
        (cases.step("ReduceMax", names[:1], axes=[1]), x.max(1, keepdims=True), 1 / 16),
        (cases.step("ReduceSum", [names[0], cases.constant([1])]), x.sum(1, keepdims=True), 2),
        (cases.step("Softmax", names[:1]), powers / powers.sum(1, keepdims=True), 1 / 256),
    ]
    lowest = np.full((700, 19), -128, np.int8)  # whose sums pass 16 bits
    name = cases.step("DequantizeLinear", [cases.input(lowest), *grid])
    real = (lowest + 5.0) / 16
    kinds.append((cases.step("ReduceSum", [name, cases.constant([0])]), real.sum(0, keepdims=True), 64))
    kinds.append((cases.step("ReduceSum", [name]), real.sum(keepdims=True), 1024))
    for name, real, scale in kinds:
        wanted = (np.rint(real / scale) - 5).clip(-128, 127).astype(np.int8)
        cases.add("QuantizeLinear", [name, cases.constant(np.float32(scale)), grid[1]], wanted)
    cases.check(hone)


def varying_cases(rows, length):
    cases = Cases()
    add_ranking(cases, cases.awkward((rows, length), np.float32), 3, 1, 1, ["rows", "length"])
    add_ranking(cases, cases.awkward((rows, 9), np.float32), 2, 1, 0, ["rows", 9])
    add_ranking(cases, cases.awkward((length, rows), np.int8), 2, 0, 1, ["length", "rows"])
    for name, x in zip(("x0", "x1"), cases.feed, strict=False):
        cases.add("ArgMax", [name], x.argmax(1), axis=1, keepdims=0)
    truths = cases.rng.random((rows, length)) < 0.3 * (rows > 1)
    cases.add("NonZero", [cases.input(truths, ["rows", "length"])], np.array(truths.nonzero()))
    add_suppression(cases, (2, rows, length), 20, 0, names=[2, "rows", "length"])
    add_regions(cases, (1, 3, 9, length + 6), rows, 0, "avg", names=([1, 3, 9, "width"], ["rows", 4], ["rows"]))
    add_transform(cases, (rows, length, 1), 120, 0, 1, names=["rows", "length", 1])
    x = cases.rng.standard_normal((16, length)).astype(np.float32)  # in groups of rows that do not divide 16
    name = cases.input(x, [16, "length"])
    cases.add("CumSum", [name, cases.constant(0)], x.cumsum(0))
    cases.add("Softmax", [name], np.exp(x) / np.exp(x).sum(1, keepdims=True))
    add_pool(cases, (1, 2, rows, length), None, (5, 9), pads=(2, 4, 2, 4), names=[1, 2, "rows", "length"])
    add_convolution(cases, (1, 16, rows, length), (1, 16, 3, 3), 1, 1, [1, 16, "rows", "length"])
    x = cases.awkward((2, rows, length), np.float32)
    inputs = [cases.input(x, [2, "rows", "length"]), "", cases.constant(np.float32([1, 2, 3]))]
    cases.add("Resize", inputs, x.repeat(2, 1).repeat(3, 2))
    names = [1, "rows", "length", 5]
    add_pool(cases, (1, rows, length, 5), np.int8, (3, 7), (1, 2), (1, 3, 1, 3), last=True, names=names)
    return cases


def test_sizes_that_vary(hone):
    bounds = ["--shape", "rows=1..40", "--shape", "length=3..300", "--shape", "width=9..306"]
    with built(hone, varying_cases(2, 9).save(hone), *bounds) as network:
        for rows, length in (19, 300), (1, 3), (8, 31), (40, 33), (3, 129):
            cases = varying_cases(rows, length)
            cases.compare(network.run(*cases.feed))
