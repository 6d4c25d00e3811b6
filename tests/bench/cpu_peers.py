"""Times the CPU back end beside NumPy, Qiskit and PennyLane, and at ten times the rows.

It prints JSON, one figure a line. qenc's timed states are compared with each peer's, entry for
entry. Peers are slow, so they get fewer rows, and times are compared for one row.
"""

import argparse
import concurrent.futures
import json
import multiprocessing
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from daemons import BUILD

sys.path.insert(0, str(BUILD / "python"))
import qenc

URL = "embedded?backend=cpu"
BOUNDS = {"complex64": 5e-6, "complex128": 1e-11}
PEER_ROWS = 16
LINEAR = 12  # ten times the rows may cost this many times as much


def report(name, value, unit, at_least=None, at_most=None):
    target = f">= {at_least}" if at_least else f"<= {at_most}" if at_most else ""
    missed = bool((at_least and value < at_least) or (at_most and value > at_most))
    figure = dict(name=name, value=value, unit=unit, target=target, missed=missed)
    print(json.dumps(figure), flush=True)


def features(encoding, qubits, rows):
    width = {"amplitude": 1 << qubits, "iqp": qubits * (qubits + 1) // 2}.get(encoding, qubits)
    return np.random.default_rng(0).uniform(-3, 3, (rows, width))


def median_seconds(work, repeats=3):
    """After a warm-up. Also returns the last result."""
    seconds = []
    for _ in range(repeats + 1):
        result = None  # its memory is free for the next call
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


def check(name, states, exact):
    error = np.linalg.norm(states - exact, axis=1).max()
    if not error <= BOUNDS[states.dtype.name]:
        raise ValueError(f"{name}: qenc's states are off by {error:.1e}")


def numpy_iqp(qubits):
    """The phases by one matrix product, then a butterfly over the whole batch for each qubit."""
    bits = np.arange(1 << qubits) >> np.arange(qubits)[:, None] & 1
    j, k = np.triu_indices(qubits, 1)
    terms = np.concatenate((bits, bits[j] * bits[k])).astype(np.float64)

    def encode(x):
        states = np.exp(1j * (x @ terms))
        spare = np.empty_like(states)
        for qubit in range(qubits):
            old, new = (array.reshape(-1, 2, 1 << qubit) for array in (states, spare))
            np.add(old[:, 0], old[:, 1], out=new[:, 0])
            np.subtract(old[:, 0], old[:, 1], out=new[:, 1])
            states, spare = spare, states
        states *= 0.5**qubits
        return states

    return encode


def qiskit_zz(qubits):
    from qiskit.circuit.library import zz_feature_map
    from qiskit.quantum_info import Statevector

    circuit = zz_feature_map(qubits)
    return lambda x: np.array([Statevector(circuit.assign_parameters(row)).data for row in x])


def lightning_zz(qubits):
    """The same state from fewer gates than Qiskit's: one IsingZZ a pair, and the global phase."""
    import pennylane as qml

    pairs = list(zip(*(side.tolist() for side in np.triu_indices(qubits, 1)), strict=True))

    @qml.qnode(qml.device("lightning.qubit", wires=range(qubits)[::-1]), diff_method=None)
    def circuit(row):
        angles = [2 * (np.pi - row[j]) * (np.pi - row[k]) for j, k in pairs]
        for _ in range(2):
            for k in range(qubits):
                qml.Hadamard(k)
                qml.PhaseShift(2 * row[k], k)
            for pair, angle in zip(pairs, angles, strict=True):
                qml.IsingZZ(angle, pair)
        qml.GlobalPhase(-sum(angles))
        return qml.state()

    return lambda x: np.array([circuit(row) for row in x])


PEERS = [
    ("iqp", 16, "NumPy", numpy_iqp, 10),
    ("qiskit-zz", 12, "Qiskit's Statevector", qiskit_zz, 20),
    ("qiskit-zz", 12, "lightning.qubit", lightning_zz, 5),
]


def compare(amplitudes, encoding, qubits, peer, prepare, target):
    """In complex128, as the peers are. qenc's states are far larger than the cache."""
    x = features(encoding, qubits, max(amplitudes >> qubits, 1))
    sample = np.unique(np.linspace(0, len(x) - 1, PEER_ROWS, dtype=int))
    encode = prepare(qubits)
    theirs, exact = median_seconds(lambda: encode(x[sample]))
    with qenc.connect(URL) as client:
        ours, states = median_seconds(lambda: client.encode(x, encoding, dtype="complex128"))
        name = f"`{encoding}`, {qubits} qubits, complex128"
        check(name, states.numpy()[sample], exact)
    ours, theirs = ours / len(x), theirs / len(sample)
    report(f"{name}: qenc, beside {peer}", ours * 1e6, "us a row")
    report(f"{name}: {peer}", theirs * 1e6, "us a row")
    report(f"{name}: {peer} over qenc", theirs / ours, "x", at_least=target)


def status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def cost(encoding, qubits, rows):
    """Seconds, and how far the peak resident memory rises above that of the idle client."""
    x = features(encoding, qubits, rows)
    with qenc.connect(URL) as client:
        before = status_bytes("VmRSS")
        seconds, states = median_seconds(lambda: client.encode(x, encoding), 5)
        peak = status_bytes("VmHWM") - before
        exact = client.encode(x[[0, -1]], encoding, dtype="complex128")
        check(encoding, states.numpy()[[0, -1]], exact.numpy())
    return seconds, peak


def scale(amplitudes, encoding, qubits):
    rows = max(amplitudes // 2 >> qubits, 1)
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        few, many = (fresh.submit(cost, encoding, qubits, n).result() for n in (rows, 10 * rows))
    name = f"`{encoding}`, {qubits} qubits, from {rows:,} rows to ten times as many"
    report(f"{name}: time", many[0] / few[0], "x", at_most=LINEAR)
    report(f"{name}: peak memory", many[1] / few[1], "x", at_most=LINEAR)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-amplitudes", type=int, default=26)
    amplitudes = 1 << parser.parse_args().log2_amplitudes
    jobs = [(compare, *peer) for peer in PEERS]
    jobs += [(scale, encoding, 12) for encoding in ("amplitude", "angle", "qiskit-zz")]
    for job, *arguments in jobs:
        name = " ".join(map(str, arguments[:3]))
        try:
            job(amplitudes, *arguments)
        except ImportError as error:
            print(json.dumps({"name": name, "skipped": str(error)}), flush=True)
        except Exception as error:
            print(json.dumps({"name": name, "failed": repr(error)}), flush=True)


if __name__ == "__main__":
    main()
