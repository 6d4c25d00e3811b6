"""What the command prints and leaves behind, also when it is stopped."""

import io
import os
import pty
import resource
import select
import signal
import subprocess
import time

import numpy as np
import pytest

ENCODE = ["encode", "-e", "amplitude"]
# Past the first chunk of 2-qubit states, so that a command is mid-way when this runs out.
MANY_ROWS = b"1,2,2,4\n" * 1_000_000


def test_summary_of_states(qenc):
    lines = qenc(*ENCODE, qenc.file("x.csv", "0,3,-4\n1,0,0\n")).splitlines()
    assert lines[0] == "2 rows of width 3 as 2-qubit amplitude states: complex64 [2, 4]"
    assert [line.split() for line in lines[3:]] == [
        ["2", "|10>", "0.64", "-0.8+0i"],
        ["1", "|01>", "0.36", "0.6+0i"],
    ]


def test_summary_keeps_the_largest_amplitudes(qenc):
    x = np.random.default_rng(0).standard_normal((2, 100))
    lines = qenc(*ENCODE, qenc.file("x.npy", x)).splitlines()
    assert [int(line.split()[0]) for line in lines[3:]] == list(np.argsort(-abs(x[0]))[:10])


def test_summary_of_arrays(qenc):
    path = qenc.file("x.npy", np.eye(16))
    assert qenc("index-reduce", path, "--op", "argmin").splitlines()[1:] == ["1"]
    lines = qenc("index-reduce", path, "--op", "argmax", "--axes", 1).splitlines()
    assert lines == ["index-reduce: int64 [16]", *(f"[{i}]  {i}" for i in range(10)), "..."]
    assert qenc("probabilities", path).splitlines()[2] == "[1]  0  1  0  0  0  0  0  0  ..."


def test_standard_output(qenc):
    for name in ["-", "/dev/stdout"]:
        done = qenc.run(*ENCODE, "-", "-o", name, stdin=b"3,4\n")
        np.testing.assert_allclose(np.load(io.BytesIO(done.stdout)), [[0.6, 0.8]], atol=1e-6)
    failed = qenc.run(*ENCODE, "-", "-o", "-", stdin=b"3,4\n0,0\n")
    assert (failed.returncode, failed.stdout) == (1, b"")


def test_a_link_and_a_mode_are_kept(qenc, tmp_path):
    target = qenc.file("target.npy", b"old")
    target.chmod(0o640)
    link = tmp_path / "link.npy"
    link.symlink_to(target)
    assert "complex64 [1, 2]" in qenc(*ENCODE, "-", "-o", link, stdin=b"3,4")
    assert link.is_symlink()
    assert np.load(target).shape == (1, 2)
    assert target.stat().st_mode & 0o777 == 0o640


def test_unwritable_outputs(qenc, tmp_path):
    path = qenc.file("x.csv", "3,4")
    qenc.refuses(*ENCODE, path, "-o", tmp_path / "no/out.npy", saying=["no/out.npy", "No such"])
    qenc.refuses(*ENCODE, path, "-o", tmp_path, saying=["directory"])
    qenc.refuses(*ENCODE, path, "-o", "/dev/full", saying=["No space"])


def test_a_result_larger_than_the_disk_is_refused_at_once(qenc):
    path = qenc.file("x.npy", np.zeros(2**25, np.uint8))
    qenc.refuses("encode", path, "-e", "basis", "-n", 22, "-o", "out.npy", saying=["1 PiB", "free"])


def test_a_failed_write_keeps_the_old_file(daemon_qenc):
    old = daemon_qenc.file("out.npy", b"old")
    daemon_qenc.refuses(
        *ENCODE, "-", "-n", 12, "-o", old,
        stdin=b"3,4\n" * 100,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        saying=["out.npy", "too large"],
    )  # fmt: skip
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_old_file(routed_qenc, tmp_path, number):
    old = routed_qenc.file("out.npy", b"old")
    with routed_qenc.start(
        *ENCODE, "-", "-o", old, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        process.stdin.write(MANY_ROWS)
        process.stdin.flush()
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(number)
        assert process.wait(30) == -number
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_bytes() == b"old"


def read_until(terminal, ending):
    seen, deadline = b"", time.monotonic() + 30
    while ending not in seen:
        assert select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_progress_on_a_terminal(qenc):
    terminal, other_end = pty.openpty()
    path = qenc.file("x.csv", MANY_ROWS)
    with qenc.start(*ENCODE, path, stdout=other_end, stderr=other_end) as process:
        seen = read_until(terminal, b"amplitude states")
    assert process.returncode == 0
    steps = seen.split(b"\r\x1b[K")
    shares = [int(step.split()[-1].rstrip(b"%")) for step in steps[1:-1]]
    assert len(shares) > 3
    assert shares == sorted(shares)
    assert steps[-2] == b"encode: 1000000 rows, 100%"
    assert steps[-1].startswith(b"1000000 rows of width 4")

    with qenc.start(*ENCODE, path, "-o", "-", stdout=other_end, stderr=subprocess.PIPE) as process:
        assert b"is a terminal" in process.stderr.read()
    os.close(terminal)
    os.close(other_end)
