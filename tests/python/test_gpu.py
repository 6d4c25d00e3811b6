"""Device memory and streams, with PyTorch, CuPy and JAX."""

import os

import numpy as np
import pytest
import torch

import qenc
from checks import assert_close, normalised
from daemons import Daemon

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

X = np.random.default_rng(0).integers(1, 100, (6, 4)).astype(np.float32)
SLOW_CYCLES = 200_000_000  # about 0.1 s


@pytest.fixture(scope="module", params=["embedded", "ipc"])
def local(request, gpu):
    """A client whose results map onto the GPU."""
    if request.param == "embedded":
        yield qenc.connect("embedded?backend=cuda")
    else:
        with Daemon("cuda") as daemon:
            yield qenc.connect(daemon.url)


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp(gpu):
    return pytest.importorskip("jax.numpy")


@pytest.fixture(params=["torch", "cupy", "jax"])
def to_gpu(request, gpu):
    """Makes one framework's device array from values and a dtype's name."""
    if request.param == "torch":
        return lambda x, dtype: torch.tensor(x, device="cuda").to(getattr(torch, dtype))
    library = request.getfixturevalue("cupy" if request.param == "cupy" else "jnp")
    return lambda x, dtype: library.asarray(x).astype(dtype)


@pytest.fixture
def slow_cupy_kernel(cupy):
    source = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    kernel = cupy.RawKernel(source, "spin")
    kernel.compile()
    return lambda: kernel((1,), (1,), (np.int64(SLOW_CYCLES),))


@pytest.mark.parametrize(
    ("encoding", "width"),
    [
        *[(name, 3) for name in ("amplitude", "angle", "phase", "iqp-z", "iqp", "qiskit-z")],
        *[(name, 3) for name in ("qiskit-zz", "pennylane-angle", "pennylane-iqp")],
        ("basis", 1),
    ],
)
def test_device_input_gives_the_same_bits_as_host_input(local, to_gpu, encoding, width):
    qubits = 7 if encoding == "basis" else None
    on_device = local.encode(to_gpu(X, "float32")[::2, :width], encoding, qubits)
    np.testing.assert_array_equal(on_device, local.encode(X[::2, :width], encoding, qubits))


def test_device_input_on_every_route(client, to_gpu):
    for dtype in ("float16", "int32", "complex64"):
        assert_close(client.encode(to_gpu(X, dtype).T), normalised(X.T) @ np.eye(6, 8))
    assert_close(client.encode(to_gpu([1, 0], "bool")), [[1, 0]])
    rows = to_gpu([5, 0], "int32")
    assert_close(client.encode(client.put(to_gpu(X, "float32")), rows=rows), normalised(X[[5, 0]]))


def test_awkward_device_arrays(local, cupy, jnp):
    assert_close(local.encode(cupy.asarray(X)[::-1, ::-1]), normalised(X[::-1, ::-1]))
    assert_close(local.encode(jnp.asarray(X, "bfloat16")), normalised(X))
    assert_close(local.encode(torch.tensor(X).cuda().bfloat16().requires_grad_()), normalised(X))
    assert_close(local.encode(torch.tensor(X * 1j).cuda().conj()), normalised(X * -1j))
    assert_close(local.encode(torch.tensor(X).pin_memory()), normalised(X))


def test_frameworks_share_the_result(local, cupy, jnp):
    tensor = local.encode(X)
    by_torch, by_cupy = torch.from_dlpack(tensor), cupy.from_dlpack(tensor)
    by_interface, by_jax = cupy.asarray(tensor), jnp.from_dlpack(tensor)
    addresses = {by_torch.data_ptr(), by_cupy.data.ptr, by_interface.data.ptr}
    assert addresses == {by_jax.unsafe_buffer_pointer()}
    assert_close(by_jax, normalised(X))
    assert_close(np.from_dlpack(tensor, device="cpu"), normalised(X))


def test_an_array_interface_view_survives_release(local, cupy):
    with local.encode([3, 4]) as tensor:
        view = cupy.asarray(tensor)
    for _ in range(20):
        local.encode([5, 12])
    assert_close(view.get(), [[0.6, 0.8]])


def test_a_device_view_outlives_its_client(local):
    with qenc.connect(local.url) as client:
        view = torch.from_dlpack(client.encode([3, 4]))
    local.encode([5, 12])
    assert_close(view, [[0.6, 0.8]])


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("held", [False, True])
def test_the_producers_stream_is_honoured(local, side_stream, held):
    values = torch.tensor([3.0, 4.0], device="cuda")
    x = torch.from_dlpack(local.put(np.float32([1, 0]))) if held else torch.eye(2).cuda()[0]
    local.encode(x)
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        torch.cuda._sleep(SLOW_CYCLES)
        x.copy_(values)
        assert not torch.cuda.current_stream().query()
        assert_close(local.encode(x), [[0.6, 0.8]])


def test_a_cupy_producers_stream_is_honoured(local, cupy, slow_cupy_kernel):
    x, values = cupy.array([1.0, 0.0]), cupy.array([3.0, 4.0])
    local.encode(x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        slow_cupy_kernel()
        x[:] = values
        assert not stream.done
        assert_close(local.encode(x), [[0.6, 0.8]])


def test_a_jax_producer_is_waited_for(local, jnp):
    jax = pytest.importorskip("jax")

    @jax.jit
    def slowly(m):
        product = jax.lax.fori_loop(0, 100, lambda _, p: p @ m, m)
        return product[0, 0] * jnp.array([3.0, 4.0])

    assert_close(local.encode(slowly(jnp.eye(4096))), [[0.6, 0.8]])


@pytest.mark.parametrize("side_stream", [False, True])
def test_the_consumers_stream_is_honoured(local, side_stream):
    seen = torch.zeros(1, 2, dtype=torch.complex64, device="cuda")
    view = torch.from_dlpack(local.encode([3, 4]))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        torch.cuda._sleep(SLOW_CYCLES)
        seen.copy_(view)
        del view
        assert not torch.cuda.current_stream().query()  # dropping it did not wait
    others = [local.encode([5, 12]) for _ in range(8)]
    torch.cuda.synchronize()
    assert_close(seen, [[0.6, 0.8]])
    assert_close(others[0], [[5 / 13, 12 / 13]])


def test_a_cupy_consumers_stream_is_honoured(local, cupy, slow_cupy_kernel):
    seen = cupy.zeros((1, 2), "complex64")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        view = cupy.from_dlpack(local.encode([3, 4]))
        slow_cupy_kernel()
        seen[:] = view
        del view
        others = [local.encode([5, 12]) for _ in range(8)]
        stream.synchronize()
    assert_close(seen.get(), [[0.6, 0.8]])
    assert_close(others[0], [[5 / 13, 12 / 13]])


def test_the_loader_never_overwrites_a_batch_that_is_still_queued(local):
    x = np.random.default_rng(1).normal(size=(200, 64))
    loader = qenc.Loader(torch.tensor(x).cuda(), batch_size=5, client=local)
    loader.batches_per_request = 2
    torch.cuda._sleep(SLOW_CYCLES)
    copies = []
    for states in loader:
        torch.cuda._sleep(SLOW_CYCLES // 50)
        copies.append(states.clone())
    assert_close(torch.cat(copies), normalised(x))
