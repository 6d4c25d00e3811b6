"""Peak memory and speed of `qenc encode` on large files. It fails if a run passes 512 MiB.

    python tests/bench/command_memory.py [--gigabytes 2] [--url URL] [--folder DIR]

It needs NumPy, and three times the file's size free in the folder.
"""

import argparse
import concurrent.futures
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BUILD = Path(os.getenv("QENC_BUILD_DIR") or Path(__file__).parents[2] / "build")
LIMIT_MIB = 512
WIDTH = 1024
# Every file repeats these rows. They are prime in number, so a misplaced chunk shows.
PERIOD = 251


def pattern():
    return np.random.default_rng(0).standard_normal((PERIOD, WIDTH), np.float32)


def write_npy(path, size, fortran_order):
    rows, repeats = pattern(), max(size // pattern().nbytes, 1)
    header = {"descr": "<f4", "fortran_order": fortran_order, "shape": (repeats * PERIOD, WIDTH)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for part in (np.tile(c, repeats) for c in rows.T) if fortran_order else [rows] * repeats:
            file.write(part.tobytes())
    return repeats * PERIOD


def write_csv(path, size):
    text = io.BytesIO()
    np.savetxt(text, pattern(), fmt="%.9g", delimiter=",")
    repeats = max(size // text.tell(), 1)
    with path.open("wb") as file:
        for _ in range(repeats):
            file.write(text.getbuffer())
    return repeats * PERIOD


def write_indices(path, size):
    """A tiny input with a wide output: 20 qubits are 8 MiB a row."""
    rows = max(size >> 23, 1)
    np.save(path, np.arange(rows))
    return rows


def check_amplitudes(path, rows):
    states = np.load(path, mmap_mode="r")
    expected = pattern() / np.linalg.norm(pattern(), axis=1, keepdims=True)
    return states.shape == (rows, WIDTH) and all(
        np.abs(states[first : first + PERIOD] - expected).max() < 1e-6
        for first in range(0, rows, PERIOD)
    )


def check_one_hot(path, rows):
    states = np.load(path, mmap_mode="r")
    return [np.flatnonzero(state).tolist() for state in states] == [[i] for i in range(rows)]


CASES = [
    (".npy", write_npy, [False], "-e amplitude", check_amplitudes),
    (".npy, Fortran order", write_npy, [True], "-e amplitude", check_amplitudes),
    ("CSV", write_csv, [], "-e amplitude", check_amplitudes),
    ("wide output", write_indices, [], "-e basis -n 20", check_one_hot),
]


def measure(line):
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return status == 0, usage.ru_maxrss / 1024, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--url", default="embedded")
    parser.add_argument("--folder")
    args = parser.parse_args()
    print(f"{'':20} {'in, GB':>7} {'out, GB':>8} {'seconds':>8} {'peak MiB':>9}")
    passed = True
    # A child's peak starts from its parent's, so the arrays stay in another process.
    with (
        tempfile.TemporaryDirectory(dir=args.folder) as folder,
        concurrent.futures.ProcessPoolExecutor(1) as worker,
    ):
        source, result = Path(folder, "in.npy"), Path(folder, "out.npy")
        for name, write, extra, options, check in CASES:
            rows = worker.submit(write, source, int(args.gigabytes * 1e9), *extra).result()
            line = [BUILD / "bin/qenc", "--url", args.url, "encode", source, "-o", result]
            succeeded, peak, seconds = measure([*line, *options.split()])
            if not succeeded or not worker.submit(check, result, rows).result():
                sys.exit(f"{name}: the result is missing or wrong")
            sizes = [path.stat().st_size / 1e9 for path in (source, result)]
            verdict = "" if peak < LIMIT_MIB else f"  over {LIMIT_MIB}"
            print(f"{name:20} {sizes[0]:7.2f} {sizes[1]:8.2f} {seconds:8.1f} {peak:9.0f}{verdict}")
            passed &= peak < LIMIT_MIB
            result.unlink()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
