"""What the Python suites share: plain NumPy states, and ways to wait and to run a script."""

import os
import subprocess
import sys
import textwrap
import time

import numpy as np


def normalised(x):
    x = np.asarray(x, np.result_type(np.asarray(x), np.float64))
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def assert_close(actual, expected, tolerance=2e-6):
    actual = np.asarray(actual.cpu() if hasattr(actual, "cpu") else actual)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def eventually(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def run(*command, cwd=None, timeout=120, **environment):
    """A command's standard output. It must succeed."""
    done = subprocess.run(
        [str(word) for word in ("timeout", timeout, *command)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(script, *arguments, **environment):
    return run(sys.executable, "-c", textwrap.dedent(script), *arguments, **environment)
