"""Whole jobs on the digits: the training example, two torchrun ranks and two Ray workers."""

import re
import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import qenc
from checks import assert_close, normalised, run
from daemons import DIGITS, ROOT, free_port
from manual.pages import blocks_of


@pytest.fixture(scope="module")
def offline_python():
    """Starts Python with loopback as its only network: both launchers look for other hosts."""
    command = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    if subprocess.run([*command, "true"]).returncode != 0:
        pytest.skip("needs user namespaces and iproute2")
    return (*command, sys.executable)


def test_the_training_example_learns(capsys):
    runpy.run_path(str(DIGITS.with_name("train_digits.py")), run_name="__main__")
    assert float(re.search(r"accuracy (\S+)", capsys.readouterr().out)[1]) > 0.85


def test_each_torchrun_rank_uses_its_own_daemon(
    offline_python, start_daemon, tmp_path_factory, monkeypatch
):
    folder = tmp_path_factory.mktemp("run")
    (folder / "qenc").mkdir()
    urls = [start_daemon(socket_path=folder / "qenc" / f"qenc{gpu}.sock").url for gpu in (0, 1)]
    monkeypatch.delenv("QENC_URL")
    output = run(
        *(*offline_python, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={free_port()}"),
        DIGITS.with_name("train_torchrun.py"),
        XDG_RUNTIME_DIR=folder,
        CUDA_VISIBLE_DEVICES="",
        GLOO_SOCKET_IFNAME="lo",
    )
    reports = sorted(re.findall(r"rank (\d): (\d+) rows, accuracy (\S+), through (\S+)", output))
    assert [(rows, url) for _, rows, _, url in reports] == [("899", urls[0]), ("898", urls[1])]
    assert all(float(accuracy) > 0.9 for _, _, accuracy, _ in reports)


def test_ray_encode_takes_a_list_column_and_keeps_the_rest():
    batch = {"name": np.array(["a", "b"]), "x": pd.Series([[3, 4], [5, 12]]).to_numpy()}
    encoded = qenc.ray.Encode(columns="x", dtype="float32")(batch)
    assert list(encoded) == ["name", "state"]
    assert_close(encoded["state"], normalised([[3, 4], [5, 12]]))
    with pytest.raises(qenc.InvalidArgumentError, match="column 'name'"):
        qenc.ray.Encode()(batch)


def test_two_ray_workers_encode_parquet(offline_python, start_daemon, tmp_path):
    pytest.importorskip("ray")
    daemon = start_daemon()
    digits = pd.read_csv(DIGITS).assign(label=range(1797))
    (tmp_path / "in").mkdir()
    for part in range(4):
        digits[part::4].to_parquet(tmp_path / "in" / f"{part}.parquet", index=False)
    # The manual's block runs here, where Ray has no network to reach.
    [block] = [b for b in blocks_of(ROOT / "docs" / "training.md") if "ray.data" in b.code]
    reader = tmp_path / "reader"
    (reader / "in").mkdir(parents=True)
    pd.DataFrame({"x": [0.5], "label": [7]}).to_parquet(reader / "in" / "0.parquet")
    # Without this file Ray asks cloud metadata services where it runs, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    script = """
        import runpy, sys, ray, qenc
        ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False,
                 object_store_memory=100 << 20)
        example, source, destination, block = sys.argv[1:]
        runpy.run_path(example)["main"](source, destination)
        tasks = ray.data.from_numpy(qenc.read(source + "/0.parquet", exclude="label"))
        print(tasks.map_batches(qenc.ray.Encode(dtype="float32")).take(1)[0]["state"].shape)
        exec(block)
    """
    output = run(
        *(*offline_python, "-c", textwrap.dedent(script)),
        *(DIGITS.with_name("encode_ray.py"), tmp_path / "in", tmp_path / "out", block.code),
        cwd=reader,
        QENC_URL=daemon.url,
        HOME=tmp_path,
        RAY_TMPDIR=daemon.folder,
        RAY_USAGE_STATS_ENABLED=0,
        RAY_worker_niceness=0,  # or a busy machine starves the workers
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0,  # on Linux too, this keeps Ray on loopback
    )
    assert "(64,)" in output
    table = pq.read_table(tmp_path / "out").sort_by("label")
    assert table["label"].to_pylist() == list(range(1797))
    states = np.array(table["state"].to_pylist()).reshape(1797, 64, 2) @ [1, 1j]
    assert_close(states, normalised(digits.drop(columns="label")))
    [row] = pq.read_table(reader / "out").to_pylist()
    assert row["label"] == 7
    assert_close(np.reshape(row["state"], (2, 2)) @ [1, 1j], [np.cos(0.5), np.sin(0.5)])
