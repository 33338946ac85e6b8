"""Runs `hone doctor --benchmark` on the model of each Pi, and writes those times into boards/benchmark.json."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from commands import HONE, call, work_in
from pi_table import BOARDS

TABLE = Path(__file__).resolve().parents[2] / "boards/benchmark.json"


def model_rows(board: str) -> list[dict[str, Any]]:
    model = [sys.executable, Path(__file__).parent / "pi/model.py", "--board", board, "--run"]
    findings = json.loads(call(*model, HONE, "doctor", "--benchmark", "--board", f"qemu:{board}", "--json"))
    return [row | {"target": board} for finding in findings for row in finding.get("benchmark", [])]


def layer_text(layer: dict[str, Any], rows: list[dict[str, Any]]) -> str:
    times = [
        json.dumps([row["target"], row["threads"], row["config_digest"], float(f"{row['seconds']:.3g}")])
        for row in rows
        if row["name"] == layer["name"]
    ]
    head = f'  {{"name": {json.dumps(layer["name"])}, "workload": {json.dumps(layer["workload"])}, "modelled": [\n    '
    return head + ",\n    ".join(times) + "]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for hone's keys")
    work_in(parser.parse_args().folder)
    rows = [row for board in BOARDS for row in model_rows(board)]
    layers = [layer_text(layer, rows) for layer in json.loads(TABLE.read_text())]
    TABLE.write_text("[\n" + ",\n".join(layers) + "\n]\n")


if __name__ == "__main__":
    main()
