"""Times index_reduce, hamming and qr on resident tensors: beside the measured read bandwidth and
PyTorch on a GPU, and beside NumPy on the CPU.

    python tests/bench/array_ops.py cpu|cuda [--url URL] [--mib 1024] [--only reductions|hamming|qr]

Times are of whole calls from Python, waited for. Every result that is timed is also checked. The
exit status is 1 if a target is missed.
"""

import argparse
import functools
import statistics
import sys
import time

import numpy as np

import qenc

ROW = 1024
BANDWIDTH_TARGET = 0.85


class NumPy:
    name, qr_target, repeats = "NumPy", 1.0, 5

    def __init__(self, size_bytes):
        self.rng = np.random.default_rng(0)
        self.read_bytes_per_s = None

    def random(self, dtype, count):
        dtype = np.dtype(dtype)
        if dtype.kind == "i":
            return self.rng.integers(256, size=count * dtype.itemsize, dtype=np.uint8).view(dtype)
        if dtype.kind == "c":
            return self.random(np.finfo(dtype).dtype, 2 * count).view(dtype)
        drawn = self.rng.standard_normal(count, np.promote_types(dtype, np.float32))
        return drawn.astype(dtype, copy=False)

    def view(self, tensor):
        return np.from_dlpack(tensor)

    def wait(self):
        pass

    def as_numbers(self, mask):
        return mask

    def reverse(self, x):
        return x[..., ::-1]

    def hamming(self, a, b):
        return np.bitwise_count((a ^ b).view(f"u{a.itemsize}")).sum(-1, dtype=np.int64)

    qr = staticmethod(np.linalg.qr)


class PyTorch:
    name, qr_target, repeats = "PyTorch", 1.1, 21

    def __init__(self, size_bytes):
        import torch

        self.torch, self.view, self.qr = torch, torch.from_dlpack, torch.linalg.qr
        self.wait = torch.cuda.synchronize
        torch.manual_seed(0)
        # Queued back to back on four times the data, so that no launch or wait is counted.
        x = self.random("float32", size_bytes)
        seconds, _ = median_seconds(lambda: [x.sum() for _ in range(10)], self)
        self.read_bytes_per_s = 10 * x.nbytes / seconds
        print(f"{torch.cuda.get_device_name()} reads {self.read_bytes_per_s / 1e9:.0f} GB/s")

    def random(self, dtype, count):
        torch, dtype = self.torch, getattr(self.torch, dtype)
        if dtype.is_floating_point or dtype.is_complex:
            return torch.randn(count, dtype=dtype, device="cuda")
        shape = [count * dtype.itemsize]
        return torch.randint(256, shape, dtype=torch.uint8, device="cuda").view(dtype)

    def as_numbers(self, mask):
        return mask.view(self.torch.uint8)

    def reverse(self, x):
        return x.flip(-1)

    def hamming(self, a, b):
        """PyTorch has no population count, so this adds bits up within each byte."""
        x = (a ^ b).view(self.torch.uint8)
        x = x - (x >> 1 & 0x55)
        x = (x & 0x33) + (x >> 2 & 0x33)
        return (x + (x >> 4) & 0x0F).sum(-1)


def median_seconds(work, rival, budget_s=0.5):
    """Also returns the last result. The first call warms up; slow work is repeated less."""
    times = []
    while len(times) < 2 or (len(times) <= rival.repeats and sum(times[1:]) < budget_s):
        result = None  # its memory is free for the next call
        rival.wait()
        start = time.perf_counter()
        result = work()
        if not isinstance(result[0] if type(result) is tuple else result, qenc.Tensor):
            rival.wait()  # qenc's calls wait by themselves
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), result


def compare(rival, case, ours, theirs, agree, read_bytes=None, target=1.0):
    """Prints one line, and returns whether its targets were met. A target of None is none."""
    our_s, result = median_seconds(ours, rival)
    their_s, wanted = median_seconds(theirs, rival)
    if not agree(result, wanted):
        sys.exit(f"{case}: the result is wrong")
    met = target is None or our_s <= target * their_s
    line = f"{case:44} {our_s * 1e3:9.3f} ms  {rival.name} {their_s * 1e3:9.3f} ms"
    line += f" {our_s / their_s:5.2f}x"
    if read_bytes and rival.read_bytes_per_s:
        share = read_bytes / our_s / rival.read_bytes_per_s
        met &= target is None or share >= BANDWIDTH_TARGET
        line += f" {share:4.0%} of read"
    print(line + ("  (no target)" if target is None else "" if met else "  MISSED"), flush=True)
    return met


def equal(rival, result, wanted):
    return bool((rival.view(result) == wanted).all())


def find(rival, op, x, axis):
    """The rival's shortest way. It leaves out the -1 for a row with no match."""
    if op == "argmax":
        return x.argmax(axis)
    if op == "argabsmax":
        return abs(x).argmax(axis)
    return x.shape[-1] - 1 - rival.reverse(rival.as_numbers(x == 0)).argmax(-1)


def reductions(client, rival, size_bytes):
    cases = [("argmax", dtype) for dtype in ("int8", "int16", "int32", "int64")]
    cases += [("argmax", dtype) for dtype in ("float16", "float32", "float64")]
    cases += [("argabsmax", dtype) for dtype in ("float32", "complex64", "complex128")]
    for op, dtype in [*cases, ("last", "float32")]:
        values = rival.random(dtype, size_bytes // np.dtype(dtype).itemsize)
        layouts = [((-1,), 0), ((-1, ROW), 1)]
        if op == "last":  # its only match comes first, so that no search can stop early
            values[values == 0] = 1
        elif dtype.startswith("int"):  # nor may it stop at a value that none can beat
            values[values == np.iinfo(dtype).max] = 0
        elif dtype == "float32":
            layouts.append(((-1, ROW), 0))
        for shape, axis in layouts:
            x = values.reshape(shape)
            if op == "last":
                x[..., 0] = 0
            held = client.put(x)
            condition = ("==", 0) if op == "last" else None
            yield compare(
                rival,
                f"{op} {dtype} {list(held.shape)} axis {axis}",
                functools.partial(client.index_reduce, held, op, axis, condition),
                functools.partial(find, rival, op, x, axis),
                functools.partial(same_magnitude, rival, x)
                if "complex" in dtype
                else functools.partial(equal, rival),
                size_bytes,
                1.0 if axis == x.ndim - 1 else None,
            )
            held.release()


def same_magnitude(rival, x, result, wanted):
    """The rival rounds magnitudes, so it may take a near tie the other way."""
    rows = x.reshape(-1, x.shape[-1])
    every = list(range(len(rows)))
    ours, theirs = (abs(rows[every, found.reshape(-1)]) for found in (rival.view(result), wanted))
    return bool((ours >= theirs * (1 - 4 * float(np.finfo(f"c{x.itemsize}").eps))).all())


def hamming(client, rival, size_bytes):
    agree = functools.partial(equal, rival)
    for dtype in "int8", "int64":
        values = [rival.random(dtype, size_bytes // np.dtype(dtype).itemsize) for _ in "ab"]
        for shape in (-1,), (-1, ROW):
            a, b = (x.reshape(shape) for x in values)
            with client.put(a) as held_a, client.put(b) as held_b:
                yield compare(
                    rival,
                    f"hamming {dtype} {list(a.shape)}",
                    functools.partial(client.hamming, held_a, held_b, -1),
                    functools.partial(rival.hamming, a, b),
                    agree,
                    2 * size_bytes,
                )
    codes = rival.random("int64", 2048 * 16).reshape(-1, 16)
    ours = functools.partial(client.hamming, client.put(codes[:, None]), client.put(codes), -1)
    theirs = functools.partial(rival.hamming, codes[:, None], codes)
    yield compare(rival, "hamming, all pairs of 2048 x 1024 bits", ours, theirs, agree, target=None)


def factors_hold(rival, a, result, wanted):
    q, r = map(rival.view, result)
    bound = 4 * float(np.finfo(result[0].dtype).eps) * max(a.shape[-2:])
    probe = rival.random(result[0].dtype.name, q.shape[-1]).reshape(-1, 1)
    return (
        (q.shape, r.shape) == (wanted[0].shape, wanted[1].shape)
        and abs(q @ r - a).max() <= bound * abs(a).max()
        and abs(q.conj().mT @ (q @ probe) - probe).max() <= bound * abs(probe).max()
    )


def qr(client, rival, size_bytes):
    shapes = [(256, 256), (1024, 1024), (65536, 64), (64, 16384), (1024, 16, 16), (64, 128, 128)]
    for dtype in "float32", "float64", "complex64", "complex128":
        count = size_bytes // np.dtype(dtype).itemsize
        # A square of that size would take NumPy minutes.
        whole = [(int(count**0.5),) * 2, (count // 256, 256)] if rival.read_bytes_per_s else []
        for shape in shapes + whole:
            a = rival.random(dtype, int(np.prod(shape))).reshape(shape)
            with client.put(a) as held:
                yield compare(
                    rival,
                    f"qr {dtype} {list(shape)}",
                    functools.partial(client.qr, held),
                    functools.partial(rival.qr, a),
                    functools.partial(factors_hold, rival, a),
                    target=rival.qr_target,
                )


def main():
    parts = {"reductions": reductions, "hamming": hamming, "qr": qr}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["cpu", "cuda"])
    parser.add_argument("--url", help="a daemon with that back end (default: embedded)")
    parser.add_argument("--mib", type=int, default=1024, help="the size of an operand")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    size_bytes = arguments.mib << 20
    embedded = f"embedded?backend={arguments.backend}&pool-size={8 * arguments.mib + 512}MiB"
    with qenc.connect(arguments.url or embedded) as client:
        if client.info()["backend"] != arguments.backend:
            sys.exit(f"the daemon's back end is not {arguments.backend}")
        rival = (NumPy if arguments.backend == "cpu" else PyTorch)(size_bytes)
        chosen = [parts[arguments.only]] if arguments.only else parts.values()
        results = [met for part in chosen for met in part(client, rival, size_bytes)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
