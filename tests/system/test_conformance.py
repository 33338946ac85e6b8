"""ONNX's own test cases: each must be right or cleanly refused."""

import collections
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from harness import HONE

DATA = Path("/usr/share/libonnx-testdata/data")
SUITES = {"node": 733, "pytorch-converted": 82, "pytorch-operator": 35}  # at least this many must run
# These expect an unrounded output length in align_corners. The operator's definition uses the real one.
DISPUTED = {"test_resize_downsample_scales_linear_align_corners", "test_resize_downsample_scales_cubic_align_corners"}


def tensors(case, kind):
    paths = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def attempt(hone, folder, model, inputs):
    onnx.save(model, str(folder / "model.onnx"))
    words = [HONE, "run", "model.onnx", "--threads", "1", "--repeat", "1", "--min-repeat-ms", "0"]
    for number, value in enumerate(inputs):
        np.save(folder / f"input{number}.npy", value)
        words += ["--input", f"input{number}.npy"]
    return subprocess.run(words, cwd=folder, env=hone.environment, capture_output=True, text=True, timeout=120)


def with_constant_parameters(model, inputs):
    """Real models hold shapes and axes as constants, where these cases feed them."""
    constant = {tensor.name for tensor in model.graph.initializer}
    fed = [port for port in model.graph.input if port.name not in constant]
    kept = int(model.graph.node[0].op_type not in ("ConstantOfShape", "Range"))
    for port, value in list(zip(fed, inputs, strict=True))[kept:]:
        model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    return model, inputs[:kept]


def is_right(got, wanted):
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return False
    return np.allclose(got, wanted, 1e-3, 1e-6, equal_nan=True) if got.dtype.kind == "f" else (got == wanted).all()


def judge(hone, case):
    folder = hone.folder / f"{case.parent.name}-{case.name}"
    folder.mkdir()
    model = onnx.load(str(case / "model.onnx"))
    plain = all(port.type.HasField("tensor_type") for port in model.graph.input)
    inputs = tensors(case, "input") if plain else []
    result = attempt(hone, folder, model, inputs)
    if "must be known when the library is built" in result.stderr and case.name not in DISPUTED:
        result = attempt(hone, folder, *with_constant_parameters(model, inputs))
    if result.returncode == 2 and "hone: " in result.stderr:
        return "refused"
    if result.returncode != 0:
        return f"exit {result.returncode}: {result.stderr}"
    wanted = tensors(case, "output")
    return (
        "right"
        if all(is_right(np.load(folder / f"output{i}.npy"), value) for i, value in enumerate(wanted))
        else "wrong"
    )


def test_each_case_is_right_or_refused(hone):
    hone.run("tune", "dense:m=1,n=1,k=1", "--trials", "1")  # makes the keys
    cases = [case for suite in SUITES for case in sorted((DATA / suite).iterdir())]
    with ThreadPoolExecutor(3) as pool:
        verdicts = dict(zip(cases, pool.map(lambda case: judge(hone, case), cases), strict=True))
    counts = collections.Counter((case.parent.name, verdict) for case, verdict in verdicts.items())
    for suite in SUITES:
        print(f"{suite}: {counts[suite, 'right']} right, {counts[suite, 'refused']} refused")
    assert not "\n".join(
        f"{case.name}: {verdict}" for case, verdict in verdicts.items() if verdict not in ("right", "refused")
    )
    assert all(counts[suite, "right"] >= least for suite, least in SUITES.items())
