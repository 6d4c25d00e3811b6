"""Daemons that stall or die, Ctrl-C, and forked workers."""

import os
import signal
import threading
import time

import numpy as np
import pytest
import torch

import qenc
from checks import assert_close, run_python


@pytest.fixture
def stalled(start_daemon):
    """A daemon that has stopped answering, and its client."""
    daemon = start_daemon()
    with qenc.connect(daemon.url, timeout=20) as client:
        client.info()
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        yield daemon, client
        daemon.kill()


def interrupt_soon():
    """The timer's thread can run only if the call releases the GIL."""
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()


def test_a_timeout_ends_a_call(stalled):
    with pytest.raises(qenc.DeadlineExceededError):
        stalled[1].encode([3, 4], timeout=0.05)


WAITS = {
    "encode": lambda client: client.encode([3, 4]),
    "result": lambda client: client.submit("encode", [3, 4]).result(),
    "info": lambda client: client.info(),
    "get": lambda client: client.get("x"),
    "empty": lambda client: client.empty(4),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_interrupts_a_wait(stalled, wait):
    daemon, client = stalled
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        WAITS[wait](client)
    assert time.monotonic() - started < 8
    daemon.process.send_signal(signal.SIGCONT)
    assert_close(client.encode([5, 12]), [[5 / 13, 12 / 13]])


def test_ctrl_c_interrupts_a_download(start_daemon):
    daemon = start_daemon(tcp=True)
    tensor = qenc.connect(daemon.tcp_url, timeout=20).encode([3, 4])
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        tensor.numpy()
    assert time.monotonic() - started < 8
    daemon.process.send_signal(signal.SIGCONT)
    assert_close(tensor, [[0.6, 0.8]])


def test_ctrl_c_interrupts_work_in_this_process():
    minutes_of_work = np.random.default_rng(0).normal(size=(4000, 20))
    with qenc.connect("embedded?backend=cpu&pool-size=512MiB", timeout=20) as client:
        started = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            interrupt_soon()
            client.kernel(minutes_of_work, encoding="qiskit-zz")
        assert time.monotonic() - started < 10
        assert_close(client.encode([3, 4]), [[0.6, 0.8]])


def test_a_call_in_flight_fails_and_the_next_reconnects(stalled):
    daemon, client = stalled
    threading.Timer(0.1, daemon.process.kill).start()
    with pytest.raises(qenc.UnavailableError):
        client.encode([3, 4])
    daemon.kill()
    daemon.start()
    assert_close(client.encode([3, 4]), [[0.6, 0.8]])


def test_a_view_outlives_the_daemon(start_daemon, backend):
    daemon = start_daemon(backend)
    client = qenc.connect(daemon.url)
    tensor = client.encode([3, 4])
    view = torch.from_dlpack(tensor)
    daemon.kill()
    daemon.start()
    client.encode([5, 12])
    assert_close(view, [[0.6, 0.8]])
    with pytest.raises(qenc.Error, match="has ended"):
        client.inv_norm(tensor)


@pytest.mark.parametrize("route", ["embedded", "ipc"])
def test_a_forked_child_is_told_what_to_do_and_exits_cleanly(start_daemon, route):
    script = """
        import os, sys, qenc
        tensor, future = qenc.encode([3, 4]), qenc.submit("encode", [3, 4])
        if os.fork() == 0:
            for call in (lambda: qenc.encode([1]), qenc.connect, future.result, tensor.numpy):
                try:
                    call()
                except qenc.FailedPreconditionError as error:
                    print("spawn" in str(error), flush=True)
            sys.exit()
        print(os.wait()[1], future.result().shape, qenc.inv_norm(tensor).shape)
    """
    url = start_daemon().url if route == "ipc" else "embedded?backend=cpu"
    assert run_python(script, QENC_URL=url) == "True\n" * 4 + "0 (1, 2) (1,)\n"


def test_a_child_forked_before_first_use_works(start_daemon):
    script = """
        import os, qenc
        if os.fork():
            assert os.wait()[1] == 0
        print(qenc.encode([3, 4]).shape)
    """
    assert run_python(script, QENC_URL=start_daemon().url) == "(1, 2)\n" * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_data_loader_worker_gets_the_advice():
    qenc.encode([3, 4])
    workers = torch.utils.data.DataLoader(
        [[3, 4]], collate_fn=qenc.encode, num_workers=1, multiprocessing_context="fork"
    )
    with pytest.raises(qenc.FailedPreconditionError, match="spawn"):
        list(workers)
