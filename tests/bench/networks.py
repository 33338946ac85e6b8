"""Checks whole networks against ONNX Runtime, tuned and untuned, and measures ResNet-50.

The yardstick folder holds zoo.py, which writes the models, and race.py, which checks and times a library.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

HONE = Path(__file__).resolve().parents[2] / "build/hone"
ZOO = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "squeezenet1_1",
    "shufflenet_v2_x1_0",
    "efficientnet_b0",
    "inception_v3",
]
TRAINED = "resnet18.a1_in1k"
TOLERANCE = 1e-4


def call(*words: object) -> str:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{words} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def export_trained(path: Path) -> None:
    import timm
    import torch

    network = timm.create_model(TRAINED, pretrained=True).eval()
    torch.onnx.export(network, (torch.randn(1, 3, 224, 224),), path, input_names=["image"], dynamo=False)


def write_models(yardstick: Path, folder: Path) -> list[Path]:
    models = []
    for flags, suffix in (([], ""), (["--dynamo"], "-dynamo")):
        for name in ZOO:
            models.append(folder / f"{name}{suffix}.onnx")
            if not models[-1].exists():
                call(sys.executable, yardstick / "zoo.py", folder, *flags, name)
    models.append(folder / f"{TRAINED}.onnx")
    if not models[-1].exists():
        export_trained(models[-1])
    return models


def relative_error(model: Path, log: Path) -> float:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    [port] = session.get_inputs()
    image = np.random.default_rng(0).standard_normal(port.shape, np.float32)
    np.save(model.parent / "image.npy", image)
    call(HONE, "run", model, "--input", model.parent / "image.npy", "--output-dir", model.parent, "--log", log)
    [wanted] = session.run(None, {port.name: image})
    return float(np.linalg.norm(np.load(model.parent / "output0.npy") - wanted) / np.linalg.norm(wanted))


def check_outputs(models: list[Path], trials: int) -> bool:
    log = models[0].parent / "check.jsonl"
    log.unlink(missing_ok=True)
    worst = 0.0
    print(f"{'relative error':28}{'untuned':>10}{'tuned':>10}")
    for model in models:
        call(HONE, "tune", model, "--trials", trials, "--log", log)
        errors = [relative_error(model, Path(os.devnull)), relative_error(model, log)]
        print(f"{model.stem:28}{errors[0]:10.1e}{errors[1]:10.1e}", flush=True)
        worst = float(np.max([worst, *errors]))
    return worst <= TOLERANCE


def measure_resnet50(yardstick: Path, folder: Path, duration: str) -> None:
    model, log, usage = folder / "resnet50.onnx", folder / "resnet50.jsonl", folder / "usage"
    log.unlink(missing_ok=True)
    call(HONE, "tune", model, "--threads", 1, "--time", duration, "--log", log)
    start = time.perf_counter()
    call("/usr/bin/time", "-f", "%M", "-o", usage, HONE, "build", model, "-o", folder / "out", "--log", log, "--strict")
    peak = int(usage.read_text()) * 1024
    print(f"build: {time.perf_counter() - start:.1f} s")
    print(f"peak memory: {peak / 2**20:.0f} MiB, {peak / model.stat().st_size:.1f}x the model")
    print(call(sys.executable, yardstick / "race.py", model, folder / "out/libnet.so", "--threads", 1), end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--trials", type=int, default=6, help="for each task, when checking outputs")
    parser.add_argument("--time", default="5m", help="for tuning ResNet-50; 0 leaves it out")
    args = parser.parse_args()
    if not (args.yardstick / "zoo.py").exists():
        sys.exit(f"{args.yardstick} has no zoo.py; set YARDSTICK to the folder that has it")
    os.environ["HONE_HOME"] = str(args.folder / "home")
    if not check_outputs(write_models(args.yardstick, args.folder), args.trials):
        sys.exit(f"an output differs from ONNX Runtime's by more than {TOLERANCE}")
    if args.time != "0":
        measure_resnet50(args.yardstick, args.folder, args.time)


if __name__ == "__main__":
    main()
