"""The soak's short form."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_short_soak():
    command = [sys.executable, Path(__file__).with_name("soak.py"), "--seconds=6", "--seed=1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads(done.stdout)
    assert figures["checked"] > 100 and figures["kills"] > 20 and figures["restarts"] == 2
