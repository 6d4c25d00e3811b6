"""Times qiskit-zz kernel matrices beside Qiskit's on the CPU, and beside PyTorch's on a GPU.

    python tests/bench/kernel_matrix.py cpu|cuda [--url URL]

Every matrix that is timed is also compared. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time

import numpy as np

import qenc


def median_seconds(work, repeats):
    """Also returns the last result. The first call warms up, unless it is the only one."""
    times = []
    for _ in range(repeats):
        result = None  # its memory is free for the next call
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


def report(case, ours, rival, theirs, error, bound, target):
    if not error <= bound:
        sys.exit(f"{case}: qenc's matrix is off by {error:.1e}")
    met = target is None or theirs / ours >= target
    verdict = "no target" if target is None else f"target {target}x {'met' if met else 'MISSED'}"
    print(
        f"{case}: qenc {ours * 1e3:.1f} ms, {rival} {theirs * 1e3:.1f} ms, {theirs / ours:.2f}x "
        f"({verdict}), qenc's error {error:.1e}"
    )
    return met


def features(rows, width, seed=0):
    return np.random.default_rng(seed).uniform(0, np.pi, (rows, width))


def against_qiskit(client):
    from qiskit.circuit.library import zz_feature_map
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    x = features(1000, 10)
    ours, got = median_seconds(lambda: client.kernel(x, encoding="qiskit-zz").numpy(), 8)
    # Without enforce_psd, Qiskit skips an eigendecomposition that qenc does not do either.
    kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(10), enforce_psd=False)
    theirs, wanted = median_seconds(lambda: kernel.evaluate(x), 1)
    return report("1,000 x 10, float64", ours, "Qiskit", theirs, abs(got - wanted).max(), 1e-10, 50)


def against_torch(client, dtype, with_y):
    """qenc starts from features on the host, and PyTorch from states on the device."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    x = features(10_000, 12)
    y = features(10_000, 12, seed=1) if with_y else None

    def states(rows):
        encoded = client.encode(rows, "qiskit-zz", dtype="complex128")
        return torch.from_dlpack(encoded).clone()

    def product_and_magnitude():
        matrix = (a @ b.mH).abs().square_()
        torch.cuda.synchronize()
        return matrix

    a = states(x)
    b = states(y) if with_y else a
    exact = product_and_magnitude()
    if dtype == "float32":
        a, b = a.cfloat(), b.cfloat()
    theirs, their_matrix = median_seconds(product_and_magnitude, 6)
    ours, got = median_seconds(lambda: client.kernel(x, y, "qiskit-zz", dtype), 6)
    # Two single-precision matrices each have their own error, so both are held against double.
    error, their_error = (
        (m - exact).abs().max().item() for m in (torch.from_dlpack(got), their_matrix)
    )
    case = f"10,000 x 12{' with y' if with_y else ''}, {dtype}"
    bound = 1e-10 if dtype == "float64" else 2e-5
    return report(
        case,
        ours,
        f"PyTorch (error {their_error:.1e})",
        theirs,
        error,
        bound,
        None if with_y else 1,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["cpu", "cuda"])
    parser.add_argument("--url", help="a daemon with that back end; default: embedded")
    arguments = parser.parse_args()
    with qenc.connect(arguments.url or f"embedded?backend={arguments.backend}") as client:
        if (backend := client.info()["backend"]) != arguments.backend:
            sys.exit(f"the daemon's back end is {backend}")
        if backend == "cpu":
            return against_qiskit(client)
        cases = [(dtype, with_y) for with_y in (False, True) for dtype in ("float64", "float32")]
        met = [against_torch(client, *case) for case in cases]
        return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
