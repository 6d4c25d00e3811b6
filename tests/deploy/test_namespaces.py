"""A daemon and a client as in two containers: each is pid 1 in its own pid, ipc and mount
namespaces, and their /run and /dev/shm have nothing in common but the socket's folder."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import qenc
from daemons import BUILD, DIGITS
from deployed import running, wait_until

UNSHARE = ("unshare", "--pid", "--ipc", "--mount", "--mount-proc", "--fork", "--kill-child")
UNSHARE += ("--map-root-user",) if os.geteuid() else ()

ENTER = """set -e
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir /run/qenc
mount --bind -o "$1" "$2" /run/qenc
shift 2
exec "$@"
"""

# It is given no URL, and so has to find the socket where the service puts it.
CLIENT = """
import json, os, sys, numpy as np, qenc
x = np.tile(np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)[:, :64], (8, 1))
expected = x / np.linalg.norm(x, axis=1, keepdims=True)
del os.environ["QENC_URL"]
client = qenc.connect()
states = client.encode(x, "amplitude")
if sys.argv[2] == "cuda":
    import torch
    view, expected = torch.from_dlpack(states), torch.from_numpy(expected).cuda()
else:
    view = states.numpy()
error = float(abs(view - expected).max())

# The daemon sees this write only if the view is its own memory, and no copy.
view[0] *= 2
if sys.argv[2] == "cuda":
    torch.cuda.synchronize()
total = float(client.probabilities(states).numpy()[0].sum())

print(json.dumps({"pid": os.getpid(), "url": client.url, "device": states.device,
                  "bytes": states.nbytes, "error": error, "total": total}), flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def namespaces():
    tried = subprocess.run((*UNSHARE, "true"), capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"cannot make namespaces: {tried.stderr.strip()}")


def contained(folder, access, *command, **options):
    return running(*UNSHARE, "sh", "-c", ENTER, "sh", access, folder, *command, **options)


def first_process(container):
    """The outer pid of the container's pid 1."""
    pid = int(subprocess.check_output(("pgrep", "--parent", str(container.pid))))
    assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
    return pid


def test_a_result_is_mapped_across_namespaces_and_reclaimed(backend, folder, tmp_path):
    url, log = "ipc:///run/qenc/qenc0.sock", tmp_path / "log"
    serve = (BUILD / "bin" / "qencd", "--backend", backend, "--listen", url)
    use = (sys.executable, "-c", CLIENT, DIGITS, backend)
    with log.open("w") as stderr, contained(folder, "rw", *serve, stderr=stderr) as daemon:
        wait_until(lambda: "ready after" in log.read_text() or daemon.poll() is not None)
        assert daemon.poll() is None, log.read_text()
        with (
            qenc.connect(f"ipc://{folder}/qenc0.sock") as outside,
            contained(folder, "ro", *use, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client,
        ):
            assert select.select([client.stdout], [], [], 120)[0]
            report = json.loads(client.stdout.readline())
            assert (report["pid"], report["url"]) == (1, url)
            assert report["device"] == {"cpu": "cpu", "cuda": "cuda:0"}[backend]
            assert report["error"] < 1e-6
            assert report["total"] == pytest.approx(4, abs=1e-5)

            pids = (os.getpid(), first_process(daemon), first_process(client))
            for kind in ("pid", "ipc", "mnt"):
                assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in pids}) == 3

            assert outside.info()["pool_used_bytes"] >= report["bytes"]
            os.kill(pids[2], signal.SIGKILL)
            wait_until(lambda: outside.info()["pool_used_bytes"] == 0, seconds=10)
            assert outside.info()["lease_count"] == 0

        # The kernel drops a signal to a pid 1 that has no handler for it.
        os.kill(pids[1], signal.SIGTERM)
        assert daemon.wait(30) == 0, log.read_text()
