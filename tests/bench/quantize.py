"""`hone quantize` with default settings on trained classifiers, beside the peers' floats and NNCF's integers.

The pictures are 224x224 JPEG files in the folders `calibrate` and `judge`. Each is named by its ImageNet class.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import zoo
from commands import HONE, call, work_in
from peers import Array, Runner, open_model, openvino_peer
from pi_table import BOARDS, model_library
from PIL import Image
from race import ROUNDS, Race, open_hone, seconds_per_call
from tables import print_row

MODELS = ["timm-resnet18", "timm-mobilenetv2_100", "timm-mobilenetv3_large_100", "timm-efficientnet_b0"]
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
HEADINGS = ["Model", "Float", "hone", "NNCF", "ms", "Over the peers' floats", "Over NNCF", "Quantizing, s"]


def load_pictures(folder: Path) -> tuple[Array, Array]:
    """The classes, and the pictures as timm's networks take them."""
    files = sorted(folder.glob("*.jpg"))
    pixels = np.array([np.asarray(Image.open(file).convert("RGB")) for file in files]) / 255
    planes = np.moveaxis((pixels - MEAN) / DEVIATION, 3, 1)
    return np.array([int(file.stem) for file in files]), np.ascontiguousarray(planes, np.float32)


def quantize_with_nncf(model: Path, samples: Array) -> Path:
    path = model.with_suffix(".nncf.xml")
    if not path.exists():
        import nncf
        import openvino

        dataset = nncf.Dataset([sample[None] for sample in samples])
        quantized = nncf.quantize(openvino.Core().read_model(model), dataset, subset_size=len(samples))
        openvino.save_model(quantized, path, compress_to_fp16=False)
    return path


def answers(run: Runner, pictures: Array) -> Array:
    return np.array([run([picture[None]])[0].argmax() for picture in pictures])


def measure(name: str, folder: Path, samples: Path, classes: Array, pictures: Array) -> tuple[float, float]:
    """Prints a row. Returns hone's gains over the floats and over NNCF."""
    path, start = zoo.write(name, folder), time.perf_counter()
    call(HONE, "quantize", path, "--samples", samples, "--threads", 1, "-o", folder / "quantized.hone")
    quantizing = time.perf_counter() - start
    call(HONE, "build", folder / "quantized.hone", "--log", "/dev/null", "-o", folder / "quantized")

    model = open_model(path, 1, {})
    floats = model.peers
    integers = {
        "hone": open_hone(folder / "quantized", 1),
        "nncf": openvino_peer(quantize_with_nncf(path, np.load(samples)), 1, model.inputs)["openvino"],
    }
    wanted = answers(floats["onnxruntime"], pictures)
    cells = [f"`{name}`", f"{100 * np.mean(wanted == classes):.1f}"]
    for run in integers.values():
        got = answers(run, pictures)
        cells.append(f"{100 * np.mean(got == classes):.1f}, {100 * np.mean(got == wanted):.1f}")

    contenders = floats | integers
    rounds = [{key: seconds_per_call(run, [pictures[:1]]) for key, run in contenders.items()} for _ in range(ROUNDS)]
    result = Race(rounds, dict.fromkeys(integers, 0))
    gains = result.gain("hone", result.peers()[0]), result.gain("hone", "nncf")
    print_row(
        [*cells, f"{result.seconds('hone') * 1e3:.3g}", *(f"**{gain:.2f}**" for gain in gains), f"{quantizing:.0f}"]
    )
    return gains


def model_on_boards(name: str, folder: Path, samples: Path) -> None:
    """Prints a row of ms on four modelled cores."""
    cells = [f"`{name}`"]
    for board in BOARDS:
        flags = ["--samples", samples, "--target", board, "-o", folder / "quantized.hone"]
        call(HONE, "quantize", zoo.write(name, folder), *flags)
        call(HONE, "build", folder / "quantized.hone", "--log", "/dev/null", "-o", folder / "quantized")
        cells.append(f"{model_library(board, folder / 'quantized').ms:.3g}")
    print_row(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models are kept")
    parser.add_argument("--pictures", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--pi", action="store_true", help="only give times on the model of each Pi")
    args = parser.parse_args()
    folder = work_in(args.folder)
    np.save(folder / "pictures.npy", load_pictures(args.pictures / "calibrate")[1])
    if args.pi:
        print_row(["Model", *BOARDS])
        for name in args.models:
            model_on_boards(name, folder, folder / "pictures.npy")
        return
    judged = load_pictures(args.pictures / "judge")

    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    gains = [measure(name, folder, folder / "pictures.npy", *judged) for name in args.models]
    means = [f"**{statistics.geometric_mean(column):.2f}**" for column in zip(*gains, strict=True)]
    print_row(["Geometric mean", "", "", "", "", *means, ""])


if __name__ == "__main__":
    main()
