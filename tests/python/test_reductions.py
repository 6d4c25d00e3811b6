"""index_reduce and hamming against NumPy, on every route to each back end."""

import functools
import operator

import numpy as np
import pytest

import qenc
from layouts import COMPLEX, FLOATS, INTEGERS, random_axes, random_operand, random_shape, seeded

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def random_values(rng, dtype, count):
    """Many ties, or the dtype's whole range; floats sometimes with NaNs and infinities."""
    dtype = np.dtype(dtype)
    if dtype.kind != "c" and rng.random() < 0.5:
        return rng.integers(256, size=count * dtype.itemsize, dtype=np.uint8).view(dtype)
    values = rng.integers(-3, 4, count).astype(dtype)
    if dtype.kind == "c":
        values.imag = rng.integers(-3, 4, count)
    if dtype.kind in "fc" and rng.random() < 0.5:
        values[rng.integers(count, size=4)] = rng.choice([np.nan, np.inf, -np.inf, -0.0], 4)
    return values


def rows_of(x, axes):
    """The reduced axes, moved to the end and flattened row-major."""
    reduced = range(x.ndim) if axes is None else sorted(axis % x.ndim for axis in axes)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    return x.transpose([*kept, *reduced]).reshape(*(x.shape[axis] for axis in kept), -1)


def magnitudes(x):
    if x.dtype.kind == "i":  # abs wraps at the most negative value, and this view undoes that
        return np.abs(x).view(f"u{x.itemsize}")
    return np.abs(x)


def expected_indices(x, op, axes, condition):
    rows = rows_of(x, axes)
    if condition is None:
        rows = magnitudes(rows) if "abs" in op else rows
        return rows.argmax(-1) if op.endswith("max") else rows.argmin(-1)
    with np.errstate(invalid="ignore"):
        met = COMPARISONS[condition[0]](rows, condition[1])
    found = met.argmax(-1) if op == "first" else met.shape[-1] - 1 - met[..., ::-1].argmax(-1)
    return np.where(met.any(-1), found, -1)


def assert_same(tensor, expected, case):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected, np.int64), case, strict=True)


@pytest.mark.parametrize("op", ["argmax", "argmin", "argabsmax", "argabsmin", "first", "last"])
def test_index_reduce_equals_numpy(client, op):
    for rng, dtype in seeded(op, INTEGERS + FLOATS + COMPLEX * ("abs" in op), rounds=4):
        x = random_operand(rng, random_shape(rng), functools.partial(random_values, rng, dtype))
        axes = random_axes(rng, x.values.ndim)
        condition = None
        if op in ("first", "last"):
            condition = str(rng.choice(list(COMPARISONS))), rng.choice(x.base).item()
        expected = expected_indices(x.values, op, axes, condition)
        case = f"{dtype} {x.values.shape} strides {x.values.strides} axes {axes} {condition}"
        for form in x.forms(client):
            assert_same(client.index_reduce(form, op, axes, condition), expected, case)


def test_hamming_equals_numpy(client):
    for rng, dtype in seeded("hamming", INTEGERS, rounds=6):
        shape = random_shape(rng)
        shapes = [[1 if rng.random() < 0.25 else size for size in shape] for _ in "ab"]
        shapes[1] = shapes[1][rng.integers(2) :]
        values = functools.partial(random_values, rng, dtype)
        a, b = (random_operand(rng, shapes[i], values) for i in rng.permutation(2))
        axes = random_axes(rng, len(shape))
        differing = np.asarray(a.values ^ b.values).view(f"u{a.base.itemsize}")
        expected = np.bitwise_count(differing).sum(axes, dtype=np.int64)
        case = f"{dtype} {a.values.shape} and {b.values.shape} axes {axes}"
        others = list(b.forms(client))
        for form in a.forms(client):
            for other in others:
                assert_same(client.hamming(form, other, axes), expected, case)


def test_values_that_a_double_cannot_tell_apart(client):
    big = np.array([2**63, 2**63 + 1, 2**64 - 1], np.uint64)
    assert client.index_reduce(big[:2], "argmax").numpy() == 1
    assert client.index_reduce(big, "first", condition=(">", 2**63)).numpy() == 1
    assert client.index_reduce(big, "last", condition=("<=", float(2**63))).numpy() == 0
    assert client.index_reduce(np.float32([0.2, 0.1]), "first", condition=("==", 0.1)).numpy() == 1


def test_bits_are_counted_at_the_dtypes_width(client):
    assert client.hamming(np.int8(-1), np.int8(0)).numpy() == 8


@pytest.mark.parametrize("dtype", COMPLEX)
def test_magnitudes_of_any_scale(embedded, dtype):
    rng = np.random.default_rng(1)
    x = (rng.uniform(-1, 1, (40, 999)) + 1j * rng.uniform(-1, 1, (40, 999))).astype(dtype)
    limits = np.finfo(dtype)
    for scale in limits.max / 2, 1, limits.tiny * 2**10:
        for op in "argabsmax", "argabsmin":
            expected = expected_indices(x * scale, op, [1], None)
            assert_same(embedded.index_reduce(x * scale, op, 1), expected, f"{op} {scale}")


def test_empty_results(client):
    assert client.index_reduce(np.zeros((0, 3)), "argmax", 1).shape == (0,)
    assert client.hamming(np.zeros((0, 1, 3), int), np.zeros((2, 3), int), -1).shape == (0, 2)


def test_work_larger_than_the_pool(start_daemon, backend):
    rng = np.random.default_rng(2)
    daemon = start_daemon(backend, pool_size="32MiB")
    with qenc.connect(daemon.url) as client:
        codes = rng.integers(2**63, size=(400, 256), dtype=np.uint64)  # 312 MiB, if expanded
        table = client.hamming(codes[:, None], codes, axes=-1).numpy()
        for row in 0, 217, 399:
            assert np.array_equal(table[row], np.bitwise_count(codes[row] ^ codes).sum(-1))
        x = rng.random((12_000, 1024), np.float32)
        assert_same(client.index_reduce(x, "argmax", 1, placement="host"), x.argmax(1), "streamed")


def test_an_endless_reduction_meets_its_deadline(client):
    line = client.put(np.zeros(2**22, np.int8))
    with pytest.raises(qenc.DeadlineExceededError):
        client.hamming(np.zeros((2**22, 1), np.int8), line, timeout=0.2)
    assert client.hamming(line, np.int8(1)).numpy() == len(line)


X = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("index_reduce", (np.zeros((2, 0)), "argmax"), "empty: axis 1"),
        ("index_reduce", (X, "argmax", (1, -1)), "axis 1 is repeated"),
        ("index_reduce", (X, "argmax", 2), "axis 2 is out of range"),
        ("index_reduce", (X, "argmax", -3), "axis -3 is out of range"),
        ("index_reduce", (X, "max"), "argabsmax"),
        ("index_reduce", (X * 1j, "argmin"), "complex128"),
        ("index_reduce", (X, "first"), "condition"),
        ("index_reduce", (X, "first", None, ("=>", 1)), "=>"),
        ("index_reduce", (X, "argmax", None, (">", 1)), "takes no condition"),
        ("hamming", (X, X.T), r"\[2, 3\].*\[3, 2\].*do not broadcast"),
        ("hamming", (X / 2, X / 2), "a is float64"),
        ("hamming", (X, X.astype(np.int32)), "b is int32"),
        ("hamming", (X[:0], X[:0]), "empty: axis 0"),
        ("hamming", (X, X, (0, 0)), "axis 0 is repeated"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, method, arguments, cause):
    held = client.put(arguments[0])
    for first in arguments[0], held:
        with pytest.raises(qenc.InvalidArgumentError, match=cause):
            getattr(client, method)(first, *arguments[1:])
    assert np.array_equal(held.numpy(), arguments[0])


def test_a_result_converts_and_compares_by_value(client):
    errors = client.hamming(np.int8(-1), np.int8(0))
    assert (int(errors), float(errors)) == (8, 8.0)
    assert errors == 8
    assert errors != 7
    assert not client.hamming([[5]], [[5]], axes=1)
    assert errors in {errors}
