"""The blocks that encode a long row wait for each other. No other work may stop or change them."""

import concurrent.futures

import numpy as np
import pytest
import torch

import qenc
from checks import assert_close, normalised

CASES = [("amplitude", 22, 1 << 22), ("amplitude", 18, 1 << 18), ("qiskit-zz", 19, 19)]
AMPLITUDES = 1 << 26

# Each block keeps a multiprocessor's shared memory until it is told to go, or for some seconds.
SQUATTER = """extern "C" __global__ void squat(volatile int *arrived, volatile int *go) {
    arrived[blockIdx.x] = 1;
    for (long long start = clock64(); !*go && clock64() - start < 20000000000;) {}
    arrived[blockIdx.x] = 0;
}"""


def features(qubits, width):
    return np.random.default_rng(qubits).uniform(-3, 3, (AMPLITUDES >> qubits, width)).astype("f4")


def same_bits(a, b):
    return torch.equal(torch.from_dlpack(a), torch.from_dlpack(b))


@pytest.mark.parametrize(("encoding", "qubits", "width"), CASES)
def test_with_room_for_less_than_a_row(gpu, encoding, qubits, width):
    cupy = pytest.importorskip("cupy")
    card = torch.cuda.get_device_properties(0)
    squat = cupy.RawKernel(SQUATTER, "squat")
    squat.max_dynamic_shared_size_bytes = card.shared_memory_per_block_optin
    blocks = card.multi_processor_count - 3
    arrived, go = (torch.zeros(n, dtype=torch.int32).pin_memory() for n in (blocks, 1))

    with qenc.connect("embedded?backend=cuda") as client:
        x = features(qubits, width)[:3]
        held = client.put(x)
        alone = client.encode(held, encoding)
        client.encode(held, encoding).release()  # taking memory would wait for the squatter
        with cupy.cuda.Stream(non_blocking=True) as stream:
            flags = np.uint64(arrived.data_ptr()), np.uint64(go.data_ptr())
            squat((blocks,), (1,), flags, shared_mem=squat.max_dynamic_shared_size_bytes)
            while not (arrived.all() or stream.done):
                pass
            crowded = client.encode(held, encoding)
            was_crowded = bool(arrived.all())
            go[0] = 1
            stream.synchronize()
        assert was_crowded and same_bits(alone, crowded)
        if encoding == "amplitude":
            assert_close(crowded.numpy(), normalised(x), 1e-9)


def test_clients_side_by_side_get_the_bits_that_they_get_alone(gpu, start_daemon):
    daemon = start_daemon("cuda")
    clients = [qenc.connect(daemon.url) for _ in range(2 * len(CASES))]
    jobs = [
        (client, client.put(features(qubits, width)), encoding)
        for client, (encoding, qubits, width) in zip(clients, 2 * CASES, strict=True)
    ]
    alone = [client.encode(x, encoding) for client, x, encoding in jobs]

    def repeat(job, wanted):
        client, x, encoding = job
        return sum(same_bits(client.encode(x, encoding), wanted) for _ in range(40))

    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(repeat, jobs, alone)) == [40] * len(jobs)
