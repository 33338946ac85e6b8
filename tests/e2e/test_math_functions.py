"""Each math function keeps the bound that docs/operators.md states, on floats of every magnitude."""

import functools
import math
import os
import platform
import re

import numpy as np
import pytest

import graphdef
from harness import ROOT
from models import node, port, run, save

SAMPLES = int(os.environ.get("MATH_SAMPLES", "4000"))  # more, for a closer look after a change to a function
MACHINES = {
    "native": [],
    "no fused multiply-add": ["--target", "x86-64-v2"],
    "aarch64": ["--board", "qemu:rpi4"],
    "armv7": ["--board", "qemu:rpi3-32"],
}
Long = np.longdouble
ROOT_PI = np.sqrt(4 * np.arctan(Long(1)))


def erf_series(x):
    """For x up to 1."""
    x, total = np.clip(x, -1, 1), 0
    for n in range(30, 0, -1):
        total = (total + 1) * 2 * x * x / (2 * n + 1)
    return (total + 1) * x * np.exp(-x * x) * 2 / ROOT_PI


def normal_tail(x, spread):
    """erfc(x / sqrt(spread)), by a continued fraction away from 0. The square is exact, as the tail needs."""
    x = np.clip(x, -50, 50)
    z = fraction = np.abs(x) / np.sqrt(Long(spread))
    for n in range(300, 0, -1):
        fraction = z + n / 2 / fraction
    high = np.round(x * 2**20) / 2**20
    decay = np.exp(-high * high / spread) * np.exp((high - x) * (high + x) / spread) * (z < 30)
    tail = np.where(z < 1, 1 - erf_series(z), decay / fraction / ROOT_PI)
    return np.where(x < 0, 2 - tail, tail)


def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def gate(x, y):
    return x / (1 + np.exp(-y))


# By their names in the docs: the operator, its attributes, and the function in long double.
FUNCTIONS = {
    "Sqrt": ("Sqrt", {}, np.sqrt),
    "Reciprocal": ("Reciprocal", {}, lambda x: 1 / x),
    "Floor": ("Floor", {}, np.floor),
    "Ceil": ("Ceil", {}, np.ceil),
    "Round": ("Round", {}, np.rint),
    "Exp": ("Exp", {}, np.exp),
    "Log": ("Log", {}, np.log),
    "Sin": ("Sin", {}, np.sin),
    "Cos": ("Cos", {}, np.cos),
    "Tan": ("Tan", {}, np.tan),
    "Asin": ("Asin", {}, np.arcsin),
    "Acos": ("Acos", {}, np.arccos),
    "Atan": ("Atan", {}, np.arctan),
    "Sinh": ("Sinh", {}, np.sinh),
    "Cosh": ("Cosh", {}, np.cosh),
    "Asinh": ("Asinh", {}, np.arcsinh),
    "Acosh": ("Acosh", {}, np.arccosh),
    "Atanh": ("Atanh", {}, np.arctanh),
    "Log1p": ("Log1p", {}, np.log1p),
    "Expm1": ("Expm1", {}, np.expm1),
    "Tanh": ("Tanh", {}, np.tanh),
    "Erf": ("Erf", {}, lambda x: np.where(np.abs(x) < 1, erf_series(x), 1 - normal_tail(x, 1))),
    "Sigmoid": ("Sigmoid", {}, lambda x: gate(1, x)),
    "Softplus": ("Softplus", {}, softplus),
    "Softsign": ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    "Mish": ("Mish", {}, lambda x: x * np.tanh(softplus(x))),
    "Elu": ("Elu", {"alpha": 0.75}, lambda x: np.where(x < 0, 0.75 * np.expm1(x), x)),
    "Celu": ("Celu", {"alpha": 1.5}, lambda x: np.where(x < 0, 1.5 * np.expm1(x / 1.5), x)),
    "Selu": ("Selu", {"alpha": 1.75, "gamma": 1.25}, lambda x: 1.25 * np.where(x < 0, 1.75 * np.expm1(x), x)),
    "HardSwish": ("HardSwish", {}, lambda x: x * (np.clip(x + 3, 0, 6) / 6)),
    "Swish": ("Swish", {}, lambda x: gate(x, x)),
    "Swish(alpha)": ("Swish", {"alpha": 1.703125}, lambda x: gate(x, 1.703125 * x)),
    "Gelu": ("Gelu", {}, lambda x: x * (normal_tail(-x, 2) / 2)),
    "Gelu(tanh)": (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: gate(x, np.sqrt(Long(8)) / ROOT_PI * (x + Long("0.044715") * x**3)),
    ),
}
TENSORFLOW_FUNCTIONS = {"Erfc": lambda x: normal_tail(x, 1), "Rsqrt": lambda x: 1 / np.sqrt(x)}


def stated_bounds():
    section = (ROOT / "docs/operators.md").read_text().split("\n## Accuracy\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \| ([\d.]+) \| ([\d.]+) \|", section, re.MULTILINE)
    return {
        name: {np.float32: float(single), np.float64: float(double)}
        for names, single, double in rows
        for name in re.findall(r"`(.+?)`", names)
    }


def specials(dtype):
    limits = np.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1 / limits.eps + 1, limits.smallest_subnormal, limits.tiny, limits.max]
    return np.array([*values, math.inf, *np.negative(values), -math.inf, math.nan], dtype)


def any_floats(dice, dtype):
    return np.frombuffer(dice.bytes(SAMPLES * np.dtype(dtype).itemsize), dtype)


@functools.cache
def arguments(dtype):
    dice, limits = np.random.default_rng(1), np.finfo(dtype)
    reach = -1.2 * np.log(float(limits.smallest_subnormal))
    zeros_of_sines = (dice.integers(1, 4000, SAMPLES) << dice.integers(0, 20, SAMPLES)) * ROOT_PI**2 / 2
    # Of all floats and of all doubles, these lie closest to a multiple of pi / 2.
    closest = [16367173 * 2.0**72, 6381956970095103 * 2.0**797 if dtype == np.float64 else 0]
    ends = np.log([limits.max, limits.tiny, limits.smallest_subnormal]).repeat(100) + dice.normal(0, 0.3, 300)
    spans = [dice.uniform(-span, span, SAMPLES) for span in (1.5, 5, np.sqrt(2 * reach), reach)]
    small = dice.normal(size=SAMPLES) * 2 ** dice.uniform(-60, 0, SAMPLES)
    parts = [specials(dtype), any_floats(dice, dtype), zeros_of_sines, closest, ends, small, 1 + small, *spans]
    return np.concatenate([np.asarray(part, dtype) for part in parts])


@functools.cache
def powers(dtype):
    """Bases and exponents: special ones, any at all, and those whose powers cover the type's range."""
    dice, reach = np.random.default_rng(2), -np.log(float(np.finfo(dtype).smallest_subnormal))
    near_one = 1 + dice.uniform(-0.5, 1, SAMPLES) * 2 ** -dice.uniform(0, 20, SAMPLES)
    bases = np.concatenate([np.abs(any_floats(dice, dtype)), near_one, dice.uniform(0.5, 3, SAMPLES)]).astype(dtype)
    pairs = [
        np.meshgrid(specials(dtype), specials(dtype)),
        (any_floats(dice, dtype), any_floats(dice, dtype)),
        (bases, dice.uniform(-reach, reach, bases.size) / np.log(bases)),
        (dice.uniform(-9, 9, SAMPLES), dice.integers(-40, 40, SAMPLES)),
    ]
    return [np.concatenate([np.asarray(pair[side], dtype).ravel() for pair in pairs]) for side in (0, 1)]


@functools.cache
def true_values(function, dtype):
    return function(arguments(dtype).astype(Long))


def worst_error(machine, got, true, *operands):
    """In units in the last place of the true value, and with the operands at which it is found."""
    limits, rounded = np.finfo(got.dtype), true.astype(got.dtype)
    unit = np.ldexp(Long(limits.eps), np.frexp(np.clip(np.abs(true), limits.tiny, limits.max))[1] - 1)
    errors = np.where((got == rounded) & ~np.isfinite(got), 0, np.abs(got - true) / unit)
    errors[np.isnan(got) & np.isnan(true)] = 0
    if machine == "armv7" and got.dtype == np.float32:  # which takes subnormals for zeros, in steps on the way too
        for value in (true, *operands):
            errors[(value != 0) & (np.abs(value) < 16 * limits.tiny)] = 0
    worst = np.argmax(errors)
    return float(errors[worst]), [value[worst] for value in operands]


def onnx_errors(hone, machine, dtype):
    x, (bases, exponents) = arguments(dtype), powers(dtype)
    nodes = [node(op, ["x"], [name], **attributes) for name, (op, attributes, _) in FUNCTIONS.items()]
    nodes.append(node("Pow", ["bases", "exponents"], ["Pow"]))
    fixed = {f"Pow({exponent})": dtype(exponent) for exponent in (0.5, 2, 3, 4)}
    nodes += [node("Pow", ["x", f"y of {name}"], [name]) for name in fixed]
    inputs = [port(name, dtype=dtype) for name in ("x", "bases", "exponents")]
    outputs = [port(made.output[0], dtype=dtype) for made in nodes]
    model = save(hone.folder / "net.onnx", nodes, inputs, outputs, {f"y of {n}": y for n, y in fixed.items()}, 24)
    results = iter(run(hone, model, x, bases, exponents, flags=MACHINES[machine]))
    for name, (_, _, function) in FUNCTIONS.items():
        yield name, worst_error(machine, next(results), true_values(function, dtype), x)
    yield "Pow", worst_error(machine, next(results), np.power(bases.astype(Long), exponents), bases, exponents)
    for name, y in fixed.items():
        yield name, worst_error(machine, next(results), np.power(x.astype(Long), np.full_like(x, y)), x)


def tensorflow_errors(hone, machine, dtype):
    x, model = arguments(dtype), hone.folder / "net.pb"
    nodes = [graphdef.node(op, op, "x") for op in TENSORFLOW_FUNCTIONS]
    model.write_bytes(graphdef.graph([graphdef.placeholder("x", x.shape, x.dtype.name), *nodes]))
    results = run(hone, model, x, flags=MACHINES[machine])
    for (name, function), got in zip(TENSORFLOW_FUNCTIONS.items(), results, strict=True):
        yield name, worst_error(machine, got, true_values(function, dtype), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("machine", MACHINES)
def test_each_function_keeps_its_stated_bound(hone, machine, dtype):
    if "x86-64-v2" in MACHINES[machine] and platform.machine() != "x86_64":
        pytest.skip("this machine cannot run x86-64-v2")
    with np.errstate(all="ignore"):
        errors = dict([*onnx_errors(hone, machine, dtype), *tensorflow_errors(hone, machine, dtype)])
    print(", ".join(f"{name} {error:.2f}" for name, (error, _) in errors.items()))
    bounds = stated_bounds()
    assert errors.keys() == bounds.keys()
    assert not {name: found for name, found in errors.items() if not found[0] <= bounds[name][dtype]}


def test_a_gelu_that_is_spelled_with_erfc_joins_its_layer(hone):
    steps = [("MatMul", "x", "w"), ("Neg", "0"), ("Mul", "1", "root"), ("Erfc", "2"), ("Mul", "half", "0")]
    nodes = [graphdef.node(op, str(n), *inputs) for n, (op, *inputs) in enumerate([*steps, ("Mul", "4", "3")])]
    nodes += [graphdef.constant(name, value) for name, value in {"w": [[1.0]], "root": 0.5**0.5, "half": 0.5}.items()]
    (hone.folder / "net.pb").write_bytes(graphdef.graph([graphdef.placeholder("x", [4, 1]), *nodes]))
    assert [task["task"] for task in hone.json("tasks", "net.pb")] == ["dense:m=4,n=1,k=1,act=gelu"]
