"""qr against SciPy and NumPy, on every route to each back end and on the forced fallback."""

import functools
import re
import sys

import numpy as np
import pytest
import scipy.linalg

import qenc
from checks import run
from daemons import DIGITS
from layouts import random_operand, seeded

DTYPES = ["float32", "float64", "complex64", "complex128"]
SHAPES = [(1, 1), (40, 7), (7, 40), (33, 33), (5, 9, 4), (2, 1, 3, 6, 11), (150, 130), (3, 70, 40)]


@pytest.fixture(scope="module", params=["embedded", "ipc", "tcp", "forced-lapack"])
def solver(request, backend, daemon):
    urls = {
        "embedded": f"embedded?backend={backend}",
        "ipc": daemon.url,
        "tcp": daemon.tcp_url,
        "forced-lapack": f"embedded?backend={backend}&qr-library=lapack",
    }
    on_gpu = backend == "cuda" and request.param != "forced-lapack"
    with qenc.connect(urls[request.param]) as client:
        assert client.info()["qr_library"] == ("cusolver" if on_gpu else "lapack")
        yield client


def normal(rng, dtype, shape):
    values = rng.normal(size=shape)
    return (values + 1j * rng.normal(size=shape) if "complex" in dtype else values).astype(dtype)


def bound(a):
    return 4 * np.finfo(a.dtype).eps * max(a.shape[-2:])


def norms(x):
    return np.linalg.norm(x, axis=(-2, -1))


def assert_factors(a, mode, q, r):
    rows, columns = a.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    assert (q.shape, r.shape) == ((*a.shape[:-1], inner), (*a.shape[:-2], inner, columns))
    assert q.dtype == r.dtype == a.dtype
    assert np.array_equal(r, np.triu(r))
    exact, q, r = (x.astype(np.complex128) for x in (a, q, r))
    assert np.all(norms(q @ r - exact) <= bound(a) * norms(exact))
    # cuSOLVER reaches 7 eps n on a matrix of equal entries. LAPACK's own tests allow 30.
    assert np.all(norms(q.conj().mT @ q - np.eye(inner)) <= 3 * bound(a))


def assert_as_geqrf(a, packed, tau):
    assert packed.dtype == tau.dtype == a.dtype
    assert (packed.shape, tau.shape) == (a.shape, (*a.shape[:-2], min(a.shape[-2:])))
    for index in np.ndindex(a.shape[:-2]):
        (wanted, wanted_tau), r = scipy.linalg.qr(a[index].astype(np.complex128), mode="raw")
        tolerance = bound(a) * norms(r) / np.abs(np.diag(r)).min()
        np.testing.assert_allclose(tau[index], wanted_tau, rtol=0, atol=tolerance)
        assert norms(packed[index] - wanted) <= tolerance * norms(wanted)


@pytest.mark.parametrize("mode", ["reduced", "complete", "raw"])
def test_factors(solver, mode):
    for rng, dtype, shape in seeded(mode, DTYPES, SHAPES, rounds=1):
        a = random_operand(rng, shape, functools.partial(normal, rng, dtype), mode != "raw")
        first, *others = ([t.numpy() for t in solver.qr(form, mode)] for form in a.forms(solver))
        if mode == "raw":
            assert_as_geqrf(a.values, *first)
        else:
            assert_factors(a.values, mode, *first)
        assert all(all(map(np.array_equal, first, other)) for other in others)


@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_rank_deficient(solver, mode):
    for rng, dtype, batch, rank in seeded(mode, DTYPES, [(), (3,)], [0, 1, 5], rounds=1):
        a = normal(rng, dtype, (*batch, 30, rank)) @ normal(rng, dtype, (*batch, rank, 20))
        assert_factors(a, mode, *(result.numpy() for result in solver.qr(a, mode)))


def test_in_place(solver):
    for rng, dtype, shape in seeded("in place", DTYPES, SHAPES[:6], rounds=1):
        a = normal(rng, dtype, shape)
        held = solver.put(a)
        packed, tau = solver.qr(held, "raw", in_place=True)
        assert packed is held
        assert_as_geqrf(a, held.numpy(), tau.numpy())


def test_in_place_on_a_view_touches_nothing_else(embedded):
    a = normal(np.random.default_rng(0), "float64", (4, 9, 12))
    held = embedded.put(a)
    whole = (np if held.device == "cpu" else pytest.importorskip("torch")).from_dlpack(held)
    _, tau = embedded.qr(whole[1::2, :, 2:7].mT, "raw", in_place=True)
    after = held.numpy().copy()
    assert_as_geqrf(a[1::2, :, 2:7].mT, after[1::2, :, 2:7].mT, tau.numpy())
    after[1::2, :, 2:7] = a[1::2, :, 2:7]
    assert np.array_equal(after, a)


@pytest.mark.parametrize("shape", [(0, 4, 3), (4, 0), (0, 4)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_empty(solver, shape, mode):
    a = np.zeros(shape)
    for result, wanted in zip(solver.qr(a, mode), np.linalg.qr(a, mode), strict=True):
        np.testing.assert_array_equal(result.numpy(), wanted, strict=True)


def test_a_batch_larger_than_the_pool(start_daemon, backend):
    a = normal(np.random.default_rng(0), "float64", (3000, 64, 16))
    daemon = start_daemon(backend, pool_size="32MiB", qr_library="lapack")
    with qenc.connect(daemon.url) as client:
        assert client.info()["qr_library"] == "lapack"
        q, r = (result.numpy() for result in client.qr(a, placement="host"))
    assert np.abs(q @ r - a).max() < 1e-13


@pytest.mark.parametrize(("value", "text"), [(np.nan, "NaN"), (-np.inf, "-inf")])
def test_values_that_are_not_finite_leave_the_operand_alone(solver, value, text):
    a = normal(np.random.default_rng(0), "float32", (6, 5, 4))
    a[5, 4, 3] = value
    held = solver.put(a)
    with pytest.raises(qenc.InvalidArgumentError, match=f"row 4 has {text} in column 3"):
        solver.qr(a[5])
    with pytest.raises(qenc.InvalidArgumentError, match=f"entry 5 has {text}"):
        solver.qr(held, "raw", in_place=True)
    assert held.numpy().tobytes() == a.tobytes()


def test_bad_requests(client):
    a = np.eye(3)
    for arguments, cause in [
        ((a.astype(int),), "a is int64"),
        ((a.astype(np.float16),), "a is float16"),
        ((a[0],), "at least 2 dimensions"),
        ((a, "economic"), "reduced, complete, raw"),
        ((client.put(a), "reduced", True), "in_place needs mode raw"),
        ((a, "raw", True), "in.place"),
    ]:
        with pytest.raises(qenc.InvalidArgumentError, match=cause):
            client.qr(*arguments)
    assert np.array_equal(a, np.eye(3))


def test_the_example(daemon):
    printed = run(sys.executable, DIGITS.with_name("decode_and_span.py"), QENC_URL=daemon.url)
    table = np.loadtxt(DIGITS, delimiter=",", skiprows=1)
    pixels, labels = table[:, :-1], table[:, -1]

    # A qubit reads wrongly once noise has turned it nearer to the other axis.
    noise = np.random.default_rng(0).normal(size=(len(labels), 4))
    errors = [(np.abs(np.tan(sigma * noise)) > 1).sum() for sigma in (0, 0.3, 0.6)]
    assert [int(count) for count in re.findall(r"(\d+) bit errors", printed)] == errors

    states = pixels / np.linalg.norm(pixels, axis=1, keepdims=True)
    threes = np.flatnonzero(labels == 3)
    share = ((states @ scipy.linalg.orth(states[threes[:16]].T)) ** 2).sum(axis=1)
    shares = [float(value) for value in re.findall(r"span, .*: (.*)", printed)]
    wanted = [1, share[threes[16:]].mean(), share[labels != 3].mean()]
    assert shares == pytest.approx(wanted, abs=2e-6)
