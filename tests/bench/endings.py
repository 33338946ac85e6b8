"""Times two networks with and without the layers that turn their scores into an answer, as operators.py does its rows.

They are a quantized DeepLab that ends in ARG_MAX, and YOLO11n exported with nms=True. Both have random weights.
"""

import argparse
import contextlib
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from commands import work_in
from operators import build, in_turn
from peers import Array, Tensors
from tflite_rows import Net, Tensor, options, window

import hone

# Of MobileNet v2 at half width: the channels, repeats and stride of each stage.
STAGES = (16, 2, 2), (16, 3, 2), (32, 4, 2), (48, 3, 1), (80, 3, 1), (160, 1, 1)
SIDE, CLASSES, EXPANSION = 513, 21, 6
YOLO_SIDE, CANDIDATES = 320, 900

Pair = tuple[Path, Path, Tensors]  # the model without its ending, the model with it, and their inputs


def convolve(n: Net, x: Tensor, channels: int, filters: int, size: int = 1, stride: int = 1) -> Tensor:
    return n.CONV_2D(x, n.weights(filters, size, size, channels), n.bias(filters), how=window("Conv2D", stride))


def segmenter(folder: Path) -> Pair:
    n, channels = Net(large=True, quantized=True), 8
    x = convolve(n, convolve(n, n.floats(1, SIDE, SIDE, 3), 3, 16, 3, 2), 16, channels)
    for filters, repeats, stride in STAGES:
        for repeat in range(repeats):
            wide = EXPANSION * channels
            how = window("DepthwiseConv2D", 1 if repeat else stride, depthMultiplier=1)
            y = n.DEPTHWISE_CONV_2D(convolve(n, x, channels, wide), n.weights(1, 3, 3, wide), n.bias(wide), how=how)
            y = convolve(n, y, wide, filters)
            x, channels = n.ADD(x, y) if repeat else y, filters
    x = convolve(n, convolve(n, x, channels, 256), 256, CLASSES)
    x = n.RESIZE_BILINEAR(x, [SIDE, SIDE], how=options("ResizeBilinear", alignCorners=True))

    scores, labels = folder / "scores.tflite", folder / "labels.tflite"
    scores.write_bytes(n.finish())
    n.ARG_MAX(x, [3], how=options("ArgMax", outputType=4), gives=(np.int64,))
    labels.write_bytes(n.finish())
    return scores, labels, n.feed


def random_yolo() -> tuple[Any, Array]:
    """Its norms are fitted to the photos that come with it, or else every box would get the same score."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    import torch
    from PIL import Image
    from ultralytics import YOLO
    from ultralytics.utils import ASSETS

    photos = np.stack([Image.open(photo).resize((YOLO_SIDE, YOLO_SIDE)) for photo in sorted(ASSETS.glob("*.jpg"))])
    batch = np.ascontiguousarray(photos.transpose(0, 3, 1, 2), np.float32) / 255
    torch.manual_seed(0)
    yolo: Any = YOLO("yolo11n.yaml")
    for module in yolo.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        yolo.model.train()(torch.from_numpy(batch))
    yolo.model.eval()
    return yolo, batch


def detector(folder: Path) -> Pair:
    yolo, photos = random_yolo()
    scores, boxes, feed = folder / "anchors.onnx", folder / "boxes.onnx", [photos[:1]]
    with contextlib.chdir(folder):
        shutil.move(yolo.export(format="onnx", imgsz=YOLO_SIDE), scores)
        best = np.sort(peers.fast_runner(scores)(feed)[0][0, 4:].max(0))
        shutil.move(yolo.export(format="onnx", imgsz=YOLO_SIDE, nms=True, conf=float(best[-CANDIDATES - 1])), boxes)
    return scores, boxes, feed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and libraries")
    folder = work_in(parser.parse_args().folder / "endings")
    for write in segmenter, detector:
        short, whole, feed = write(folder)
        with hone.load(build(short)) as first, hone.load(build(whole)) as second:
            runs = partial(first.run, *feed), partial(second.run, *feed), partial(peers.fast_runner(whole), feed)
            without, own, peer = (1e3 * seconds for seconds in in_turn(*runs, rounds=25))
        print(f"{write.__name__}: {without:.2f} ms, and {own:.2f} with its ending. The peer takes {peer:.2f}.")


if __name__ == "__main__":
    main()
