import ctypes
import shutil

import numpy as np
import pytest

from harness import KERNELS, ROOT, SHARED
from verdicts import check_misbehaviour, check_shared_faulty

OUTPUT = "#pragma hone arg out i32[1] y\n"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the shared kernels are not here")


def statuses(hone):
    return [trial["status"] for trial in hone.trials()]


def pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def test_each_failure_names_its_cause_and_replays(hone):
    errors = check_misbehaviour(hone).stderr
    assert "9 crashed" in errors and "2 wrong_result" in errors and "1 run_timeout" in errors
    trials = {trial["config"]["FAULT"]: trial["id"] for trial in hone.trials("misbehave.jsonl")}
    assert hone.run("replay", "misbehave.jsonl", "--trial", trials[4], status=1).stdout.count("past the end of") == 2
    assert "now       ok" in hone.run("replay", "misbehave.jsonl", "--trial", trials[0][:8]).stdout
    assert "hone_entry:" in hone.run("replay", "misbehave.jsonl", "--trial", trials[0], "--emit", "asm").stdout


@needs_shared
def test_the_shared_faulty_kernel(hone):
    check_shared_faulty(hone)


@needs_shared
def test_the_shared_blur_tunes_and_builds(hone):
    hone.run("tune", SHARED / "kernels/blur.c")
    assert len(statuses(hone)) == 24 and set(statuses(hone)) <= {"ok", "too_slow"}
    hone.run("build", SHARED / "kernels/blur.c", "-o", "out", "--name", "blur", "--strict")
    image, blurred = np.random.default_rng(0).random((514, 514), np.float32), np.zeros((512, 512), np.float32)
    ctypes.CDLL(str(hone.folder / "out/libblur.so")).blur_kernel(
        pointer(image), pointer(blurred), 512, ctypes.c_float(0.5)
    )
    assert np.allclose(blurred, np.lib.stride_tricks.sliding_window_view(image, (3, 3)).sum((2, 3)) / 2)


@pytest.mark.parametrize("board", ["local", "qemu:rpi4", "qemu:rpi3-32"])
def test_mixed_arguments_and_library_functions(hone, board):
    hone.run("tune", KERNELS / "mixed.c", "--board", board)
    assert len(statuses(hone)) == 4 and set(statuses(hone)) <= {"ok", "too_slow"}
    hone.run("build", KERNELS / "mixed.c", "-o", "out")
    assert "void net_kernel(" in (hone.folder / "out/net.h").read_text()


def test_the_kernel_from_the_docs(hone):
    hone.write("axpy.c", (ROOT / "docs/kernels.md").read_text().split("```c\n")[1].split("```")[0])
    hone.run("tune", "axpy.c")
    assert len(statuses(hone)) == 8 and set(statuses(hone)) <= {"ok", "too_slow"}


def test_two_kernel_libraries_link_into_one_program_without_libm(hone):
    hone.write(
        "k.c",
        "#include <math.h>\n#pragma hone arg inout f32[1] y\nint helper;\nvoid kernel(float *y) { *y = expf(*y) * K; }",
    )
    for name, factor in (("a", 2), ("b", 3)):
        hone.run("build", "k.c", f"-DK={factor}", "--name", name, "-o", "out")
    hone.write(
        "main.c",
        '#include "out/a.h"\n#include "out/b.h"\n'
        "int main(void) { float x = 0, y = 0; a_kernel(&x); b_kernel(&y); return (int)(10 * x + y); }",
    )
    hone.finish(hone.spawn(["gcc", "main.c", "out/liba.a", "out/libb.a", "-o", "main"]))
    assert hone.spawn(["./main"]).wait() == 23


def test_a_files_data_reaches_the_kernel(hone):
    np.save(hone.folder / "real data.npy", np.array([[5, 6], [7, 8]], ">i8"))
    hone.write(
        "k.c",
        '#pragma hone arg in u8[2][2] x file "real data.npy"\n'
        + OUTPUT
        + "void kernel(const char *x, int *y) { *y = x[2]; }\nstatic void reference(const char *x, int *y) { *y = 7; }",
    )
    hone.run("tune", "k.c")
    assert statuses(hone) == ["ok"]


def test_the_task_changes_with_the_file_its_headers_and_its_flags_alone(hone):
    source = '#include "a.h"\n' + OUTPUT + "void kernel(int *y) { *y = B; }\n"
    hone.write("src/k.c", source)
    hone.write("src/a.h", "#include <b.h>\n")
    hone.write("my include/b.h", "#define B 1\n")

    def task(*flags, path="src/k.c"):
        return hone.json("tasks", path, "-I", "my include", *flags)[0]["task"]

    first = task()
    assert hone.json("tune", first)[0]["task"] == first
    shutil.copytree(hone.folder / "src", hone.folder / "moved")
    hone.run("build", "moved/k.c", "-Imy include", "-o", "out", "--strict")

    seen = [first, task("-DX=1"), task("-D", "X=2")]
    hone.write("my include/b.h", "#define B 2\n")
    seen.append(task())
    hone.write("src/k.c", source + "int unused;")
    seen.append(task())
    assert len({name.split(",")[0] for name in seen}) == len(seen)
    assert "have changed" in hone.run("replay", "hone.jsonl", "--trial", hone.trials()[0]["id"], status=2).stderr


def test_a_mistaken_pragma_gives_file_and_line(hone):
    hone.write("k.c", OUTPUT + "\n#pragma hone knob A\n")
    assert "k.c:3: the knob A has no values" in hone.run("tune", "k.c", status=2).stderr


def test_a_pragma_in_a_header_is_not_ignored(hone):
    hone.write("k.c", OUTPUT + '#include "knobs.h"\n')
    hone.write("knobs.h", "\n#pragma hone knob A 1 2\n")
    assert "knobs.h:2: a hone pragma in a header" in hone.run("tune", "k.c", status=2).stderr


def test_arguments_that_are_not_the_kernels_give_file_and_line(hone):
    hone.write("k.c", "\n" + OUTPUT + "void kernel(int *y, int forgotten) { *y = forgotten; }")
    errors = hone.run("tune", "k.c", status=1).stderr
    assert "k.c:2:" in errors and "too few arguments" in errors


def test_a_space_with_no_valid_config_ends_at_once(hone):
    hone.write("k.c", "#pragma hone knob A 1 2\n#pragma hone require A > 2\n" + OUTPUT)
    assert "no valid config" in hone.run("tune", "k.c", status=1).stderr


def test_a_streak_of_one_failure_ends_the_run(hone):
    values = " ".join(str(value) for value in range(1, 200))
    hone.write(
        "k.c",
        f"#pragma hone knob A {values}\n{OUTPUT}"
        "void kernel(int *y) { *y = A; }\nvoid reference(int *y) { *y = 0; }",
    )
    assert "in a row ended in wrong_result" in hone.run("tune", "k.c", status=1).stderr
    assert len(statuses(hone)) < 40


@pytest.mark.parametrize(
    ("code", "words", "logged"),
    [
        ("void kernel(int *y) { y[-9999] = 1; }", "the default config ended in crashed", ["crashed"]),
        ("void kernel(int *y) { *y = 1 }", "expected ';'", ["compile_error"]),
        (
            "void kernel(int *y) { *y = 1; }\nvoid reference(int *y) { __builtin_trap(); }",
            "'reference' ended in crashed",
            [],
        ),
    ],
)
def test_without_right_answers_nothing_is_tuned(hone, code, words, logged):
    hone.write("k.c", "#pragma hone knob A 1 2 3\n" + OUTPUT + code)
    assert words in hone.run("tune", "k.c", status=1).stderr
    assert statuses(hone) == logged


def test_a_timeout_keeps_its_limit_and_is_retried_when_that_is_raised(hone):
    hone.write(
        "k.c",
        "#pragma hone knob A 0 1 2\n" + OUTPUT + "void kernel(volatile int *y) { do *y = A / 2; while (A == 1); }",
    )
    for limit, timeouts in (("300ms", [0.3]), ("300ms", [0.3]), ("400ms", [0.3, 0.4])):
        hone.run("tune", "k.c", "--run-timeout", limit)
        assert [trial["limit"] for trial in hone.trials() if trial["status"] == "run_timeout"] == timeouts
    assert statuses(hone).count("wrong_result") == 1
    hone.run("tune", "k.c", "--run-timeout", "400ms", "--retry-failed")
    assert statuses(hone).count("wrong_result") == 2 and statuses(hone).count("ok") == 1


def test_the_compilers_limit_is_named_and_can_be_raised(hone):
    hone.run("tune", "dense:m=64,n=64,k=64", "--trials", "2", "--compile-timeout", "0.1ms", status=1)
    assert all(trial["limit"] == 1e-4 and "--compile-timeout" in trial["message"] for trial in hone.trials())
    hone.run("tune", "dense:m=64,n=64,k=64", "--trials", "2")
    assert statuses(hone)[:3] == ["compile_timeout", "compile_timeout", "ok"] and len(statuses(hone)) == 4
