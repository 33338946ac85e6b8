import pytest

from harness import HONE, ROOT, Hone


@pytest.fixture
def hone(tmp_path):
    """hone with keys and a working folder of its own. Nothing that it starts may outlive the test."""
    instance = Hone(tmp_path)
    yield instance
    instance.close()


@pytest.fixture
def inside(hone, monkeypatch):
    """This process works in the test's folder, with its keys."""
    hone.environment |= {"HONE": str(HONE), "PYTHONPATH": str(ROOT / "host/python")}
    for name in ("HONE", "HONE_HOME", "HONE_IGNORE_LOAD"):
        monkeypatch.setenv(name, hone.environment[name])
    monkeypatch.chdir(hone.folder)
    return hone
