"""What the deployment tests share."""

import contextlib
import re
import subprocess
import time

import numpy as np

from daemons import DIGITS, ROOT

DEPLOY = ROOT / "deploy"


def run(*command, timeout=120, **options):
    """Returns what a command prints, on both streams. It has to succeed."""
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == 0, done.stdout[-8000:]
    return done.stdout


@contextlib.contextmanager
def running(*command, **options):
    """A process that ends with the block, or with this process."""
    with subprocess.Popen(("setpriv", "--pdeathsig", "KILL", *command), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        time.sleep(0.02)


def assert_encodes_the_digits(path):
    pixels = np.loadtxt(DIGITS, delimiter=",", skiprows=1)[:, :64]
    expected = pixels / np.linalg.norm(pixels, axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(path), expected, rtol=0, atol=1e-6)


def dockerfile_stages():
    """Each stage's instructions as (keyword, rest), from its FROM on."""
    text = (DEPLOY / "docker" / "Dockerfile").read_text().replace("\\\n", "")
    stages = {}
    for stage in re.split(r"^(?=FROM )", text, flags=re.M)[1:]:
        base, name = re.match(r"FROM (\S+) AS (\S+)", stage).groups()
        stages[name] = [("FROM", base), *re.findall(r"^([A-Z]+) (.*)", stage, flags=re.M)[1:]]
    return stages
