import re
from collections import Counter

import pytest

from harness import ROOT, operators_of

HOST_ORDER = [
    "target",
    "op",
    "task",
    "space",
    "loop",
    "cost",
    "graph",
    "precision",
    "rewrite",
    "import",
    "template",
    "codegen",
    "record",
    "search",
    "fleet",
    "compile",
    "user_kernel",
    "candidate",
    "network",
    "measure",
    "tune",
    "quantize",
    "report",
    "cli",
]


def includes(folder):
    for path in (ROOT / folder).rglob("*.[ch]"):
        for name in re.findall(r'^#\s*include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT).parts, name.split("/")


def test_a_host_folder_includes_only_those_before_it():
    assert sorted(path.name for path in (ROOT / "host").iterdir()) == sorted([*HOST_ORDER, "python"])
    for source, included in includes("host"):
        assert ".." not in included
        if included[0] == "host":
            assert HOST_ORDER.index(included[1]) <= HOST_ORDER.index(source[1]), (source, included)


@pytest.mark.parametrize(
    ("folder", "forbidden"), [("host", {"agent"}), ("agent", {"host"}), ("common", {"host", "agent"})]
)
def test_host_and_agent_never_include_each_other(folder, forbidden):
    assert not [source for source, included in includes(folder) if included[0] in forbidden]


@pytest.mark.parametrize(("library", "folder"), [("llvm-c", "codegen"), ("xgboost", "cost")])
def test_one_folder_uses_each_large_library(library, folder):
    assert {source[1] for source, included in includes("host") if included[0] == library} == {folder}


@pytest.mark.parametrize(("name", "heading"), [("onnx", "ONNX"), ("graphdef", "Frozen graphs"), ("tflite", "TFLite")])
def test_the_docs_list_exactly_the_operators_that_import(name, heading):
    table = (ROOT / "docs/operators.md").read_text().split(f"\n## {heading}\n")[1].split("\n#")[0]
    listed = {
        name for row in table.splitlines() if row.count("|") > 2 for name in re.findall(r"`(\w+)`", row.split("|")[2])
    }
    assert listed == operators_of(name)


def test_no_folder_of_the_host_outgrows_one_job():
    sizes = Counter(path.parent.relative_to(ROOT / "host") for path in (ROOT / "host").rglob("*.c"))
    assert not {str(folder): size for folder, size in sizes.items() if size > 18 and folder.name != "cli"}
