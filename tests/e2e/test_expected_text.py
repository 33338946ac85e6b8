"""Each input in tests/expected stands beside the graph or the loops that it must give.
A model's earlier steps are checked too, where it has a file NAME.imported or NAME.typed.

After a change that is meant, `make accept` writes them anew; read the difference before committing it.
"""

import json
import os

import numpy as np
import pytest

from harness import ROOT
from models import node, port, random, save

EXPECTED = ROOT / "tests/expected"


def check(path, text):
    if os.environ.get("ACCEPT"):
        path.write_text(text)
    assert text == path.read_text(), "if the change is meant, run: make accept"


def constant(value):
    """A list of sizes under "random", or the value itself."""
    if isinstance(value, dict):
        return random(*value["random"])
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind == "f" else array


@pytest.mark.parametrize("path", sorted(EXPECTED.glob("*.model.json")), ids=lambda path: path.name)
def test_a_model_gives_its_graph(hone, path):
    text = json.loads(path.read_text())
    nodes = [node(op, inputs, [output], **dict(*attributes)) for output, op, inputs, *attributes in text["nodes"]]
    inputs = [port(name, shape) for name, shape in text["inputs"].items()]
    weights = {name: constant(value) for name, value in text["constants"].items()}
    model = save(hone.folder / "model.onnx", nodes, inputs, [port(nodes[-1].output[0])], weights)
    flags = [word for bounds in text.get("bounds", []) for word in ("--shape", bounds)]
    for step in ("imported", "typed", "graph"):
        expected = path.with_name(path.name.replace("model.json", step))
        if step == "graph" or expected.exists():
            check(expected, hone.run("tasks", model, *flags, "--emit", step).stdout)


@pytest.mark.parametrize("path", sorted(EXPECTED.glob("*.trial.json")), ids=lambda path: path.name)
def test_a_task_and_config_give_their_loops(hone, path):
    trial = {"v": 1, "id": "0" * 12, "threads": 1, "template_version": 1, "status": "ok", "seconds": [1.0]}
    hone.write("hone.jsonl", json.dumps(trial | json.loads(path.read_text())) + "\n")
    loops = hone.run("replay", "hone.jsonl", "--trial", trial["id"], "--emit", "loops").stdout
    check(path.with_name(path.name.replace(".trial.json", ".loops")), loops)


def test_emit_refuses_what_has_no_graph(hone):
    assert "--emit needs graph" in hone.run("tasks", "dense:m=1,n=1,k=1", "--emit", "loops", status=2).stderr
    assert "--json" in hone.run("tasks", "dense:m=1,n=1,k=1", "--emit", "graph", "--json", status=2).stderr
    assert "has no graph" in hone.run("tasks", ROOT / "tests/kernels/mixed.c", "--emit", "graph", status=2).stderr
