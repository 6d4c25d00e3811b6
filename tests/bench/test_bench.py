"""The benchmarks still run, and their peers give qenc's states. No speed is asserted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).with_name("run")
TINY = "--backend cpu --qubits 4,14 --dtypes complex64 --log2-amplitudes 15"


def run(*arguments, status=0, **environment):
    done = subprocess.run(
        [sys.executable, RUN, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_peers_agree_with_qenc_and_saved_results_render_again(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("matplotlib")
    saved, chart = tmp_path / "bench.json", tmp_path / "chart.svg"
    parts = [f"kernels {TINY}", f"compile {TINY} --workers 1", f"peers {TINY} --workers 1"]
    # Inductor would take minutes, so what is written for it runs as it stands.
    environment = {"TORCHDYNAMO_DISABLE": "1", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    printed = run("--output", saved, *parts, **environment)

    timed = [r for r in json.loads(saved.read_text())["peers"]["records"] if "ms" in r]
    assert len(timed) == 8 * 2 * 3, printed  # cases, sizes, and all contenders but QDP
    assert all(result["error"] < 1e-2 for result in timed), printed
    assert run("--show", saved, "--chart", chart) == printed
    assert "PyTorch, compiled" in chart.read_text()


def test_a_kernel_of_several_steps_is_timed_whole(tmp_path):
    flags = "--backend cpu --cases angle --dtypes complex64 --qubits 4 --log2-amplitudes 26"
    printed = run("--output", tmp_path / "bench.json", f"kernels {flags}")
    assert "`angle`" in printed and "WRONG" not in printed


def test_whole_calls_agree_with_pytorch(tmp_path):
    pytest.importorskip("torch")
    part = "whole-calls --backend cpu --qubits 14 --log2-amplitudes 15"
    printed = run("--output", tmp_path / "bench.json", part)
    assert "WRONG" not in printed and "of 4 targets are met" in printed


def test_cpu_peers_agree_with_qenc(tmp_path):
    pytest.importorskip("qiskit")
    pytest.importorskip("pennylane")
    printed = run("--output", tmp_path / "bench.json", "cpu-peers --log2-amplitudes 12")
    assert "not measured" not in printed
    assert printed.count("over qenc") == printed.count("peak memory") == 3


def test_the_qiskit_network_agrees_with_its_reference(tmp_path):
    pytest.importorskip("qiskit_machine_learning")
    printed = run("--output", tmp_path / "bench.json", "qiskit-qnn --qubits 2 --rows 2")
    assert "Qiskit over `EstimatorGradient`" in printed


@pytest.mark.skipif(not os.getenv("QENC_LONG_TESTS"), reason="set QENC_LONG_TESTS=1")
def test_the_pennylane_devices_train_alike_and_their_curves_are_drawn(tmp_path):
    pytest.importorskip("pennylane_lightning")
    image = pytest.importorskip("matplotlib.image")
    curves, chart = tmp_path / "curves.json", tmp_path / "chart.png"
    part = f"frameworks --rows 2 --qubits 2 --seconds 0 --steps 2 --curves {curves}"
    printed = run("--output", tmp_path / "bench.json", part)
    assert printed.count("the fastest peer over qenc.qubit") == 2
    subprocess.run([sys.executable, RUN.with_name("frameworks.py"), "--chart", chart, curves])
    assert image.imread(chart).std() > 0


def test_a_failed_part_is_recorded_and_the_next_one_runs(tmp_path):
    parts = ["cpu-kernels --cases none", f"kernels {TINY} --cases basis"]
    printed = run("--output", tmp_path / "bench.json", *parts, status=1)
    assert "its exit status was 1" in printed
    assert "| `basis` |" in printed


def test_circuits_agree_with_their_peer_in_jax(tmp_path):
    pytest.importorskip("jax")
    tiny = "--log2-amplitudes 8 --qubits 4 --dtypes float32 --peer-qubits 3 --peers jax-blocks"
    part = f"circuits --backend cpu --sections floor,peers {tiny}"
    printed = run("--output", tmp_path / "bench.json", part)
    assert "not measured" not in printed
    assert printed.count("x the floor") == 2
    assert "the fastest peer, jax-blocks" in printed
