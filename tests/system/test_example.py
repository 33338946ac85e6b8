"""Libraries for a Pi, called from an arm64 Python under qemu-user; and with them the examples of the manual."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from detector import save_detector
from guest import EXTRAS
from harness import ROOT, SHARED

MODEL = SHARED / "models/mobilenet-v2-int8-tflite"


def arm_python(hone, *words, core="cortex-a72"):
    root = EXTRAS / "python"
    libraries = ":".join(f"{root}/usr/lib/aarch64-linux-gnu/{name}" for name in ("", "blas", "lapack"))
    settings = {
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": ROOT / "host/python",
        "LD_LIBRARY_PATH": libraries,
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    emulator = ["qemu-aarch64", "-cpu", core, "-L", root]
    emulator += [word for name, value in settings.items() for word in ("-E", f"{name}={value}")]
    return subprocess.check_output([*emulator, root / "usr/bin/python3", *words], cwd=hone.folder, text=True)


def test_a_pi_runs_a_library_from_python(hone):
    subprocess.run([ROOT / "build/demo/write-model", hone.folder / "model.onnx"], check=True)
    np.save(hone.folder / "x.npy", np.random.default_rng(0).standard_normal((1, 3, 96, 96), np.float32))
    hone.run("build", "model.onnx", "--target", "rpi4", "-o", "out")
    script = "import hone, numpy, platform; print(platform.machine())\n"
    script += "numpy.save('y.npy', hone.load('out').run(numpy.load('x.npy'))[0])"
    assert arm_python(hone, "-c", script) == "aarch64\n"
    assert "agrees" in hone.run("run", "model.onnx", "--input", "x.npy", "--expect", "y.npy").stdout


def scene(seed, red, blue):
    """640x480 of noise, with a square at each place. A cell of the detector is 64 of these pixels."""
    pixels = np.random.default_rng(seed).integers(60, 180, (480, 640, 3), np.uint8)
    for (x, y), colour in ((red, (255, 0, 0)), (blue, (0, 0, 255))):
        pixels[y : y + 64, x : x + 64] = colour
    return Image.fromarray(pixels)


def test_the_example_with_a_camera(inside):
    programs = re.findall(r"`(\w+\.py)`[^`]*```python\n(.*?)```", (ROOT / "docs/example.md").read_text(), re.S)
    assert [inside.write(name, text).stem for name, text in programs] == ["letterbox", "prepare", "detect"]
    save_detector(inside.folder / "yolo11n.onnx")
    (inside.folder / "photos").mkdir()
    for seed, places in enumerate(np.random.default_rng(0).integers(0, 7, (24, 2, 2)) * 64):
        scene(seed, *places).save(f"photos/{seed}.{'png' if seed % 2 else 'JPG'}")
    subprocess.run([sys.executable, "-B", "prepare.py"], env=inside.environment, check=True)

    wide = scene(100, red=(128, 64), blue=(448, 320))
    wide.paste((255, 0, 0), (192, 64, 248, 128))  # most of the next cell too, whose box must be dropped
    wide.save("wide.png")
    turned = Image.Exif()
    turned[0x0112] = 6  # as a phone that was held upright saves it
    scene(101, red=(64, 416), blue=(512, 96)).save("tall.jpg", exif=turned, quality=95)
    found = arm_python(inside, "detect.py", "wide.png", "tall.jpg", core="cortex-a76")
    things = [re.fullmatch(r"(\w+) square 0\.9\d (.*)", line).groups() for line in found.splitlines()]
    assert dict(things[:2]) == {"red": "32 -32 288 224", "blue": "352 224 608 480"}
    assert dict(things[2:]) == {"red": "-96 -32 160 224", "blue": "224 416 480 672"} and len(things) == 4


@pytest.mark.skipif(not MODEL.exists(), reason="the model is other people's, and is not here")
def test_the_example_with_a_classifier(hone):
    page = (ROOT / "docs/classifier.md").read_text()
    shutil.copy(MODEL / "model.tflite", hone.folder)
    commands = re.findall(r"^hone ((?:tune|run|build) .*)", page, re.M)
    assert len(commands) == 3
    for command in commands:
        hone.run(
            *shlex.split(command.replace("raspberrypi.local:9090", "qemu:rpi4").replace("--time 5m", "--trials 1"))
        )

    [program] = re.findall(r"```python\n(.*?)```", page, re.S)
    assert len(program.splitlines()) <= 10
    photo = np.load(MODEL / "input.npy")[0].repeat(2, 0).repeat(3, 1)
    (hone.folder / "photo.ppm").write_bytes(b"P6 672 448 255\n" + photo.tobytes())
    labels = zipfile.ZipFile(MODEL / "model.tflite").read("imagenet_labels.txt").decode().splitlines()
    label = labels[np.load(MODEL / "output0.npy").argmax()]
    assert re.fullmatch(rf"{label}: \d+%\n", arm_python(hone, hone.write("classify.py", program), "photo.ppm"))
