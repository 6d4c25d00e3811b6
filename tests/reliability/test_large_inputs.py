"""An input need not fit the daemon's pools, and a view's repeats are never sent."""

import mmap
import signal
import threading

import numpy as np
import pytest

import qenc
from reliability.probes import MIB, shows


@pytest.fixture(params=["url", "tcp_url"])
def cramped(request, start_daemon, backend, connect):
    daemon = start_daemon(backend, tcp=True, pool_size="64MiB", host_pool_size="64MiB")
    return connect(getattr(daemon, request.param), timeout=60)


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).random((98 * 256, 1024), np.float32)


@pytest.mark.parametrize("placement", ["device", "host"])
def test_rows_go_a_piece_at_a_time(cramped, embedded, large, placement):
    for operation, arguments in [
        ("inv_norm", (large[::-1],)),
        ("index_reduce", (large, "argmax", 1)),
        ("sample", (large, "amplitude", 3, 5)),
    ]:
        got = cramped.submit(operation, *arguments, placement=placement).result()
        assert np.array_equal(got, getattr(embedded, operation)(*arguments)), operation


def test_an_input_that_fits_but_not_beside_its_result(cramped, embedded, large):
    x = large[: 64 * 256]
    assert np.array_equal(cramped.inv_norm(x, placement="host"), embedded.inv_norm(x))


def test_pieces_keep_the_order_of_states_and_the_numbers_of_rows(cramped, embedded, large):
    circuit = qenc.Circuit(2, order="big")
    circuit.ry(circuit.features[1023] * circuit.weights[0], 0)
    weights = large[:, :1].copy()
    got, wanted = (c.encode(large, circuit, weights=weights) for c in (cramped, embedded))
    got = cramped.expectations(cramped.cast(got, "complex128"))
    assert np.allclose(got, embedded.expectations(wanted), atol=1e-6)
    weights[20000] = np.nan
    with pytest.raises(qenc.InvalidArgumentError, match="row 20000 "):
        cramped.encode(large, circuit, weights=weights)
    del got
    shows(cramped, pool_used_bytes=0)


def test_what_cannot_be_cut_is_refused(cramped, large):
    with pytest.raises(
        qenc.ResourceExhaustedError, match=r"(input needs 98|operation needs 100) MiB"
    ):
        cramped.index_reduce(large, "argmax")


def test_a_data_set_may_be_larger_than_the_host_pool(start_daemon, backend, connect, large):
    client = connect(start_daemon(backend, pool_size="256MiB", host_pool_size="2MiB").url)
    client.put(large, "large")
    assert client.index_reduce(client.get("large"), "argmax") == large.argmax()


def test_repeats_are_not_sent(cramped, embedded, backend):
    row = np.random.default_rng(1).random(2 * 125_000, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(row[:125_000], 1000)
    for view in (
        np.broadcast_to(row[:125_000], (1024, 125_000)),
        np.broadcast_to(row[::-2, None], (125_000, 1024)),
        windows[::-1],
    ):
        assert view.nbytes > 450 * MIB
        assert np.array_equal(*(c.index_reduce(view, "argmin", 1) for c in (cramped, embedded)))
        if backend == "cpu":  # a GPU needs room for all of an operand that is not cut
            assert cramped.index_reduce(view, "argmin") == embedded.index_reduce(view, "argmin")
        assert np.array_equal(cramped.inv_norm(view), embedded.inv_norm(view))
        assert cramped.info()["staging_bytes"] < 2 * MIB


def test_ctrl_c_ends_it_between_pieces(start_daemon, connect, monkeypatch):
    """A client that spins may never have to wait for a piece."""
    monkeypatch.setenv("QENC_SPIN", "1")
    daemon = start_daemon(host_pool_size="2MiB", pool_size="2MiB", log_level="debug")
    client = connect(daemon.url, timeout=None)
    # Zeros that take no memory, and enough that the fastest machine is far from done at the signal.
    zeros = mmap.mmap(-1, 16 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)
    x = np.frombuffer(zeros).reshape(-1, 32768)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        client.index_reduce(x, "argmax", 1)
    assert daemon.log.count("method=index_reduce") < len(x) // 2
