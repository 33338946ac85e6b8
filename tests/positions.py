"""The ways in which a program comes to hold a built library."""

from harness import ROOT

PROGRAMS = ROOT / "tests/programs"
PRODUCT = "dense:m=64,n=64,k=64"
# For each target, a compiler and the emulator that runs its programs.
TOOLCHAINS = {
    "native": ("gcc", []),
    "rpi4": ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a72"]),
    "rpi4-32": ("arm-linux-gnueabihf-gcc", ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "-cpu", "max"]),
}


def try_every_position(hone, target, compiler, launcher, program_parts=()):
    """`launcher` runs a program, and `program_parts` are what the compiler needs for a program but not a library."""

    def compile_(*words):
        search = [f"-Wl,-rpath,{hone.folder}:{hone.folder}/out", "-Wl,-rpath-link,out"]
        hone.finish(hone.spawn([*compiler, "-fPIC", *search, *words]))

    hone.run("build", PRODUCT, "-o", "out", "--target", target, "--threads", "3")
    hone.write("main.c", "int call_net(void);\nint main(void) { return call_net(); }\n")
    compile_("-c", "main.c", PROGRAMS / "caller.c", PROGRAMS / "opener.c")
    compile_("-shared", "caller.o", "-Lout", "-lnet", "-o", "libown.so")
    compile_("-shared", "caller.o", "out/libnet.a", "-pthread", "-o", "libwhole.so")

    linked = [["caller.o", "out/libnet.a", "-pthread"], ["caller.o", "-Lout", "-lnet"], ["-L.", "-lown"]]
    opened = [["out/libnet.so", "./libown.so"], ["./libown.so"], ["./libwhole.so"]]
    for threads in ([], ["-Wl,--no-as-needed", "-pthread"]):
        for words in linked:
            compile_(*program_parts, "main.o", *words, *threads, "-o", "main")
            hone.finish(hone.spawn([*launcher, "./main"]))
        compile_(*program_parts, "opener.o", "-ldl", *threads, "-o", "main")
        for libraries in opened:
            hone.finish(hone.spawn([*launcher, "./main", *libraries]))
