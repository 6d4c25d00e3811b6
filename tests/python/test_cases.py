"""Small inputs of the kinds that have broken other encoders, on every route."""

import gc
from math import inf, nan, pi

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qenc
from checks import assert_close


@pytest.mark.parametrize(
    ("x", "encoding", "options", "expected"),
    [
        ([[1, 2, 2], [2, 3, 6]], "amplitude", {}, np.array([[7, 14, 14, 0], [6, 9, 18, 0]]) / 21),
        ([3e200, 4e200], "amplitude", {}, [[0.6, 0.8]]),
        ([3e-200, 4e-200], "amplitude", {}, [[0.6, 0.8]]),
        (np.uint8([120, 160]), "amplitude", {}, [[0.6, 0.8]]),
        (np.asfortranarray([[3, 4], [5, 12]]), "amplitude", {}, [[0.6, 0.8], [5 / 13, 12 / 13]]),
        ([3], "AMPLITUDE", {"qubits": 1, "pad": 4}, [[0.6, 0.8]]),
        ([pi / 2, 0], "angle", {}, [[0, 1, 0, 0]]),
        ([pi / 2, 0], "angle", {"order": "big"}, [[0, 0, 1, 0]]),
        ([0, 0, 0, 0, pi, 0], "iqp", {}, np.array([[1, 1, 0, 0, 1, -1, 0, 0]]) / 2),
        ([0, 7], "basis", {"qubits": 3}, np.eye(8)[[0, 7]]),
    ],
)
def test_states(client, x, encoding, options, expected):
    assert_close(client.encode(x, encoding, **options), expected)


@pytest.mark.parametrize(
    ("x", "encoding", "qubits", "message"),
    [
        ([[3, 4], [1, nan]], "amplitude", None, "row 1 .*NaN"),
        ([[3, 4], [1, inf]], "amplitude", None, "row 1 .*inf"),
        ([[3, 4], [0, 0]], "amplitude", None, "row 1 .*zeros"),
        *[([1], "amplitude", n, f"qubits is {n};") for n in (0, 33, 64, 2**32 + 1, 2**64 + 1)],
        *[([0, index], "basis", 3, f"row 1 is {index};") for index in (8, -1, 1.5)],
    ],
)
def test_refusals(client, x, encoding, qubits, message):
    with pytest.raises(ValueError, match=message) as caught:
        client.encode(x, encoding, qubits)
    assert isinstance(caught.value, qenc.Error)


def test_more_rows_than_a_grid(client):
    states = client.encode(np.tile(np.float32([3, 4]), (70_000, 1)))
    assert_close(states, np.tile([0.6, 0.8], (70_000, 1)))


def test_a_size_that_wraps(client):
    with pytest.raises((qenc.InvalidArgumentError, qenc.ResourceExhaustedError)):
        client.encode(np.broadcast_to(np.uint8([3, 4]), (2**61 + 1, 2)))
    assert_close(client.encode([3, 4]), [[0.6, 0.8]])


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_the_last_row_of_a_file_of_many_chunks(client, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(qenc._spool, "MEMORY_BYTES", 1 << 16)
    x = np.zeros((100_001, 3))
    x[-1] = 0.1, 0.2, 0.3
    np.save(tmp_path / "x.npy", x)
    pq.write_table(pa.table(list(x.T), list("abc")), tmp_path / "x.parquet", row_group_size=9_999)
    states = client.encode(tmp_path / f"x.{suffix}", "angle", dtype="float32").numpy()
    assert_close(states[-1, :4], [0.931616, 0.093473, 0.188848, 0.018948])
    assert_close(states[:-1, 0], np.ones(100_000))


def test_a_null_row_is_never_dropped(client, tmp_path):
    path = tmp_path / "x.parquet"
    pq.write_table(pa.table({"x": [None, [pi / 2]]}), path)
    with pytest.raises(qenc.InvalidArgumentError, match="row 0"):
        client.encode(path, "angle")
    assert_close(client.encode(path, "angle", nulls="zero"), [[1, 0], [0, 1]])


@pytest.mark.parametrize("view_of", [qenc.Tensor.numpy, np.from_dlpack])
def test_a_view_outlives_its_owner(url, view_of):
    with qenc.connect(url) as client:
        tensor = client.encode([3, 4], placement="host")
        view = view_of(tensor)
        tensor.release()
        gc.collect()
        client.encode([5, 12], placement="host")
    with qenc.connect(url) as client:
        client.encode([5, 12], placement="host")
    assert_close(view, [[0.6, 0.8]])


def test_the_kernel_conjugates(client):
    assert_close(client.kernel([[0], [pi / 2]], encoding="phase"), [[1, 0.5], [0.5, 1]])


def test_the_gradient_of_amplitude(client):
    gradient = client.encode_grad([[3.0, 4], [1, 0]], [[1 + 0j, 0], [1, 0]], "amplitude")
    assert_close(gradient, [[0.128, -0.096], [0, 0]])


@pytest.mark.parametrize("width", [3, 4, 14, 64])
def test_rows_out_of_range_among_ordinary_ones(embedded, width):
    x = np.random.default_rng(width).normal(size=(37, width))
    scaled = x * np.resize([1, 1, 1e200, 1, 1e-200], (37, 1))
    together = embedded.encode(scaled, dtype="float64").numpy()
    wanted = x / np.linalg.norm(x, axis=1, keepdims=True)
    np.testing.assert_allclose(together[:, :width], wanted, rtol=1e-14)
    for row, state in zip(scaled, together, strict=True):
        assert embedded.encode(row, dtype="float64").numpy().tobytes() == state.tobytes()
