"""Fixtures for every pytest suite. They test the build in $QENC_BUILD_DIR, by default build/."""

import contextlib
import os
import signal
import sys
import tempfile

import pytest

from daemons import BUILD, Daemon, has_gpu

# Tests and their children import the built package, and never see this machine's own daemon.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([sys.path[0], *filter(None, [os.getenv("PYTHONPATH")])])
_runtime_folder = tempfile.TemporaryDirectory(prefix="qenc-")
os.environ["XDG_RUNTIME_DIR"] = _runtime_folder.name
os.environ["QENC_URL"] = "embedded"
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def gpu():
    """Skips the test where there is no GPU."""
    if not has_gpu():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def start_daemon():
    """Starts daemons for this test alone: start_daemon("cpu", tcp=True, pool_size="64MiB")."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **flags: stack.enter_context(Daemon(*args, **flags))


@pytest.fixture(scope="session")
def daemon(backend):
    """A daemon that tests share, with `url` and `tcp_url`. It has to survive them all."""
    with Daemon(backend, tcp=True) as shared:
        yield shared
        assert shared.stop() == 0, shared.log


@pytest.fixture(scope="session")
def embedded(backend):
    """A client in this process, on each back end."""
    import qenc

    with qenc.connect(f"embedded?backend={backend}") as connection:
        yield connection


@pytest.fixture(scope="session", params=["embedded", "ipc", "tcp"])
def url(request, backend, daemon):
    """Each route to each back end."""
    routes = {"embedded": f"embedded?backend={backend}", "ipc": daemon.url, "tcp": daemon.tcp_url}
    return routes[request.param]


@pytest.fixture(scope="session")
def client(url):
    """A client that tests share, on each route to each back end."""
    import qenc

    with qenc.connect(url) as connection:
        yield connection
