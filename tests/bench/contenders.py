"""What peers.py times: qenc, PyTorch eager and compiled, and Apache Mahout QDP, one cell each.

All get the same random rows, already on the device where they take that. A time is of one whole
call from Python and a wait for the device; freeing the last result is not counted.
"""

import contextlib
import fcntl
import functools
import signal
import sys
import time

import numpy as np
import torch

import torch_encodings
from daemons import BUILD

sys.path.insert(0, str(BUILD / "python"))
import qenc

FEWEST_CALLS, MOST_CALLS, CALLS_S = 3, 21, 0.03
WARM_S = 0.02  # the first calls follow another process's, and its freeing of gigabytes
HUNG_S = 20
CHECKED_ROWS, MOST_CHECKED_AMPLITUDES = 5, 1 << 23


def real_dtype(cell):
    return torch.float32 if cell.dtype == "complex64" else torch.float64


def blank_features(cell):
    dtype = torch.int64 if cell.encoding == "basis" else real_dtype(cell)
    return torch.empty((cell.rows, cell.width), dtype=dtype, device=cell.device)


def random_features(cell):
    torch.manual_seed(0)
    x = blank_features(cell)
    return x.random_(1 << cell.qubits) if cell.encoding == "basis" else x.uniform_(-3, 3)


def wait(cell):
    if cell.device == "cuda":
        torch.cuda.synchronize()


@functools.cache
def qenc_client(device):
    return qenc.connect(f"embedded?backend={device}&pool-size=6GiB")


@functools.cache
def qdp_engine(dtype):
    from qumat_qdp import QdpEngine

    return QdpEngine(0, precision="float32" if dtype == "complex64" else "float64")


def torch_encoder(cell):
    return torch_encodings.encoder(cell.encoding, cell.qubits, real_dtype(cell), cell.device)


def with_qenc(cell):
    options = {"encoding": cell.encoding, "qubits": cell.qubits, "dtype": cell.dtype}
    return functools.partial(qenc_client(cell.device).encode, **options)


def with_eager(cell):
    return torch_encoder(cell).eager


class NotRun(Exception):
    pass


def with_compiled(cell):
    """Compiles now, but runs no kernel and makes no states until it is called."""
    held = True

    def inductor(graph, inputs):
        # Whether to pad a matrix is decided by timing products, which would disturb other cells.
        compiled = torch._inductor.compile(graph, inputs, options={"shape_padding": False})

        def run(*arguments):
            if held:
                raise NotRun
            return compiled(*arguments)

        return run

    torch.compiler.reset()
    function = torch_encoder(cell).to_compile
    function = torch.compile(function, backend=inductor, fullgraph=True, dynamic=False)
    with contextlib.suppress(NotRun):
        function(blank_features(cell))
    held = False
    return lambda x: torch.view_as_complex(function(x).contiguous())


def with_qdp(cell):
    engine = qdp_engine(cell.dtype)
    return lambda x: engine.encode(x, cell.qubits, cell.encoding)


PREPARE = {"qenc": with_qenc, "eager": with_eager, "compiled": with_compiled, "qdp": with_qdp}


def accepted_input(contender, call, x):
    """Also warms up. QDP takes most encodings only in float64, and `phase` only from the host."""
    forms = {"device": lambda: x}
    if contender == "qdp":
        forms |= {"device, float64": x.double, "host, float64": lambda: x.double().cpu()}
    refusals = []
    for name, convert in forms.items():
        try:
            call(given := convert())
            return name, given
        except RuntimeError as error:
            refusals.append(f"{name}: {error}")
    raise RuntimeError("; ".join(refusals))


def sampled_error(cell, x, states):
    """The worst L2 distance of some rows from qenc's in double precision."""
    if states.shape != (cell.rows, 1 << cell.qubits) or states.dtype != getattr(torch, cell.dtype):
        raise ValueError(f"the result is {states.dtype} {list(states.shape)}")
    count = min(CHECKED_ROWS, 1 + (MOST_CHECKED_AMPLITUDES >> cell.qubits))
    rows = [cell.rows - 1, 0, *np.random.default_rng(0).integers(cell.rows, size=count).tolist()]
    rows = rows[:count]
    exact = torch.from_dlpack(with_qenc(cell._replace(dtype="complex128"))(x[rows]))
    difference = torch.view_as_real(states[rows] - exact).flatten(1)
    return torch.linalg.vector_norm(difference, dim=1).max().item()


def time_calls(cell, contender, call):
    x = random_features(cell)
    form, given = accepted_input(contender, call, x)
    seconds = []
    warm_until = time.perf_counter() + WARM_S
    while time.perf_counter() < warm_until:
        call(given)
        wait(cell)
    while len(seconds) < FEWEST_CALLS or (len(seconds) < MOST_CALLS and sum(seconds) < CALLS_S):
        result = None  # its memory is free for the next call
        wait(cell)
        start = time.perf_counter()
        result = call(given)
        wait(cell)
        seconds.append(time.perf_counter() - start)
    low, median, high = (np.percentile(seconds, [25, 50, 75]) * 1e3).tolist()
    states = result if torch.is_tensor(result) else torch.from_dlpack(result)
    error = sampled_error(cell, x, states)
    return {"ms": median, "quartiles_ms": [low, high], "error": error, "input": form}


@contextlib.contextmanager
def alone(lock_path):
    """One process at a time runs kernels. One that hangs is ended, which frees the lock."""
    with open(lock_path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.alarm(HUNG_S)
        try:
            yield
        finally:
            torch.cuda.empty_cache()
            signal.alarm(0)


def measure(cell, contender, lock_path):
    qenc_client(cell.device)
    call = PREPARE[contender](cell)
    with alone(lock_path):
        return time_calls(cell, contender, call)


def serve(connection, lock_path):
    """Answers jobs. Without a lock it only compiles. It exits if an error has spoilt the device."""
    while True:
        cell, contender = connection.recv()
        try:
            if lock_path:
                answer = measure(cell, contender, lock_path)
            else:
                with_compiled(cell)
                answer = {}
        except Exception as error:
            answer = {"failed": f"{type(error).__name__}: {error}"[:600]}
        wait(cell)
        torch.cuda.empty_cache()
        connection.send(answer)
