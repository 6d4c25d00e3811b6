"""Times whole calls from Python beside the floor of kernels.c, for rows that outgrow a block.

It prints what `bench_kernels --json` does. Every row of each result is checked against PyTorch's in
double precision.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import contenders
import tables
import torch_encodings
from peers import Cell

QUEUED_RUNS = 8
# At most this many floors, for each range of qubits.
TARGETS = {
    "amplitude": {range(18, 23): 1.2},
    "iqp": {range(14, 17): 2.2, range(17, 22): 2.8},
    "qiskit-zz": {range(14, 17): 2.8, range(17, 22): 3.2},
}


def median_ms(cell, call, runs=1):
    seconds = []
    for _ in range(15):
        contenders.wait(cell)
        start = time.perf_counter()
        for _ in range(runs):
            call()
        if runs > 1:
            contenders.wait(cell)
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds[2:]) / runs


def floor_ms(cell, x, states):
    memory = torch.view_as_real(states).flatten()
    first, second = memory.chunk(2)
    copy = median_ms(cell, lambda: second.copy_(first), QUEUED_RUNS)
    fill = median_ms(cell, lambda: memory.fill_(1.5), QUEUED_RUNS)
    return (2 * x.nbytes * copy + (memory.nbytes - x.nbytes) * fill) / memory.nbytes


def measure(cell):
    x = contenders.random_features(cell)
    encode, held = contenders.with_qenc(cell), contenders.qenc_client(cell.device).put(x)
    ms = median_ms(cell, lambda: encode(held))
    states = torch.from_dlpack(encode(held))
    exact = torch_encodings.encoder(cell.encoding, cell.qubits, torch.float64, cell.device)
    error = torch.linalg.vector_norm(states - exact.eager(x.double()), dim=1).max().item()
    targets = [ratio for sizes, ratio in TARGETS[cell.case].items() if cell.qubits in sizes]
    return cell._asdict() | {
        "ms": ms,
        "ratio": ms / floor_ms(cell, x, states),
        "target": min(targets, default=None),
        "correct": error <= tables.BOUNDS[cell.dtype],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--qubits", default="14,15,16,17,18,19,20,21,22,23")
    parser.add_argument("--log2-amplitudes", type=int, default=27)
    flags = parser.parse_args()
    results = [
        measure(Cell(case, dtype, n, 1 << (flags.log2_amplitudes - n), flags.backend))
        for case in TARGETS
        for dtype in tables.BOUNDS
        for n in map(int, flags.qubits.split(","))
    ]
    print(json.dumps({"log2_amplitudes": flags.log2_amplitudes, "results": results}))
    sys.exit(not all(result["correct"] for result in results))


if __name__ == "__main__":
    main()
