"""Tunes and builds networks with the `hone` command, and runs the libraries that it builds.

    import hone

    hone.tune("model.onnx", time="5m")
    hone.build("model.onnx", "out")
    outputs = hone.load("out").run(x)

`load` needs only numpy, so it works on a board that has no `hone`.
"""

from .commands import (
    best,
    boards,
    build,
    doctor,
    enroll,
    image,
    install,
    quantize,
    replay,
    report,
    revoke,
    run,
    tasks,
    tune,
    upgrade,
)
from .errors import Error
from .network import Network, Port, load

__version__ = "0.2.0"
__all__ = [
    "Error",
    "Network",
    "Port",
    "best",
    "boards",
    "build",
    "doctor",
    "enroll",
    "image",
    "install",
    "load",
    "quantize",
    "replay",
    "report",
    "revoke",
    "run",
    "tasks",
    "tune",
    "upgrade",
]
