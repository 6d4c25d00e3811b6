"""Times qiskit-zz kernel matrices beside Qiskit's on the CPU, and beside PyTorch's on a GPU.
There it also times float32 and TF32 beside float64, and the gradient beside the matrix.

    python tests/bench/kernel_matrix.py cpu|cuda [--url URL]

Every matrix that is timed is also compared. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time

import numpy as np

import qenc

# The largest error of the float32 matrix below on a Hopper GPU, with cuBLAS's own single precision.
CUBLAS_ERROR = 1.04e-7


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


def single_against_double(client, allow_tf32):
    import torch

    x = features(10_000, 12)
    theirs, exact = median_seconds(lambda: client.kernel(x, None, "qiskit-zz", "float64"), 6)
    ours, got = median_seconds(
        lambda: client.kernel(x, None, "qiskit-zz", "float32", allow_tf32=allow_tf32), 6
    )
    error = (torch.from_dlpack(got) - torch.from_dlpack(exact)).abs().max().item()
    name, bound, target = ("TF32", 2e-3, None) if allow_tf32 else ("float32", CUBLAS_ERROR, 2)
    return report(f"10,000 x 12, {name}", ours, "its float64", theirs, error, bound, target)


def gradient_against_matrix():
    """In an engine of its own, for the sake of the pool's size. grad is on the device already."""
    import torch

    x, direction = features(10_000, 12), features(10_000, 12, seed=1) - np.pi / 2
    with qenc.connect("embedded?backend=cuda&pool-size=4GiB") as client:
        grad = client.put(np.random.default_rng(2).standard_normal((len(x), len(x))))

        def loss(step):
            matrix = client.kernel(x + step * direction, encoding="qiskit-zz")
            return (torch.from_dlpack(matrix) * torch.from_dlpack(grad)).sum().item()

        wanted = (loss(1e-6) - loss(-1e-6)) / 2e-6
        matrix, _ = median_seconds(lambda: client.kernel(x, encoding="qiskit-zz").shape, 6)
        ours, got = median_seconds(lambda: client.kernel_grad(x, None, grad, "qiskit-zz"), 6)
        error = abs(np.vdot(got[0].numpy(), direction) / wanted - 1)
    if not error <= 1e-5:
        sys.exit(f"kernel_grad is off from a finite difference by {error:.1e}")
    met = ours <= 5 * matrix
    print(
        f"10,000 x 12, float64, in 4 GiB: kernel_grad {ours * 1e3:.1f} ms, {ours / matrix:.2f}x "
        f"the matrix (target 5x at most {'met' if met else 'MISSED'}), error {error:.1e}"
    )
    return met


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
        met += [single_against_double(client, allow_tf32) for allow_tf32 in (False, True)]
        return all([*met, gradient_against_matrix()])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
