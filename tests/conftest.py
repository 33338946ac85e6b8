import pytest

from harness import Hone


@pytest.fixture
def hone(tmp_path):
    """hone with keys and a working folder of its own. Nothing that it starts may outlive the test."""
    instance = Hone(tmp_path)
    yield instance
    instance.close()
