"""What 'hone image' refuses before it downloads anything, and how its system reads hone.txt."""

import random
import subprocess

import psutil
import pytest

from harness import ROOT

CARD = ("image", "--target", "rpi4", "-o", "sd.img")
TRACKER = ("--tracker", "laptop.local:9190")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "0.0.0.0", "", "localhost", "LocalHost", "[::1]", "[::]"])
def test_a_tracker_that_no_board_can_reach_is_refused_with_better_addresses(hone, host):
    errors = hone.run(*CARD, "--tracker", f"{host}:9190", status=2).stderr
    own = [entry.address for entries in psutil.net_if_addrs().values() for entry in entries if entry.family == 2]
    assert all(f"{address}:9190" in errors for address in own if not address.startswith("127."))
    assert ".local:9190" in errors and not (hone.folder / "sd.img").exists()


@pytest.mark.parametrize(
    ("flags", "password", "words"),
    [
        (("--wifi", "home"), "short\n", "8 to 63 characters"),
        (("--wifi", "home"), "one line\nand another\n", "password alone"),
        (("--wifi", "x" * 33), "long enough", "at most 32 bytes"),
        (("--wifi", "two\nlines"), "long enough", "one line"),
        ((), "long enough", "needs --wifi"),
        (("--wifi", "home", "--firmware", "."), "long enough", "no files named brcmfmac43436"),
        (("--wifi", "home", "--firmware", "secret"), "long enough", "named like brcmfmac"),
        (("--wifi", "home", "--target", "rpi-zero2", "--netboot", "tree"), "long enough", "needs an Ethernet port"),
    ],
)
def test_wifi_that_cannot_work_is_refused(hone, flags, password, words):
    hone.write("secret", password)
    errors = hone.run(*CARD, *TRACKER, *flags, "--wifi-password-file", "secret", status=2).stderr
    assert words in errors and password.strip() not in errors


def read_back(hone, text, command):
    script = (ROOT / "boards/image/settings.sh").read_text().replace("/etc/hone.txt", "hone.txt")
    (hone.folder / "hone.txt").write_bytes(text.encode())
    return subprocess.check_output(["sh", "-c", script + command], cwd=hone.folder, env={"LC_ALL": "C"}).decode()


def test_any_text_between_quotes_is_read_back(hone):
    dice = random.Random(0)
    for _ in range(40):
        text = "".join(dice.choices([*" \"'#\\$`=*&;a", "£", "à", "’", "\u00a0", "$(id)"], k=dice.randint(1, 12)))
        lines = f'\ufeffwifi = "{text}"\r\nwifi_password = "other"\r\n'
        assert read_back(hone, lines, "text_setting wifi") == text + "\n"
        assert read_back(hone, lines, "agent_settings").strip() == ""


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("WiFi=My net #2 ", "My net #2"),
        ("wifi = Anna's", "Anna's"),
        ("wifi = 'a b'  # upstairs", "a b"),
        ('wifi\u00a0=\u00a0"Café à" # pasted', "Café à"),
    ],
)
def test_a_name_as_people_type_it(hone, line, text):
    assert read_back(hone, line, "text_setting wifi") == text + "\n"
