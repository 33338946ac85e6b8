"""hone replaces and removes what it wrote, and nothing else. tests/system has the same for cards and services."""

import hashlib
import os
import shutil
import stat
import subprocess

import numpy as np
import pytest

from harness import AGENT, QUICK, ROOT, SMALL, contents
from models import node, port, random, save
from rack import other_release

THEIRS = "the only copy\n"
IMAGE = ("image", "--tracker", "laptop.local:9190", "--target")
RELEASED = ROOT / "tests/released"


@pytest.fixture
def model(hone):
    np.save(hone.folder / "x.npy", random(1, 8))
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    return save(hone.folder / "net.onnx", nodes, [port("x", [1, 8])], [port("y")], {"w": random(8, 8)})


@pytest.fixture
def parts(hone):
    """Small stand-ins for what an image takes from Debian."""
    digest = hashlib.sha256(b"\0" + (ROOT / "boards/image/fetch.sh").read_bytes()).hexdigest()[:6]
    names = "bootcode.bin boot/kernel8.img root/bin/busybox rpi3/bootcode.bin rpi3/start.elf rpi4/start4.elf rpi5/b.dtb"
    for kernel in ("stable", "backports"):
        for name in names.split():
            hone.write(f"home/downloads/image-{kernel}-{digest}/{name}", "Debian's")


@pytest.mark.parametrize("command", [("report", "hone.jsonl"), (*IMAGE, "rpi4")])
def test_an_output_file_replaces_only_its_own_kind(hone, parts, command):
    shutil.copy(RELEASED / "0.1.0/hone.jsonl", hone.folder)
    shutil.copy(RELEASED / "net.onnx", hone.folder)
    hone.write("index.html", "<!doctype html>\n<title>Mine</title>")
    (hone.folder / "other.img").write_bytes(bytes(2**20) + b"\xeb\x3c\x90mkfs.fat" + bytes(500))
    (hone.folder / "link").symlink_to(hone.write("empty", ""))
    (hone.folder / "dangling").symlink_to("nowhere")
    os.mkfifo(hone.folder / "pipe")
    before = contents(hone.folder)
    causes = {"link": "is a link", "dangling": "is a link", "pipe": "is a pipe", "home": "is a folder"}
    for name in ("hone.jsonl", "net.onnx", "index.html", "other.img", *causes):
        assert causes.get(name, f"would overwrite {name}") in hone.run(*command, "-o", name, status=2).stderr
    assert contents(hone.folder) == before

    for _ in range(2):
        hone.run(*command, "-o", "empty")
        assert (hone.folder / "empty").stat().st_size


@pytest.mark.parametrize("name", ["net.h", "libnet.a", "libnet.so", "net.pc", "net-config.cmake"])
def test_a_build_keeps_the_users_own_files(hone, name):
    shutil.copytree(RELEASED / "0.1.0-e614996/library", hone.folder / "out")
    hone.write(f"out/{name}", THEIRS)
    before = contents(hone.folder / "out")
    assert f"would overwrite out/{name}" in hone.run("build", SMALL, "-o", "out", status=2).stderr
    assert contents(hone.folder / "out") == before


def test_a_build_replaces_any_library_of_hones(hone):
    shutil.copytree(RELEASED / "0.1.0-e614996/library", hone.folder / "out")
    for what in (SMALL, RELEASED / "blend.c", SMALL, SMALL):
        hone.run("build", what, "-o", "out")
        assert (b"net_kernel" in (hone.folder / "out/libnet.so").read_bytes()) == (what != SMALL)
        (hone.folder / "out/net.h").unlink()

    hone.write("theirs/libnet.a", "!<arch>\nnet_kernel")
    assert "would overwrite" in hone.run("build", RELEASED / "blend.c", "-o", "theirs", status=2).stderr


def test_a_run_keeps_arrays_that_it_did_not_write(hone, model):
    run, output = ("run", model, "--input", "x.npy", *QUICK), hone.folder / "output0.npy"
    for _ in range(2):
        hone.run(*run)
    np.save(output, np.load(output) + 1)
    theirs = output.read_bytes()
    assert "would overwrite ./output0.npy" in hone.run(*run, status=2).stderr
    for word in ("output0.npy", "y=output0.npy"):
        assert "keeping ./output0.npy" in hone.run(*run, "--expect", word, status=1).stderr
    assert output.read_bytes() == theirs


def test_a_log_is_never_another_file(hone, model):
    before = model.read_bytes()
    assert "is not a hone log" in hone.run("tune", model, "--log", model, status=2).stderr
    assert model.read_bytes() == before
    hone.run("tune", SMALL, "--trials", "1", "--log", "/dev/null", *QUICK)

    leader, follower = os.openpty()
    errors = hone.run("tune", SMALL, "--trials", "1", "--log", os.ttyname(follower), status=2).stderr
    os.close(leader)
    os.close(follower)
    assert "is a device" in errors


@pytest.mark.parametrize("name", ["config.txt", "initrd.img", "kernel8.img", "start.elf", "overlays/own.dtbo"])
def test_another_systems_boot_files_are_kept(hone, name):
    hone.write(f"tftp/{name}", THEIRS)
    errors = hone.run(*IMAGE, "rpi4", "--netboot", "tftp", status=2).stderr
    assert f"such as {name.split('/')[0]}" in errors and contents(hone.folder / "tftp") == {name: THEIRS.encode()}


def test_a_tree_is_written_again_beside_other_files(hone, parts):
    theirs = {name: THEIRS.encode() for name in ("bootcode.bin", "pxelinux.0", "0a1b2c3d/config.txt")}
    for name in theirs:
        hone.write(f"tftp/{name}", THEIRS)
    systems = set()
    for target in ("rpi4", "rpi3", "rpi4"):
        hone.run(*IMAGE, target, "--netboot", "tftp")
        systems.add((hone.folder / "tftp/initrd.img").read_bytes())
    assert len(systems) == 3 and theirs.items() <= contents(hone.folder / "tftp").items()

    hone.write("tftp/config.txt", THEIRS)
    assert "would overwrite tftp/config.txt" in hone.run(*IMAGE, "rpi4", "--netboot", "tftp", status=2).stderr


@pytest.mark.parametrize("usual", ["rpi3", "rpi4", "rpi5"])
def test_a_pi_3_in_a_mixed_rack_finds_its_first_stage_at_the_root(hone, parts, usual):
    own_folder = (*IMAGE, "rpi3", "--netboot", "tftp/0a1b2c3d/")
    assert "bootcode.bin at the server's root" in hone.run(*own_folder).stderr
    hone.run(*IMAGE, usual, "--netboot", "tftp")
    assert (hone.folder / "tftp/bootcode.bin").stat().st_mode & stat.S_IROTH
    assert "bootcode.bin" not in hone.run(*own_folder).stderr


def test_enrolling_keeps_revocations_that_are_not_this_fleets(hone):
    hone.run("enroll", "lost", "-o", "lost")
    hone.run("revoke", "lost")
    hone.write("notes/revocations", THEIRS)
    shutil.copy(RELEASED / "0.1.0/home/keys/revocations", hone.write("other/revocations", ""))
    for folder in ("notes", "other"):
        before = contents(hone.folder / folder)
        assert "will not overwrite" in hone.run("enroll", "pi", "-o", folder, status=2).stderr
        assert contents(hone.folder / folder) == before
    for role in ("board", "tracker"):
        hone.run("enroll", role, "--role", role, "-o", "ours")
    assert "lost" in (hone.folder / "ours/revocations").read_text()


@pytest.mark.parametrize("name", ["upgrade.new", "upgrade.bin", "upgrade.txt"])
def test_an_upgrade_keeps_the_owners_files_beside_the_config(hone, name):
    theirs = hone.write(f"pi/{name}", THEIRS)
    agent = hone.agent()
    upgrade = other_release(hone, "1", AGENT.parent.name).run("upgrade", "--board", agent.address, status=None)
    assert upgrade.returncode == 3 and f"{name}, which is not" in upgrade.stderr
    assert theirs.read_text() == THEIRS


def test_an_agent_keeps_the_owners_files_beside_its_config(hone):
    governor = hone.write("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "ondemand\n")
    files = [hone.write(f"pi/{name}", THEIRS) for name in ("governors.txt", "revocations")]
    agent = hone.agent(settings=f"sysfs = {hone.folder}/sys\n")
    hone.run("revoke", "stranger", "--force", "--board", agent.address)
    hone.run("tune", SMALL, "--trials", "1", "--board", agent.address, *QUICK)
    assert [file.read_text() for file in files] == [THEIRS] * 2 and governor.read_text() == "ondemand\n"


def test_only_drafts_are_cleared_away(hone):
    kept = [hone.write(f"out/.hone-unfinished-{name}", THEIRS) for name in ("notes", "notes.d/page")]
    draft = hone.write("out/.hone-unfinished-0123456789abcdef", "")
    hone.run("report", hone.write("empty.jsonl", ""), "-o", "out/report.html")
    assert all(file.exists() for file in kept) and not draft.exists()


def card_says(hone, question):
    """What the image's system makes of sd.img."""
    image = (hone.folder / "sd.img").read_bytes()
    (hone.folder / "boot").write_bytes(image[1 << 20 : 2 << 20])
    (hone.folder / "state").write_bytes(image[60 << 20 :])
    script = f". {ROOT}/boards/image/card.sh; is_own_{question} sd.img {question}"
    return subprocess.run(["sh", "-c", script], cwd=hone.folder).returncode == 0


@pytest.mark.parametrize(
    ("offset", "written", "is_own_boot", "is_own_state"),
    [
        pytest.param(0, b"", True, True, id="as written"),
        pytest.param((1 << 20) + 43, b"SHELF-1    ", True, True, id="relabelled"),
        pytest.param(60 << 20, bytes(4096), True, True, id="state wiped by a power cut"),
        pytest.param((60 << 20) + 43, b"PHOTOS     ", True, False, id="state formatted as FAT"),
        pytest.param(60 << 20, bytes(1080) + b"\x53\xef", True, False, id="state formatted as ext4"),
        pytest.param(466, b"\x83", True, False, id="state given another type"),
        pytest.param(476, b"\x10", True, False, id="state made larger"),
        pytest.param((1 << 20) + 3, b"mkfs.fat", False, True, id="boot formatted"),
        pytest.param(455, b"\x20", False, True, id="boot moved"),
    ],
)
def test_a_board_knows_hones_card(hone, parts, offset, written, is_own_boot, is_own_state):
    hone.run(*IMAGE, "rpi4", "-o", "sd.img")
    with open(hone.folder / "sd.img", "r+b") as card:
        card.seek(offset)
        card.write(written)
    assert (card_says(hone, "boot"), card_says(hone, "state")) == (is_own_boot, is_own_state)


def test_a_library_with_large_weights_can_be_built_again(hone):
    nodes, weights = [node("MatMul", ["x", "w"], ["y"])], {"w": random(800, 800)}
    model = save(hone.folder / "net.onnx", nodes, [port("x", [1, 800])], [port("y")], weights)
    for _ in range(2):
        hone.run("build", model, "-o", "out")
    assert (hone.folder / "out/libnet.so").stat().st_size > 2 * 2**20


def test_a_single_number_is_replaced_only_if_hone_saved_it(hone):
    nodes = [node("ReduceMax", ["x"], ["y"], keepdims=0)]
    model, x = save(hone.folder / "net.onnx", nodes, [port("x", [8])], [port("y")]), random(8)
    np.save(hone.folder / "x.npy", x)
    run, output = ("run", model, "--input", "x.npy", *QUICK), hone.folder / "output0.npy"
    hone.run(*run)
    hone.run(*run)
    assert np.load(output).shape == () and np.load(output) == x.max()
    hone.run(*run, "--expect", "output0.npy")

    np.save(output, np.float32(7))
    assert "would overwrite ./output0.npy" in hone.run(*run, status=2).stderr
    assert np.load(output) == 7
