"""What the Python layer and the loader cost: python tests/bench/loader.py

Reports a small call's latency and then, through a daemon and embedded, for `amplitude` batches
from resident data: the loader's rate, what it adds to a 1 ms training step (and what a call for
each batch adds), and memory on both sides over a long run.
Exits with 1 if a target is missed; the loader's apply to a GPU.
"""

import argparse
import itertools
import os
import statistics
import sys
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from daemons import BUILD, Daemon, has_gpu

sys.path.insert(0, str(BUILD / "python"))
import numpy as np
import torch

import qenc

BATCH_ROWS = 64
missed = []


def report(what, value, unit, target=None, met=True):
    verdict = f"target {target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"{what:<60}{value:>14,.2f} {unit:<9}{verdict}", flush=True)
    if target and not met:
        missed.append(what)


def batches(loader):
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        yield from loader


def seconds_for(items, count, step=lambda states: None):
    if has_gpu():
        torch.cuda.synchronize()
    start = time.perf_counter()
    for states in itertools.islice(items, count):
        step(states)
    if has_gpu():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def latency(route, client):
    x = np.ones((1, 16), np.float32)
    us = statistics.median(timeit.repeat(lambda: client.encode(x), number=200, repeat=15)) / 200e-6
    report(f"{route}: one row of 4 qubits", us, "us", route == "embedded" and "< 40", us < 40)


def training_step(qubits):
    """A step that reads its whole batch and keeps the GPU busy for about 1 ms."""
    weights = torch.randn(2 << qubits, 16, device="cuda")
    square = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)

    def step(states, products):
        torch.view_as_real(states).flatten(1) @ weights
        for _ in range(products):
            square[:2048] @ square

    fixed = itertools.repeat(torch.randn(BATCH_ROWS, 1 << qubits, dtype=torch.cfloat).cuda())
    seconds_for(fixed, 100, lambda states: step(states, 10))
    times = {n: seconds_for(fixed, 20, lambda s, n=n: step(s, n)) / 20 for n in range(5, 14)}
    products = min(times, key=lambda n: abs(times[n] - 1e-3))
    return fixed, lambda states: step(states, products)


def lock_step(client, data):
    """Each batch by a call of its own, made when the step needs it."""
    held, random = client.put(data), np.random.default_rng(0)
    while True:
        yield torch.from_dlpack(
            client.encode(held, rows=random.integers(len(data), size=BATCH_ROWS))
        )


def step_overhead(route, source, count, fixed, step, target=None):
    """With the host running ahead, and waiting after each step as one that logs its loss does."""

    def waiting_step(states):
        step(states)
        torch.cuda.current_stream().synchronize()

    for style, run in (("queued", step), ("waited for", waiting_step)):
        pairs = [
            (seconds_for(fixed, count, run), seconds_for(source, count, run)) for _ in range(5)
        ]
        ms = statistics.median(alone for alone, _ in pairs) / count * 1e3
        added = statistics.median(fed / alone - 1 for alone, fed in pairs) * 100
        report(
            f"{route}: added to a {ms:.2f} ms step, {style}",
            added,
            "%",
            target and f"<= {target}",
            target and added <= target,
        )


def footprint(client, pids):
    """Resident MiB of each process, then the pool's MiB in use, once releases have arrived."""
    time.sleep(0.2)
    pool = client.info()["pool_used_bytes"]
    pages = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids.values()]
    sizes = dict(zip(pids, np.multiply(pages, os.sysconf("SC_PAGESIZE")), strict=True))
    sizes["pool"] = pool
    if has_gpu():
        sizes["GPU"] = -torch.cuda.mem_get_info()[0]
    return {name: size / 2**20 for name, size in sizes.items()}


def long_run(route, loader, count, pids):
    seconds_for(batches(loader), count // 10)
    before = footprint(loader.client, pids)
    rate = count * BATCH_ROWS / seconds_for(batches(loader), count)
    report(f"{route}: loader", rate, "states/s", has_gpu() and ">= 1e6", rate >= 1e6)
    for name, size in footprint(loader.client, pids).items():
        growth = size - before[name]
        report(f"{route}: {name} memory over {count:,} batches", growth, "MiB", "< 8", growth < 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=16 if has_gpu() else 8)
    parser.add_argument("--rows", type=int, default=16_384, help="in the data set")
    parser.add_argument("--batches", type=int, default=100_000, help="in the long run")
    arguments = parser.parse_args()
    backend = "cuda" if has_gpu() else "cpu"
    print(torch.cuda.get_device_name() if has_gpu() else "no GPU: the training step is skipped")

    data = torch.rand(arguments.rows, 1 << arguments.qubits, device=backend)
    training = training_step(arguments.qubits) if has_gpu() else None
    with Daemon(backend) as daemon:
        for route, url in (("daemon", daemon.url), ("embedded", f"embedded?backend={backend}")):
            with qenc.connect(url) as client:
                latency(route, client)
                loader = qenc.Loader(data, batch_size=BATCH_ROWS, shuffle=True, client=client)
                assert loader.resident
                pids = {"job": os.getpid(), "daemon": daemon.process.pid}
                long_run(route, loader, arguments.batches, pids)
                if training:
                    step_overhead(route, loader, len(loader), *training, target=6)
                    calls = lock_step(client, data)
                    step_overhead(f"{route}, lock step", calls, len(loader), *training)
                    calls.close()
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
