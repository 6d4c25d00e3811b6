"""Times qenc beside PyTorch and Apache Mahout QDP on the kernels' grid, as JSON, one cell a line.

    python tests/bench/peers.py compile    fills Inductor's cache; it times nothing
    python tests/bench/peers.py time       needs the GPU to itself

Both take the most telling cells first and stop at --seconds. `time` leaves out what is not compiled
by then. Contenders run in worker processes, so that a crash costs one cell.
"""

import argparse
import collections
import hashlib
import importlib.metadata
import importlib.util
import itertools
import json
import multiprocessing.connection
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from daemons import BUILD

# In the order of how near a peer may come.
CASES = "amplitude,basis,phase,angle,amplitude-padded,iqp-z,iqp,qiskit-zz"
QUBITS = "16,4,12,24,8,20,27,13"
CACHE = Path(os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor")))
MOST_CRASHES = 2  # of one contender at one size; each costs a new process
TIMING_WORKERS = 6  # they load compiled code side by side, and take turns on the device


class Cell(NamedTuple):
    case: str
    dtype: str
    qubits: int
    rows: int
    device: str

    @property
    def encoding(self):
        return self.case.removesuffix("-padded")

    @property
    def width(self):
        n = self.qubits
        widths = {"amplitude": 1 << n, "amplitude-padded": (784 << n) // 1024, "basis": 1}
        return (widths | {"iqp": n * (n + 1) // 2}).get(self.case, n)


def compiled_mark(cell):
    """A file that exists if this PyTorch has compiled the cell from today's source."""
    source = Path(__file__).with_name("torch_encodings.py").read_text()
    key = repr((cell, source, importlib.metadata.version("torch")))
    return CACHE / f"{hashlib.sha256(key.encode()).hexdigest()}.done"


def work(connection, lock_path):
    import contenders

    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    contenders.serve(connection, lock_path)


def answers(jobs, workers, seconds, lock_path):
    """Yields each job with its answer, as they come."""
    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + seconds
    waiting, busy, crashes = collections.deque(jobs), {}, collections.Counter()

    def kind(cell, contender):
        return cell.qubits, contender

    def give_next(pipe=None, process=None):
        while waiting and crashes[kind(*waiting[0])] >= MOST_CRASHES:
            yield waiting.popleft(), {"skipped": "its process crashed too often"}
        if waiting and not process:
            pipe, theirs = context.Pipe()
            process = context.Process(target=work, args=(theirs, lock_path), daemon=True)
            process.start()
            theirs.close()
        if waiting:
            busy[pipe] = process, waiting.popleft()
            pipe.send(busy[pipe][1])
        elif process:
            process.kill()

    for _ in range(workers):
        yield from give_next()
    while busy and (left := deadline - time.monotonic()) > 0:
        for pipe in multiprocessing.connection.wait(list(busy), left):
            process, job = busy.pop(pipe)
            try:
                answer = pipe.recv()
            except (EOFError, ConnectionError):
                process.join()
                crashes[kind(*job)] += 1
                answer, process = {"failed": f"its process ended with {process.exitcode}"}, None
            yield job, answer
            yield from give_next(pipe, process)
    for process, job in busy.values():
        process.kill()
        waiting.appendleft(job)
    yield from ((job, {"skipped": "out of time"}) for job in waiting)


def report(cell, contender, answer):
    line = {"case": cell.case, "dtype": cell.dtype, "qubits": cell.qubits, "rows": cell.rows}
    print(json.dumps(line | {"contender": contender} | answer), flush=True)


def compile_cells(cells, seconds, workers):
    jobs = [(cell, "compiled") for cell in cells if not compiled_mark(cell).exists()]
    for job, answer in answers(jobs, workers or len(os.sched_getaffinity(0)), seconds, None):
        if not answer:
            compiled_mark(job[0]).touch()
        report(*job, answer)


def reason_to_skip(cell, contender):
    if contender == "compiled" and not compiled_mark(cell).exists():
        return "not compiled"
    if contender == "qdp" and cell.case == "qiskit-zz":
        return "it has no such encoding"
    if contender == "qdp" and not (cell.device == "cuda" and importlib.util.find_spec("qumat_qdp")):
        return "it needs a GPU and the package qumat-qdp"
    return None


def time_cells(cells, seconds, workers):
    # Loading and tuning compiled code is the slowest part, so it gets the time that is left.
    everything = [(cell, name) for cell in cells for name in ("qenc", "eager", "qdp")]
    everything += [(cell, "compiled") for cell in cells]
    jobs = []
    for job in everything:
        if reason := reason_to_skip(*job):
            report(*job, {"skipped": reason})
        else:
            jobs.append(job)
    for job, answer in answers(jobs, workers or TIMING_WORKERS, seconds, CACHE / "timing.lock"):
        report(*job, answer)


def main():
    steps = {"compile": compile_cells, "time": time_cells}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=steps)
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--cases", default=CASES)
    parser.add_argument("--qubits", default=QUBITS)
    parser.add_argument("--dtypes", default="complex64,complex128")
    parser.add_argument("--log2-amplitudes", type=int, default=27)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--workers", type=int)
    flags = parser.parse_args()

    sizes = [n for n in map(int, flags.qubits.split(",")) if n <= flags.log2_amplitudes]
    grid = itertools.product(flags.dtypes.split(","), sizes, flags.cases.split(","))
    cells = [
        Cell(case, dtype, n, 1 << (flags.log2_amplitudes - n), flags.backend)
        for dtype, n, case in grid
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers are the pool
    if flags.backend == "cuda":
        os.environ["OMP_NUM_THREADS"] = "1"
    steps[flags.step](cells, flags.seconds, flags.workers)


if __name__ == "__main__":
    main()
