"""--max-memory, and the sizes that a library declares."""

import json
import re
import subprocess

import numpy as np
import pytest

from harness import KERNELS, QUICK, ROOT, products
from models import assert_close, conv, node, port, random, run, save

MACHINE = ("--target", "x86-64-v3", "--threads", "1")
CHANNELS = 96
LAYER_BYTES = CHANNELS * CHANNELS * 9 * 4
SHAPE = (1, CHANNELS, 24, 24)


def weights_of(layers):
    return [random(CHANNELS, CHANNELS, 3, 3, seed=i) / 30 for i in range(layers)]


def stack(hone, weights):
    """Layers of one task."""
    nodes = [node("Conv", [f"t{i}", f"w{i}"], [f"t{i + 1}"], pads=[1] * 4) for i in range(len(weights))]
    named = {f"w{i}": w for i, w in enumerate(weights)}
    return save(hone.folder / "stack.onnx", nodes, [port("t0", SHAPE)], [port(f"t{len(weights)}")], named)


def build(hone, what, *flags):
    """The layers, and the bytes of weights and of workspace."""
    layers = products(hone.json("build", what, "-o", "out", *flags))
    header = (hone.folder / "out/net.h").read_text()
    return layers, *(int(re.search(rf"NET_{name}_BYTES (\d+)", header)[1]) for name in ("WEIGHT", "WORKSPACE"))


def least_for(hone, what, *flags):
    refusal = hone.run("build", what, "-o", "refused", "--max-memory", "1K", *flags, status=1).stderr
    assert not (hone.folder / "refused/net.h").exists()
    return int(re.search(r"--max-memory (\d+)K", refusal)[1]) * 1024


def mixed_model(hone, seed):
    """Pairs, weights that layers share, and weights that are packed at run time."""
    rng = np.random.default_rng(seed)
    c, size = int(rng.choice([24, 40, 64])), int(rng.integers(20, 44))
    weights = {"a": random(c, 3, 3, 3), "b": random(c, c, 3, 3), "d": random(c, 1, 3, 3), "e": random(c, c, 1, 1)}
    nodes = [
        node("Conv", ["x", "a"], ["t0"], pads=[1] * 4),
        node("MaxPool", ["t0"], ["t1"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["t1", "b"], ["t2"], pads=[1] * 4),
        node("Conv", ["t2", "e"], ["t3"]),
        node("Conv", ["t3", "d"], ["t4"], pads=[1] * 4, group=c, strides=[2, 2]),
        node("Conv", ["t4", "b"], ["t5"], pads=[1] * 4),
        node("Conv", ["t5", "given"], ["y"], pads=[1] * 4),
    ]
    inputs = [port("x", (1, 3, 2 * size, 2 * size)), port("given", (2 * c, c, 3, 3))]
    return save(hone.folder / "mixed.onnx", nodes, inputs, [port("y")], weights)


@pytest.mark.parametrize(("seed", "target", "threads"), [(0, "x86-64-v3", 1), (1, "rpi3", 4), (2, "x86-64-v4", 2)])
def test_every_limit_from_the_least_on_is_kept(hone, seed, target, threads):
    model, machine = mixed_model(hone, seed), ("--target", target, "--threads", threads)
    fastest, *sizes = build(hone, model, *machine)
    least = least_for(hone, model, *machine)
    assert least < sum(sizes)
    hone.run("build", model, "-o", "out", "--max-memory", least - 1024, *machine, status=1)
    for limit in (least, (least + sum(sizes)) // 2):
        assert sum(build(hone, model, "--max-memory", limit, *machine)[1:]) <= limit
    assert build(hone, model, "--max-memory", sum(sizes), *machine) == (fastest, *sizes)


def test_layers_of_one_task_choose_apart_and_compute_the_same(hone):
    weights, x = weights_of(4), random(*SHAPE)
    model = stack(hone, weights)
    flags = (*MACHINE, "--max-memory", least_for(hone, model, *MACHINE) + 6 * LAYER_BYTES // 5)
    layers, stored, _ = build(hone, model, *flags)
    assert stored > 4.5 * LAYER_BYTES and len({layer["template"] for layer in layers}) == 2
    [got] = run(hone, model, x, flags=flags)
    for w in weights:
        x = conv(x, w, pad=1)
    assert_close(got, x)


def test_weights_that_layers_share_are_paid_for_once(hone):
    model = stack(hone, weights_of(1) * 4)
    limit = least_for(hone, model, *MACHINE) + 2 * LAYER_BYTES
    layers, stored, _ = build(hone, model, "--max-memory", limit, *MACHINE)
    assert {layer["template"] for layer in layers} == {"conv2d.winograd"} and stored <= 3 * LAYER_BYTES


def test_a_workload_fits_by_the_weights_that_it_packs(hone):
    workload = "conv2d:c=96,h=24,w=24,o=96,k=3,pad=1"
    least = least_for(hone, workload, *MACHINE)
    assert LAYER_BYTES < sum(build(hone, workload, "--max-memory", least, *MACHINE)[1:]) <= least < 1.2 * LAYER_BYTES


def test_a_context_allocates_what_the_header_says(hone):
    *_, workspace = build(hone, stack(hone, weights_of(2)), "--threads", "2")
    hone.write(
        "main.c",
        '#include "net.h"\n#include <stdio.h>\n#include <stdlib.h>\n'
        "int __real_posix_memalign(void **, size_t, size_t);\n"
        "int __wrap_posix_memalign(void **p, size_t a, size_t n)\n"
        '{ printf("%zu\\n", n); return __real_posix_memalign(p, a, n); }\n'
        "int main(void) { return !net_create(NET_THREADS); }\n",
    )
    command = ["clang-19", "-Iout", "main.c", "out/libnet.a", "-pthread", "-Wl,--wrap=posix_memalign", "-o", "main"]
    subprocess.run(command, cwd=hone.folder, check=True)
    assert 0 <= workspace - int(subprocess.check_output(hone.folder / "main")) <= 16 * 1024


def test_the_summary_names_the_flag_only_where_a_library_has_grown(hone):
    model = stack(hone, weights_of(4))
    assert "times the model's 1.3 MiB; --max-memory" in hone.run("build", model, "-o", "out", *MACHINE).stderr
    assert "--max-memory" not in hone.run("build", model, "-o", "out", "--precision", "exact", *MACHINE).stderr


def test_bad_limits_are_refused(hone):
    model = stack(hone, weights_of(1))
    for size in ("0", "-5M", "1.5G", "lots", "99999999999999G"):
        assert "such as 800K" in hone.run("build", model, "-o", "out", f"--max-memory={size}", status=2).stderr
    kernel = next(KERNELS.glob("*.c"))
    assert "C kernel" in hone.run("build", kernel, "-o", "out", "--max-memory", "1M", status=2).stderr
    for command in ("tune", "run"):
        assert "the least that would" in hone.run(command, model, "--max-memory", "100K", status=1).stderr
    assert not hone.trials()


def test_a_log_with_no_small_record_is_a_miss_until_the_small_templates_are_tried(hone):
    model = stack(hone, weights_of(2))
    flags = ("--threads", "1", "--max-memory", least_for(hone, model, "--threads", "1") + LAYER_BYTES // 4)
    hone.run("tune", model, "--trials", "1", *QUICK)
    hone.run("build", model, "-o", "out", "--strict")
    assert "too much memory" in hone.run("build", model, "-o", "out", "--strict", *flags, status=1).stderr
    assert {layer["state"] for layer in build(hone, model, *flags)[0]} == {"default"}

    hone.run("tune", model, "--trials", "3", *QUICK)
    good = {trial["template"] for trial in products(hone.trials()) if trial["status"] == "ok"}
    assert good == {"conv2d.winograd", "conv2d.rows", "conv2d.padded"}
    assert {layer["state"] for layer in build(hone, model, "--strict", *flags)[0]} == {"tuned"}


def test_tuning_within_a_limit_searches_and_confirms_what_fits(hone):
    model = stack(hone, weights_of(2))
    limit = least_for(hone, model, "--threads", "1") + LAYER_BYTES // 4
    hone.run("tune", model, "--trials", "12", "--max-memory", limit, *QUICK)
    templates = [trial["template"] for trial in products(hone.trials()) if "x_planar" not in trial["task"]]
    assert len(templates) == 12 and templates.count("conv2d.winograd") == 1
    layers, *sizes = build(hone, model, "--strict", "--max-memory", limit)
    assert sum(sizes) <= limit and "conv2d.winograd" not in {layer["template"] for layer in layers}
    assert [line["parts"][0][1] for line in hone.lines() if line.get("kind") == "network"]


def test_the_memory_goes_to_the_layer_where_it_saves_most_by_the_log(hone):
    nodes = [node("Conv", ["x", "a"], ["t"], pads=[1] * 4), node("Conv", ["t", "b"], ["u"], pads=[1] * 4)]
    nodes.append(node("Relu", ["u"], ["y"]))
    weights = dict(zip("ab", weights_of(2), strict=True))
    model = save(hone.folder / "two.onnx", nodes, [port("x", SHAPE)], [port("y")], weights)
    hone.run("tune", model, "--trials", "3", *QUICK)
    trials = [trial for trial in hone.trials() if "x_planar" not in trial["task"]]
    for favoured in (0, 1):
        lines = []
        for trial in trials:
            seconds = 1 if trial["template"] == "conv2d.winograd" else 5 if ("relu" in trial["task"]) == favoured else 2
            lines.append(json.dumps(trial | {"status": "ok", "seconds": [seconds], "default_seconds": 1}) + "\n")
        hone.write("hone.jsonl", "".join(lines))
        limit = sum(build(hone, model)[1:]) - LAYER_BYTES
        layers, *_ = build(hone, model, "--strict", "--max-memory", limit)
        assert [layer["template"] == "conv2d.winograd" for layer in layers] == [not favoured, bool(favoured)]


def test_a_default_stores_larger_weights_only_for_a_gain_that_is_worth_them(hone):
    weights = {"w": random(256, 256, 3, 3)}
    layer = node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    model = save(hone.folder / "net.onnx", [layer], [port("x", [1, 256, 14, 14])], [port("y")], weights)
    profile = (ROOT / "boards/x86-64-v3.profile").read_text()

    def growth(price):
        (hone.folder / "priced.profile").write_text(profile + (f"added_byte_cycles = {price}\n" if price else ""))
        hone.run("build", model, "-o", "out", "--target", "./priced.profile", "--threads", 1)
        stored = re.search(r"NET_WEIGHT_BYTES (\d+)", (hone.folder / "out/net.h").read_text())
        return int(stored[1]) / weights["w"].nbytes

    assert growth("0") > growth(None) > 1.5 > growth("1000")
