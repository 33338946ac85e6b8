"""ONNX's own test cases: each must be right or cleanly refused."""

import collections
import re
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
# This one's indices ignore its output's shape, which later releases of ONNX corrected.
DISPUTED |= {"test_maxunpool_export_with_output_shape"}
# The first expect numpy's random numbers. The last leaves out an optional input, which a library always takes.
UNJUDGED = re.compile("test_bernoulli|test_optional_has_element_empty")


def read_value(path, port):
    if not port.type.HasField("optional_type"):
        return numpy_helper.to_array(onnx.load_tensor(str(path)))
    return numpy_helper.to_array(onnx.OptionalProto.FromString(path.read_bytes()).tensor_value)


def values(folder, kind, ports):
    """Sequences cannot be given or compared, so such a case has no values, and must be refused."""
    types = [port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type for port in ports]
    if not all(type.HasField("tensor_type") for type in types):
        return []
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [read_value(path, port) for path, port in zip(paths, ports, strict=False)]


def read_case(folder):
    model = onnx.load(str(folder / "model.onnx"))
    inputs, outputs = values(folder, "input", model.graph.input), values(folder, "output", model.graph.output)
    return Case(folder.name, model, inputs, outputs)


def test_each_case_is_right_or_refused(hone):
    hone.run("tune", "dense:m=1,n=1,k=1", "--trials", "1")  # makes the keys
    folders = [folder for suite in SUITES for folder in sorted((DATA / suite).iterdir()) if folder.name not in DISPUTED]
    folders = [folder for folder in folders if not UNJUDGED.match(folder.name)]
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
