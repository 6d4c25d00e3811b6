"""The daemon's speed as a Python program in another process sees it, beside the link and PyTorch.

The batch is `amplitude`, 64 rows of 16 qubits, float32, and the last result of every timing is
checked against NumPy. On the CPU back end, the figures that need a GPU are left out.
"""

import argparse
import collections
import json
import multiprocessing
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from daemons import BUILD, Daemon, has_gpu

sys.path.insert(0, str(BUILD / "python"))
import qenc

SHAPE = (64, 1 << 16)
IN_FLIGHT = 4
WINDOW_S = 1.0
CLIENTS = 8


def batch(shape=SHAPE, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def check(states, x):
    states = states.cpu().numpy() if hasattr(states, "cpu") else np.asarray(states)
    exact = x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True)
    error = np.linalg.norm(states - exact, axis=1).max()
    if not error <= 5e-6:
        raise SystemExit(f"a timed result is wrong by {error}")


def times(call, repeats, pause_s=0):
    """The seconds of each call after a warm-up, and the last one's result."""
    for _ in range(max(repeats // 10, 3)):
        result = call()
    seconds = []
    for _ in range(repeats):
        if pause_s:
            time.sleep(pause_s)
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def median_s(call, x, repeats=100, pause_s=0):
    seconds, result = times(call, repeats, pause_s)
    check(result, x)
    return statistics.median(seconds)


def pipelined(client, x, states=None, **options):
    """Batches a second that end within a window, with a few in flight. Given x's `states`, it
    copies those and encodes nothing."""
    call = ("encode", x) if states is None else ("put", states)
    start = time.monotonic() + 0.2
    pending = collections.deque(client.submit(*call, **options) for _ in range(IN_FLIGHT))
    count = 0
    while (now := time.monotonic()) < start + WINDOW_S:
        count += now > start
        pending.popleft().result()
        pending.append(client.submit(*call, **options))
    check([future.result() for future in pending][-1], x)
    return count / WINDOW_S


def shared_batch(client, seed=0):
    x = client.empty(SHAPE)
    x[:] = batch(seed=seed)
    return x


def link_rates(torch):
    """Bytes a second from pinned memory to the GPU, and back."""
    host = torch.randn(1 << 26).pin_memory()
    device = host.cuda()
    copies = (lambda: device.copy_(host), lambda: host.copy_(device))
    return [host.nbytes / min(times(copy, 10)[0]) for copy in copies]


def duplex_rate(torch):
    """Bytes a second to the host while half as many go to the device, as when input is streamed."""
    pairs = [(host := torch.randn(size).pin_memory(), host.cuda()) for size in (1 << 23, 1 << 22)]
    (states, on_device), (x, x_on_device) = pairs
    down, up = torch.cuda.Stream(), torch.cuda.Stream()

    def copy_both_ways(batches=50):
        for _ in range(batches):
            with torch.cuda.stream(up):
                x_on_device.copy_(x, non_blocking=True)
            with torch.cuda.stream(down):
                states.copy_(on_device, non_blocking=True)
        torch.cuda.synchronize()
        return batches * states.nbytes

    seconds, moved = times(copy_both_ways, 5)
    return moved / min(seconds)


def measure_link_paths(daemon, report):
    import torch

    def with_torch():
        on_device = torch.from_numpy(x).cuda()
        states = (on_device / torch.linalg.vector_norm(on_device, dim=1, keepdim=True)).to(
            torch.complex64
        )
        torch.cuda.synchronize()
        return states

    x = batch()
    to_device, to_host = link_rates(torch)
    report("link, to the device", to_device / 1e9, "GB/s")
    report("link, to the host", to_host / 1e9, "GB/s")
    report("link, to the host with input going up", duplex_rate(torch) / 1e9, "GB/s")
    theirs = median_s(with_torch, x)
    with qenc.connect(daemon.url) as client:
        shared = shared_batch(client)
        rate = pipelined(client, shared) * x.nbytes
        report("shared input to device states, pipelined", 100 * rate / to_device, "% of link", 90)

        ours = median_s(lambda: client.encode(x), x)
        report("NumPy array to device states, PyTorch", theirs * 1e3, "ms")
        report("NumPy array to device states, qenc", ours * 1e3, "ms")
        report("NumPy array to device states, PyTorch over qenc", theirs / ours, "x", 1.5)

        states = client.encode(x)
        rate = states.nbytes / median_s(states.numpy, x)
        report("device states to a host array, one call", 100 * rate / to_host, "% of link", 80)
        rate = pipelined(client, x, states, placement="host") * states.nbytes
        report("device states to host arrays, pipelined", 100 * rate / to_host, "% of link", 80)
        rate = pipelined(client, shared, placement="host") * states.nbytes
        report("shared input to host states, pipelined", 100 * rate / to_host, "% of link", 80)


def measure_latency(daemon, backend, report):
    x = batch((1, 16))
    echo = [BUILD / "tests" / "bench_echo", f"ipc://{daemon.folder}/echo.sock"]
    echo_us, idle_us = (float(subprocess.check_output([*echo, pause])) for pause in ("0", "600"))
    report("bare nng echo, in C", echo_us, "us")
    report("bare nng echo, less 600 us of work in each", idle_us, "us")
    with qenc.connect(daemon.url) as client:
        ours_us = median_s(lambda: client.encode(x), x, 5000) * 1e6
        rested_us = median_s(lambda: client.encode(x), x, 300, pause_s=2e-3) * 1e6
    report("one row of 4 qubits, daemon", ours_us, "us")
    report("one row of 4 qubits, daemon, after 2 ms idle", rested_us, "us")
    report("one row of 4 qubits, daemon less the echo", ours_us - echo_us, "us", at_most=60)
    with qenc.connect(f"embedded?backend={backend}") as client:
        ours_us = median_s(lambda: client.encode(x), x, 5000) * 1e6
    report("one row of 4 qubits, embedded", ours_us, "us", at_most=40)


def measure_long_calls(daemon, report):
    """`amplitude` at 23 qubits, on resident rows. The routes take turns, so that drift cancels."""
    urls = daemon.url, "embedded?backend=cuda"
    for rows in 72, 128:
        x = np.tile(batch((1, 1 << 23)), (rows, 1))
        medians = {url: [] for url in urls}
        with qenc.connect(urls[0]) as far, qenc.connect(urls[1]) as near:
            routes = [(client, client.put(x)) for client in (far, near)]
            for _ in range(3):
                for url, (client, held) in zip(urls, routes, strict=True):
                    seconds, _ = times(lambda c=client, h=held: c.encode(h).release(), 20)
                    medians[url].append(statistics.median(seconds) * 1e3)
            check(far.encode(routes[0][1], rows=[rows - 1]).numpy(), x[-1:])
        through, embedded = (statistics.median(medians[url]) for url in urls)
        name = f"a call of {embedded:.1f} ms, daemon less embedded"
        report(name, through - embedded, "ms", at_most=0.1)


def one_of_many(url, seed, barrier, rates):
    with qenc.connect(url) as client:
        x = shared_batch(client, seed)
        for future in [client.submit("encode", x) for _ in range(IN_FLIGHT + 1)]:
            future.result()
        barrier.wait()
        rates.put(pipelined(client, x))


def measure_sharing(daemon, report):
    with qenc.connect(daemon.url) as client:
        alone = pipelined(client, shared_batch(client))
    context = multiprocessing.get_context("spawn")
    barrier, queue = context.Barrier(CLIENTS), context.Queue()
    for seed in range(CLIENTS):
        context.Process(target=one_of_many, args=(daemon.url, seed, barrier, queue)).start()
    rates = [queue.get(timeout=60) for _ in range(CLIENTS)]
    report("one pipelined client", alone, "batches/s")
    report("8 clients, together", 100 * sum(rates) / alone, "% of one", 90)
    report("8 clients, the slowest", 100 * min(rates) / statistics.mean(rates), "% of share", 50)


def hog(url, running, stop):
    with qenc.connect(url) as client:
        x = client.empty((4096, SHAPE[1]))
        x.reshape(-1, *SHAPE)[:] = batch()
        while not stop.is_set():
            client.encode(x).release()
            running.set()


def measure_neighbour(daemon, report):
    context = multiprocessing.get_context("spawn")
    running, stop = context.Event(), context.Event()
    process = context.Process(target=hog, args=(daemon.url, running, stop))
    x = batch((1, 16))
    with qenc.connect(daemon.url) as client:
        quiet, _ = times(lambda: client.encode(x), 2000)
        process.start()
        if not running.wait(60):
            raise SystemExit("the large client did not start")
        beside, states = times(lambda: client.encode(x), 2000)
        check(states, x)
    stop.set()
    process.join()
    report("small client's p99, alone", np.percentile(quiet, 99) * 1e6, "us")
    report("small client's p99, beside 1 GiB requests", np.percentile(beside, 99) * 1e6, "us")


def measure_holes(daemon, report):
    """No hole is large enough for the result."""
    x = batch((1, 1024))
    with qenc.connect(daemon.url) as client:
        before = median_s(lambda: client.encode(x), x, 1000)
        live = [client.put(x[0, :1]) for _ in range(200_000)]
        del live[::2]
        after = median_s(lambda: client.encode(x), x, 1000)
    report("a small encode among 100,000 holes", after / before, "times before", at_most=2)


def measure_tcp(daemon, report):
    x = batch()
    with qenc.connect(daemon.tcp_url) as client:
        seconds = median_s(lambda: client.encode(x, placement="host"), x, 10)
    report("tcp on loopback, input and states", 3 * x.nbytes / seconds / 1e9, "GB/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cuda" if has_gpu() else "cpu")
    parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
    arguments = parser.parse_args()
    figures = []

    def report(name, value, unit, at_least=None, at_most=None):
        target = f">= {at_least}" if at_least else f"<= {at_most}" if at_most else ""
        missed = bool((at_least and value < at_least) or (at_most and value > at_most))
        figures.append(dict(name=name, value=value, unit=unit, target=target, missed=missed))
        line = f"{name:50} {value:9.2f} {unit:11} {target} {'missed' * missed}"
        print(line.rstrip(), file=sys.stderr if arguments.json else sys.stdout, flush=True)

    start = time.monotonic()
    with Daemon(arguments.backend, tcp=True) as daemon:
        with qenc.connect(daemon.url) as client:
            check(client.encode(batch((1, 16))).numpy(), batch((1, 16)))
        report("start to the first result", (time.monotonic() - start) * 1e3, "ms")
        measure_latency(daemon, arguments.backend, report)
        measure_sharing(daemon, report)
        measure_neighbour(daemon, report)
        measure_tcp(daemon, report)
        measure_holes(daemon, report)
        if arguments.backend == "cuda":
            measure_link_paths(daemon, report)
            measure_long_calls(daemon, report)
    if arguments.json:
        print(json.dumps(figures))


if __name__ == "__main__":
    main()
