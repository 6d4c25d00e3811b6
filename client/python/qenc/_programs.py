"""The `qenc` and `qencd` commands of a wheel: each becomes the program that it carries."""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def qenc() -> NoReturn:
    _become("qenc")


def qencd() -> NoReturn:
    _become("qencd")
