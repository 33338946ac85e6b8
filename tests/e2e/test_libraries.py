"""hone build: which records apply, and what a C program gets."""

import ctypes
import json
import re
import subprocess

import numpy as np
import pytest

from harness import QUICK, ROOT, musl_compiler
from models import Residual, assert_close, node, port, random, run, save
from positions import TOOLCHAINS

IMAGE = random(1, 3, 18, 22)


@pytest.fixture
def model(hone):
    return Residual().save(hone.folder / "net.onnx")


def write_example(hone):
    hone.write("main.c", re.search(r"```c\n(#include.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)[1])
    IMAGE.tofile(hone.folder / "input.raw")


def check_example(hone, emulator):
    printed = hone.finish(hone.spawn([*emulator, "./main", "input.raw"], stdout=subprocess.PIPE)).stdout
    assert_close(np.array([printed.split()], np.float32), Residual()(IMAGE))


def build_example(hone, compiler, library):
    write_example(hone)
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings", "-Wl,-rpath,$ORIGIN/out"]
    hone.finish(hone.spawn([compiler, *flags, "-Iout", "main.c", f"out/{library}", "-pthread", "-o", "main"]))


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_the_program_from_the_docs(hone, model, target):
    compiler, emulator = TOOLCHAINS[target]
    hone.run("build", model, "-o", "out", "--target", target)
    written = {path.name for path in (hone.folder / "out").iterdir()}
    assert written == {"libnet.a", "libnet.so", "net.h", "net-config.cmake", "net.pc"}
    for library in ("libnet.a", "libnet.so"):
        build_example(hone, compiler, library)
        check_example(hone, emulator)


def test_the_archive_links_with_musl_too(hone, model):
    hone.run("build", model, "-o", "out", "--target", "rpi4")
    write_example(hone)
    hone.finish(hone.spawn([*musl_compiler("aarch64"), "-Iout", "main.c", "out/libnet.a", "-o", "main"]))
    check_example(hone, ["qemu-aarch64"])


def test_a_missing_cpu_feature_gives_null(hone, model):
    hone.run("build", model, "-o", "out", "--target", "rpi4-32")
    compiler, emulator = TOOLCHAINS["rpi4-32"]
    build_example(hone, compiler, "libnet.a")
    errors = hone.finish(
        hone.spawn([*emulator[:-1], "cortex-a7", "./main", "input.raw"], stderr=subprocess.PIPE), 1
    ).stderr
    assert "CPU feature" in errors


TWO_LIBRARIES = r"""
#include "out/first.h"
#include "out/second.h"
#include <pthread.h>
#include <stdio.h>
static float input[FIRST_INPUT0_ELEMENTS + 1], outputs[3][FIRST_OUTPUT0_ELEMENTS];
static void *work(void *argument) {
    long i = (long)argument;
    first *a = first_create(i ? 3 : 0);
    second *b = second_create(2);
    const void *in[] = {input + 1}; /* not aligned for vectors */
    void *out[] = {outputs[i]};
    for (int run = 0; run < 100; run++)
        if (i == 2 ? second_run(b, in, out) : first_run(a, in, out)) return argument;
    first_destroy(a), second_destroy(b);
    return 0;
}
int main(void) {
    pthread_t threads[3];
    fread(input + 1, 1, FIRST_INPUT0_BYTES, stdin);
    for (long i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, (void *)i);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
    return !fwrite(outputs, sizeof outputs, 1, stdout);
}
"""


def test_two_libraries_link_into_one_program_and_contexts_run_at_once(hone):
    networks = {"first": Residual(1), "second": Residual(2)}
    for name, network in networks.items():
        hone.run("build", network.save(hone.folder / f"{name}.onnx"), "-o", "out", "--name", name)
    hone.write("main.c", TWO_LIBRARIES)
    hone.finish(hone.spawn(["gcc", "main.c", "out/libfirst.a", "out/libsecond.a", "-pthread", "-o", "main"]))
    printed = subprocess.run([hone.folder / "main"], input=IMAGE.tobytes(), capture_output=True, check=True).stdout
    for got, name in zip(
        np.frombuffer(printed, np.float32).reshape(3, 1, 7), ["first", "first", "second"], strict=True
    ):
        assert_close(got, networks[name](IMAGE))


def test_tensor_names_stay_text_in_the_header(hone):
    name = 'x"; */ #error\n??/\\ %s é'
    model = save(hone.folder / "names.onnx", [node("Relu", [name], ["y"])], [port(name, [2])], [port("y")])
    hone.run("build", model, "-o", "-out")
    hone.write(
        "main.c",
        '#include "-out/net.h"\n#include <stdio.h>\nint main(void) { return fputs(NET_INPUT0_NAME, stdout) < 0; }',
    )
    hone.finish(hone.spawn(["gcc", "-std=c11", "-Wall", "-Werror", "main.c", "-o", "main"]))
    assert hone.finish(hone.spawn(["./main"], stdout=subprocess.PIPE)).stdout == name
    assert "--name" in hone.run("build", model, "-o", "out", "--name", "a;b", status=2).stderr


def test_a_workload_builds_with_its_operands_as_inputs(hone):
    hone.run("build", "dense:m=5,n=33,k=17,bias=1,act=relu", "-o", "out")
    library = ctypes.CDLL(str(hone.folder / "out/libnet.so"))
    library.net_create.restype = ctypes.c_void_p
    x, w, bias, y = random(5, 17), random(33, 17), random(33), np.zeros((5, 33), np.float32)
    inputs, outputs = (
        (ctypes.c_void_p * 3)(*(array.ctypes.data for array in arrays)) for arrays in ((x, w, bias), (y,))
    )
    assert library.net_run(ctypes.c_void_p(library.net_create(0)), inputs, outputs) == 0
    assert_close(y, np.maximum(x @ w.T + bias, 0))


class TestRecords:
    @pytest.fixture
    def tuned(self, hone, model):
        hone.run("tune", model, "--trials", "4", "--tuner", "random", *QUICK)
        return model

    def reasons(self, hone, model, *flags):
        return {layer.get("reason") for layer in hone.json("build", model, "-o", "out", *flags)}

    def rewrite(self, hone, **fields):
        lines = [json.dumps({**trial, **fields}) + "\n" for trial in hone.trials()]
        return hone.write("other.jsonl", "".join(lines))

    def test_tuned_layers_apply_and_stay_right(self, hone, tuned):
        assert re.fullmatch(r"tuned +3 layers +[\d.]+ [um]s in all\n", hone.run("build", tuned, "-o", "out").stdout)
        listing = hone.run("build", tuned, "-o", "out", "--strict", "--layers").stdout
        assert [line.split()[::2] for line in listing.splitlines()][0][:2] == ["stem", "tuned"]
        assert "#define NET_THREADS 1" in (hone.folder / "out/net.h").read_text()
        assert all(task["tuned"] for task in hone.json("tasks", tuned))
        assert_close(run(hone, tuned, IMAGE, flags=["--threads", "1"])[0], Residual()(IMAGE))
        printed = hone.run("run", tuned, "--threads", "1", "--profile").stdout
        assert "the sum of its 3 tuned layers" in printed and re.search(r"depthwise +[\d.]+ [um]s", printed)

    def test_each_miss_gives_its_reason(self, hone, tuned):
        [reason] = self.reasons(hone, tuned, "--target", "rpi3-32")
        assert reason.startswith("its records are for the target") and reason.endswith("not rpi3-32")
        assert self.reasons(hone, tuned, "--threads", "2") == {"its records are for a thread count of 1, not 2"}
        for fields, words in (
            ({"template_version": 99}, "template version 99"),
            ({"template": "gone"}, "does not take"),
            ({"config": {"tile_oh": 1}}, "does not have"),
            ({"emulated": True}, "emulated"),
            ({"status": "crashed"}, "trials failed"),
        ):
            assert all(words in reason for reason in self.reasons(hone, tuned, "--log", self.rewrite(hone, **fields)))

    def test_strict_fails_on_a_miss_and_writes_nothing(self, hone, model):
        assert "3 of 3 layers are not tuned" in hone.run("build", model, "-o", "out", "--strict", status=1).stderr
        assert not (hone.folder / "out").exists()

    def test_several_fitting_targets_are_listed(self, hone, tuned):
        other = self.rewrite(hone, target="rpi4", threads=4)
        hone.write("both.jsonl", other.read_text() + (hone.folder / "hone.jsonl").read_text())
        assert (
            "--target rpi4 --threads 4" in hone.run("build", tuned, "-o", "out", "--log", "both.jsonl", status=2).stderr
        )
        assert hone.json("build", tuned, "-o", "out", "--log", "both.jsonl", "--threads", "4")[0]["target"] == "rpi4"
