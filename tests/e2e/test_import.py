"""Models as exporters write them, and files that are not models."""

import os
import shlex

import numpy as np
import onnx
import pytest

from harness import SHARED
from models import Residual, assert_close, conv, node, port, random, run, save

IMAGE = random(1, 3, 18, 22)


@pytest.mark.skipif(not SHARED.exists(), reason="the shared models are not here")
@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi3-32"])
@pytest.mark.parametrize("name", ["face-rfb-onnx", "face-yunet-dynamic-onnx"])
def test_trained_models_match_their_framework(hone, name, board):
    folder = SHARED / "models" / name
    outputs = run(hone, folder / "model.onnx", np.load(folder / "input.npy"), flags=["--board", board])
    assert len(outputs) == len(list(folder.glob("output*.npy")))
    for number, got in enumerate(outputs):
        # ONNX Runtime's sigmoid is only good to about 3e-8, which shows in YuNet's scores of 1e-4.
        noise = 3e-8 if (name, number) == ("face-yunet-dynamic-onnx", 5) else 0
        assert_close(got, np.load(folder / f"output{number}.npy"), noise)


def test_layers_fuse_and_equal_ones_are_one_task(hone):
    model = Residual().save(hone.folder / "net.onnx")
    assert [(task["task"], task["layers"]) for task in hone.json("tasks", model, model)] == [
        ("conv2d:c=3,h=18,w=22,o=20,k=3,stride=2,pad=1,bias=1,act=relu", 2),
        ("conv2d:c=20,h=9,w=11,o=20,k=3,pad=1,groups=20,residual=1", 2),
        ("dense:m=1,n=7,k=20", 2),
        ("conv2d:c=3,h=18,w=22,o=20,k=3,stride=2,pad=1,x_planar=1,bias=1,act=relu", 0),  # an alternative
    ]


def test_open_sizes_come_from_the_input_or_the_flag(hone):
    model = Residual().save(hone.folder / "net.onnx", ("batch", 3, "height", "width"))
    batch = random(3, 3, 9, 40)
    assert_close(run(hone, model, batch)[0], Residual()(batch))
    assert "--shape image=1x3x224x224" in hone.run("tasks", model, status=2).stderr
    assert hone.json("tasks", model, "--shape", "image=2x3x8x8")[0]["task"].startswith("conv2d:n=2,c=3,h=8,w=8")


def test_an_open_size_is_fixed_by_its_name(hone):
    model = Residual().save(hone.folder / "net.onnx", ("batch", 3, "side", "side"))
    assert "--shape side=N" in hone.run("tasks", model, status=2).stderr
    assert hone.json("tasks", model, "--shape", "side=12", "--shape", "batch=2")[0]["task"].startswith(
        "conv2d:n=2,c=3,h=12,w=12"
    )
    for shapes, words in {
        ("sid=12",): "their open sizes are: batch, side",
        ("side=1x12",): "takes one number",
        ("side=12", "image=1x3x8x8"): "already given as 8",
    }.items():
        assert words in hone.run("tasks", model, *(f"--shape={shape}" for shape in shapes), status=2).stderr


def test_npy_files_of_any_order_and_float_type(hone):
    model = Residual().save(hone.folder / "net.onnx")
    for variant in (IMAGE.astype(">f4"), np.asfortranarray(IMAGE.astype(">f8"))):
        assert_close(run(hone, model, variant)[0], Residual()(IMAGE))
    np.save(hone.folder / "wrong.npy", IMAGE.transpose(0, 2, 3, 1))
    errors = hone.run("run", model, "--input", "image=wrong.npy", status=2).stderr
    assert "1x18x22x3" in errors and "1x3x18x22" in errors


def test_a_part_of_a_model(hone):
    network = Residual()
    model = network.save(hone.folder / "net.onnx")
    [features] = run(hone, model, IMAGE, flags=["--to", "features"])
    assert_close(features, network.features(IMAGE))
    assert_close(run(hone, model, features, flags=["--from", "features"])[0], network(IMAGE))
    assert len(hone.json("tasks", model, "--from", "features")) == 2
    assert "the tensor that it makes is 'c1'" in hone.run("tasks", model, "--to", "stem", status=2).stderr


@pytest.mark.parametrize("board", ["local", "qemu:rpi3-32"])
def test_bytes_in_indices_out_and_weights_of_other_types(hone, board):
    w = random(5, 3, 3, 3).astype(np.float16)
    nodes = [
        node("Cast", ["pixels"], ["floats"], to=onnx.TensorProto.FLOAT),
        node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        node("Cast", ["scale"], ["narrow"], to=onnx.TensorProto.FLOAT),
        node("Mul", ["planes", "narrow"], ["scaled"]),
        node("Cast", ["w"], ["wide"], to=onnx.TensorProto.FLOAT),
        node("Conv", ["scaled", "wide"], ["scores"]),
        node("ArgMax", ["scores"], ["classes"], axis=1, keepdims=0),
        node("Div", ["classes", "divisor"], ["halved"]),
        node("Cast", ["scores"], ["half"], to=onnx.TensorProto.FLOAT16),
    ]
    inputs = [port("pixels", [2, 9, 8, 3], np.uint8), port("w", w.shape, np.float16), port("divisor", [1], np.int64)]
    outputs = [
        port("halved", dtype=np.int64),
        port("scores"),
        port("half", dtype=np.float16),
        port("pixels", dtype=np.uint8),
    ]
    model = save(hone.folder / "net.onnx", nodes, inputs, outputs, {"w": w, "scale": np.float64(1 / 255)})
    pixels = np.random.default_rng(0).integers(0, 256, (2, 9, 8, 3), np.uint8)
    halved, scores, half, same = run(hone, model, pixels, np.array([2]), flags=["--board", board])
    assert_close(scores, conv(pixels.transpose(0, 3, 1, 2) / 255, w.astype(np.float32)))
    assert (
        (halved == scores.argmax(1) // 2).all() and (half == scores.astype(np.float16)).all() and (same == pixels).all()
    )


class TestExternalData:
    @pytest.fixture
    def model(self, hone):
        return Residual().save(
            hone.folder / "model/net.onnx", save_as_external_data=True, location="net.data", size_threshold=0
        )

    def test_it_is_read_from_beside_the_model(self, hone, model):
        assert_close(run(hone, model, IMAGE)[0], Residual()(IMAGE))
        os.truncate(model.parent / "net.data", 100)
        assert "'net.data' is truncated" in hone.run("tasks", model, status=2).stderr

    @pytest.mark.parametrize("way", ["parent", "absolute", "link"])
    def test_it_is_read_from_nowhere_else(self, hone, model, way):
        outside = (model.parent / "net.data").rename(hone.folder / "outside.data")
        (model.parent / "link.data").symlink_to(outside)
        proto = onnx.load(str(model), load_external_data=False)
        for tensor in proto.graph.initializer:
            tensor.external_data[0].value = {
                "parent": "../outside.data",
                "absolute": str(outside),
                "link": "link.data",
            }[way]
        model.write_bytes(proto.SerializeToString())
        assert "the model's own folder" in hone.run("tasks", model, status=2).stderr


def test_all_that_is_unsupported_is_listed_at_once(hone):
    nodes = [
        node("Resize", ["x", "", "scales"], ["a"], "crop", mode="area"),
        node("Det", ["a"], ["b"], "first"),
        node("Det", ["b"], ["c"], "second"),
        node("Pad", ["c", "pads"], ["e"], "beyond", mode="mirror"),
        node("Relu", ["e"], ["d"], "odd", colour=3),
        node("Relu", ["d"], ["y"], "foreign", domain="com.example"),
    ]
    weights = {"scales": np.ones(4, np.float32), "pads": [0] * 8}
    model = save(hone.folder / "net.onnx", nodes, [port("x", [1, 1, 2, 2])], [port("y")], weights)
    errors = hone.run("build", model, "-o", "out", status=2).stderr
    for words in (
        "'area' is not supported (node 'crop')",
        "'mirror' is not supported (node 'beyond')",
        "Det: the operator is not supported (nodes 'first', 'second')",
        "attribute colour is not supported (node 'odd')",
        "com.example.Relu",
    ):
        assert words in errors


def test_a_detectors_post_processing_comes_with_the_flags_that_cut_it_off(hone):
    nodes = [
        node("Exp", ["x"], ["the boxes"]),
        node("Sigmoid", ["s"], ["scores"]),
        node("NonMaxSuppression", ["the boxes", "scores"], ["kept"], soft=1),
        node("Gather", ["the boxes", "kept"], ["y"]),
    ]
    model = save(hone.folder / "net.onnx", nodes, [port("x", [1, 6, 4]), port("s", [1, 1, 6])], [port("y")])
    flags = shlex.split(hone.run("tasks", model, status=2).stderr.splitlines()[-1])
    assert flags == ["--to", "the boxes", "--to", "scores"]
    assert_close(run(hone, model, random(1, 6, 4), random(1, 1, 6), flags=flags)[0], np.exp(random(1, 6, 4)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"PK\x03\x04" + bytes(26) + b"model/data.pkl", "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF", "PyTorch checkpoint"),
        (b"hello, world", "not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model_is_named(hone, content, words):
    (hone.folder / "net.onnx").write_bytes(content)
    assert words in hone.run("tasks", "net.onnx", status=2).stderr


def test_a_model_cut_anywhere_is_called_truncated(hone):
    whole = Residual().save(hone.folder / "net.onnx").read_bytes()
    for size in (1, 2, 3, 100, len(whole) // 2, len(whole) - 7, len(whole) - 6, len(whole) - 1):
        (hone.folder / "net.onnx").write_bytes(whole[:size])
        assert "truncated" in hone.run("tasks", "net.onnx", status=2).stderr


def test_a_node_may_not_make_an_input(hone):
    model = save(hone.folder / "net.onnx", [node("Neg", ["x"], ["x"])], [port("x")], [port("x")])
    assert "a node makes it too" in hone.run("tasks", model, status=2).stderr


def test_nodes_may_come_in_any_order_but_not_in_a_cycle(hone):
    nodes = [node("Add", ["x", "b"], ["y"]), node("Neg", ["x"], ["b"])]
    assert not run(hone, save(hone.folder / "net.onnx", nodes, [port("x", [3])], [port("y")]), random(3))[0].any()
    nodes[1] = node("Neg", ["y"], ["b"])
    assert (
        "cycle"
        in hone.run("tasks", save(hone.folder / "net.onnx", nodes, [port("x", [3])], [port("y")]), status=2).stderr
    )
