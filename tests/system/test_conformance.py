"""ONNX's own test cases: each must be right or cleanly refused."""

import collections
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
from onnx import numpy_helper

from bench.conformance import Case, judge
from harness import HONE

DATA = Path("/usr/share/libonnx-testdata/data")
SUITES = {"node": 733, "pytorch-converted": 82, "pytorch-operator": 35}  # at least this many must run
# These expect an unrounded output length in align_corners. The operator's definition uses the real one.
DISPUTED = {"test_resize_downsample_scales_linear_align_corners", "test_resize_downsample_scales_cubic_align_corners"}


def tensors(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def read_case(folder):
    """Sequences and optionals cannot be given or compared, so such a case has no values, and must be refused."""
    model = onnx.load(str(folder / "model.onnx"))
    inputs, outputs = (
        tensors(folder, kind) if all(port.type.HasField("tensor_type") for port in ports) else []
        for kind, ports in (("input", model.graph.input), ("output", model.graph.output))
    )
    return Case(folder.name, model, inputs, outputs)


def test_each_case_is_right_or_refused(hone):
    hone.run("tune", "dense:m=1,n=1,k=1", "--trials", "1")  # makes the keys
    folders = [folder for suite in SUITES for folder in sorted((DATA / suite).iterdir()) if folder.name not in DISPUTED]
    with ThreadPoolExecutor(3) as pool:
        judged = pool.map(lambda folder: judge(HONE, read_case(folder), hone.environment), folders)
        verdicts = dict(zip(folders, judged, strict=True))

    counts = collections.Counter((folder.parent.name, verdict.outcome) for folder, verdict in verdicts.items())
    for suite in SUITES:
        print(f"{suite}: {counts[suite, 'right']} right, {counts[suite, 'refused']} refused")
    assert not "\n".join(
        f"{folder.name}: {verdict}" for folder, verdict in verdicts.items() if verdict.outcome in ("wrong", "failed")
    )
    assert all(counts[suite, "right"] >= least for suite, least in SUITES.items())
