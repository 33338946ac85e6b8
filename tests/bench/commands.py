"""How the benchmarks run hone and other programs."""

import os
import subprocess
import sys
from pathlib import Path

HONE = Path(__file__).resolve().parents[2] / "build/hone"


def call(*words: object) -> str:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{words} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def work_in(folder: Path) -> Path:
    """Makes the folder, and keeps hone's keys there, away from the user's own."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["HONE_HOME"] = str(folder.resolve() / "home")
    return folder.resolve()
