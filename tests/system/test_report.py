"""The HTML report, in headless Chromium. Screenshots are left in build/screenshots."""

import html
import json
import math
import random
import re
import shlex
import subprocess

import pytest

from harness import KERNELS, QUICK, ROOT

HOSTILE = "</code></svg><script>document.title='owned'</script><img src=x onerror=alert(1)>\"'&amp;"
CAUSES = ["crashed", "run_timeout", "wrong_result"]
# The page allows no script, so it is measured from a frame around it.
FRAME = """<iframe src="{page}" style="width:{width}px;height:900px;border:0" onload="
    const page = this.contentDocument;
    document.body.textContent = JSON.stringify({{
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        cards: page.querySelectorAll('.task').length,
        curves: page.querySelectorAll('.task svg').length,
        intruders: page.querySelectorAll('script, img, link, iframe, [src]').length,
        commands: [...page.querySelectorAll('.command')].map(command => command.textContent),
        text: page.body.textContent}})"></iframe>"""


def chromium(hone, *words):
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--user-data-dir=browser"]
    flags += ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    return hone.finish(
        hone.spawn(["chromium", *flags, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    ).stdout


def look(hone, name, width):
    screenshots = ROOT / "build/screenshots"
    screenshots.mkdir(exist_ok=True)
    page = hone.folder / "report.html"
    chromium(hone, f"--screenshot={screenshots}/{name}.png", f"--window-size={width},2400", page.as_uri())
    frame = hone.write("frame.html", FRAME.format(page=page.name, width=width))
    dump = chromium(hone, "--dump-dom", "--virtual-time-budget=5000", frame.as_uri())
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dump, re.S)[1]))


def write_large_log(path):
    dice = random.Random(1)
    with open(path, "w") as log:
        for number in range(100_000):
            task, board = number % 100, dice.randrange(12)
            failed = dice.random() < 0.02 and number >= 100
            # Only the first task's default is never beaten, which leaves it no curve to draw.
            slowness = 1 + dice.random() ** 0.3 if number >= 100 else 2 if task else 1
            record = {
                "v": 1,
                "id": f"{number:012x}",
                "task": HOSTILE if task == 7 else f"conv2d:c={8 + task},h=56,w=56,o=64,k=3,pad=1,bias=1,act=relu",
                "target": "rpi4",
                "threads": 4,
                "template": "conv2d.rows",
                "config": {f"knob_{knob}": dice.randrange(64) for knob in range(11)} | {HOSTILE: HOSTILE},
                "board": HOSTILE if board == 11 else f"pi-{board}",
                "status": dice.choice(CAUSES) if failed else "ok",
                "message": HOSTILE if failed else "",
                "seconds": [] if failed else [(1 + task) * 1e-4 * slowness],
                "default": number < 100,
                "celsius": 45 + 2 * board + 8 * math.sin(number / 9000 + board),
                "time": 1.8e9 + number // 20,
            }
            log.write(json.dumps(record) + "\n")


@pytest.mark.parametrize("width", [1280, 500])
def test_a_hundred_tasks_stay_readable_and_names_stay_text(hone, width):
    write_large_log(hone.folder / "large.jsonl")
    hone.run("report", "large.jsonl", "-o", "report.html")
    assert (hone.folder / "report.html").stat().st_size < 1 << 20
    page = look(hone, f"large-{width}", width)
    assert (page["overflow"], page["cards"], page["curves"], page["intruders"]) == (0, 100, 99, 0)
    assert all(
        part in page["text"] for part in (HOSTILE, "100000 trials", "1 h 23 min", "and 6 cooler boards", *CAUSES)
    )


def test_a_real_run_and_its_replay_commands(hone):
    log = "it's my $log.jsonl"
    subprocess.run([ROOT / "build/demo/write-model", hone.folder / "small.onnx"], check=True)
    hone.run("tune", "small.onnx", "--trials", "8", "--log", log, *QUICK)
    hone.run("tune", KERNELS / "misbehave.c", "--trials", "3", "--run-timeout", "1s", "--log", log, *QUICK)
    hone.run("report", log)
    page = look(hone, "real", 1280)
    confirmed = any(line.get("kind") == "network" for line in hone.lines(log))
    assert ("Timed as a whole" in page["text"]) == confirmed and page["commands"]
    for command in page["commands"]:
        assert "\nnow " in hone.run(*shlex.split(command)[1:], status=1).stdout
    assert "would overwrite" in hone.run("report", log, "-o", log, status=2).stderr
