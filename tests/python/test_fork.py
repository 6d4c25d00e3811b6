"""A forked child keeps the values that it inherited, and their memory comes back when it ends.

Each case is a process of its own, since this one has threads and frameworks that dislike forks."""

import textwrap
from pathlib import Path

import pytest

from checks import run_python

PRELUDE = """
import multiprocessing, os, signal, subprocess, sys, threading
import numpy as np
import qenc
from checks import eventually

client = qenc.connect()

def filled(value, size=1000):
    return client.put(np.full(size, value, np.float64), placement="host").numpy()

def churn():
    '''Overwrites whatever memory the engine has got back.'''
    client.info()
    return [filled(-1) for _ in range(8)]

def leases():
    return client.info()["lease_count"]

class Child:
    '''Forks. The child calls `first`, waits until it is told to go on, and prints `then()`.'''

    def __init__(self, then, first=lambda: None):
        cue, self.cue = os.pipe()
        ready, readied = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self.cue)
            os.dup2(cue, 0)
            first()
            os.closerange(3, 1024)
            os.read(0, 1)
            print(then(), flush=True)
            os._exit(0)
        os.close(readied)
        os.read(ready, 1)
        os.close(ready)
        os.close(cue)

    def finish(self):
        os.write(self.cue, b"x")
        os.close(self.cue)
        assert os.waitpid(self.pid, 0)[1] == 0
"""


def run_case(script, url, *arguments):
    return run_python(
        PRELUDE + textwrap.dedent(script), *arguments, cwd=Path(__file__).parent, QENC_URL=url
    ).split()


def test_children_save_the_arrays_that_they_were_given(url, tmp_path):
    script = """
        context = multiprocessing.get_context("fork")
        go = context.Event()
        def save(path, states):
            go.wait()
            np.save(path, states)
        children = []
        for i in range(8):
            arguments = (f"{sys.argv[1]}/{i}.npy", client.encode([i], "basis", 10).numpy())
            children.append(context.Process(target=save, args=arguments))
            children[-1].start()
            del arguments
            # The parent's own results must not suffer from the fork either.
            assert all((array == -1).all() for array in churn())
        go.set()
        for i, child in enumerate(children):
            child.join()
            print(*np.flatnonzero(np.load(f"{sys.argv[1]}/{i}.npy")))
    """
    assert run_case(script, url, tmp_path) == list("01234567")


@pytest.mark.parametrize("ending", ["exit", "kill", "exec"])
def test_memory_comes_back_unasked_when_the_child_ends(start_daemon, ending):
    script = """
        array = filled(7)
        def run_another_program():
            os.execvp("cat", ["cat"])
        child = Child(run_another_program if sys.argv[1] == "exec" else lambda: "")
        del array
        print(leases(), flush=True)
        if sys.argv[1] == "kill":
            os.kill(child.pid, signal.SIGKILL)
        else:
            os.write(child.cue, b"x")
        # The client that holds the lease is idle, and nobody has waited for the child.
        subprocess.run([sys.executable, "-c", sys.argv[2]], check=True)
    """
    watch = """
        import time, qenc
        deadline = time.monotonic() + 10
        while qenc.info()["lease_count"] and time.monotonic() < deadline:
            time.sleep(0.01)
        print(qenc.info()["lease_count"])
    """
    assert run_case(script, start_daemon().url, ending, textwrap.dedent(watch)) == ["1", "0"]


def test_a_grandchild_keeps_its_values_after_the_child_has_gone(start_daemon):
    script = """
        array = filled(7)
        def leave_a_child():
            if os.fork():
                os._exit(0)
        child = Child(lambda: array.mean(), first=leave_a_child)
        os.waitpid(child.pid, 0)
        del array
        churn()
        os.write(child.cue, b"x")
        eventually(lambda: leases() == 0)
    """
    assert run_case(script, start_daemon().url) == ["7.0"]


def test_a_long_lived_worker_keeps_only_what_it_inherited(start_daemon):
    script = """
        filled(1)
        array = filled(7)
        worker = Child(lambda: array.mean())
        del array
        for value in range(20):
            later = filled(value)
            Child(lambda: "").finish()
        del later
        print(leases(), flush=True)
        worker.finish()
        print(leases())
    """
    assert run_case(script, start_daemon().url) == ["1", "7.0", "0"]


@pytest.mark.parametrize("ending", ["close", "exit"])
def test_a_child_outlasts_its_parents_client(start_daemon, ending):
    script = """
        array = filled(7)
        child = Child(lambda: array.mean())
        del array
        churn()
        if sys.argv[1] == "close":
            client.close()
            client = qenc.connect()
            eventually(lambda: leases() == 0)
            churn()
            child.finish()
    """
    assert run_case(script, start_daemon().url, ending) == ["7.0"]


def test_a_child_maps_no_region_that_it_has_no_array_in(start_daemon):
    script = """
        def regions():
            return open("/proc/self/maps").read().count("qenc-region")
        filled(1, 1 << 20)
        print(regions() > 0, flush=True)
        Child(regions).finish()
    """
    assert run_case(script, start_daemon().url) == ["True", "0"]


def test_nor_does_one_that_is_forked_while_other_threads_call(start_daemon):
    script = """
        def call():
            while True:
                client.put(np.ones(1 << 14)).release()
        for _ in range(3):
            threading.Thread(target=call, daemon=True).start()
        mapping = 0
        for _ in range(500):
            if (pid := os.fork()) == 0:
                os._exit("qenc-region" in open("/proc/self/maps").read())
            mapping += os.waitpid(pid, 0)[1] != 0
        print("qenc-region" in open("/proc/self/maps").read(), mapping, flush=True)
        os._exit(0)
    """
    assert run_case(script, start_daemon().url) == ["True", "0"]


def test_a_full_quota_is_put_down_to_the_child(start_daemon):
    script = """
        array = client.empty(12 << 20, "uint8")
        child = Child(lambda: "")
        del array
        try:
            client.empty(12 << 20, "uint8")
        except qenc.ResourceExhaustedError as error:
            print("kept for forked children" in str(error), flush=True)
        child.finish()
        print(client.empty(12 << 20, "uint8").size >> 20)
    """
    daemon = start_daemon(pool_size="16MiB", host_pool_size="16MiB")
    assert run_case(script, daemon.url) == ["True", "12"]


def test_forks_beside_busy_threads_neither_hang_nor_leak(start_daemon):
    script = """
        def work():
            while not done.is_set():
                assert (filled(3) == 3).all()
        def tokens():
            return subprocess.getoutput(f"ls -l /proc/{os.getpid()}/fd").count("qenc-fork")
        done = threading.Event()
        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(40):
            # With a preexec_fn, subprocess calls fork and not vfork.
            subprocess.run("true", preexec_fn=int, check=True)
        done.set()
        for thread in threads:
            thread.join()
        print(leases(), tokens())
    """
    assert run_case(script, start_daemon().url) == ["0", "0"]
