import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("deployed")


@pytest.fixture
def folder():
    """Stands in for /run/qenc. pytest's tmp_path can be too long for a socket's address."""
    with tempfile.TemporaryDirectory(prefix="qenc-") as parent:
        path = Path(parent) / "qenc"
        path.mkdir()
        yield path
