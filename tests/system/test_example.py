"""Libraries for a Pi, called from an arm64 Python under qemu-user; and with them the example of the manual."""

import re
import shlex
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from guest import EXTRAS
from harness import ROOT, SHARED

MODEL = SHARED / "models/mobilenet-v2-int8-tflite"


def arm_python(hone, *words):
    root = EXTRAS / "python"
    libraries = ":".join(f"{root}/usr/lib/aarch64-linux-gnu/{name}" for name in ("", "blas", "lapack"))
    settings = {
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": ROOT / "host/python",
        "LD_LIBRARY_PATH": libraries,
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    emulator = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root]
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


@pytest.mark.skipif(not MODEL.exists(), reason="the model is other people's, and is not here")
def test_the_worked_example(hone):
    page = (ROOT / "docs/example.md").read_text()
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
