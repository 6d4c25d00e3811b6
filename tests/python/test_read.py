"""Files, through qenc.read."""

import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import qenc
from checks import run_python

X = np.array([[1.5, 2, 3], [4, -5.25, 6]])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def tensor_proto(dtype, shape, values):
    dims = b"".join(bytes([0x12, 2, 0x08, size]) for size in shape)
    return bytes([0x08, dtype, 0x12, len(dims)]) + dims + values


def write_stream(path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write(table)


def write_list(kind):
    return lambda path: pq.write_table(pa.table({"x": pa.array(X.tolist(), kind)}), path)


WRITERS = {
    "x.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X, ">f4")),
    "x.csv": lambda path: FRAME.to_csv(path, index=False),
    "x.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "wide.parquet": lambda path: FRAME.to_parquet(path, row_group_size=1),
    "indexed.parquet": lambda path: FRAME.set_index(pd.Index([9, 2]), drop=False).to_parquet(path),
    "x.feather": lambda path: feather.write_feather(FRAME, path),
    "stream.arrow": write_stream,
    "x.pt": lambda path: torch.save(torch.tensor(X, requires_grad=True), path),
    "content.pb": lambda path: path.write_bytes(tensor_proto(2, [2, 3], b"\x22\x30" + X.tobytes())),
    "listed.pb": lambda path: path.write_bytes(
        tensor_proto(1, [2, 3], b"\x2a\x18" + X.astype("f4").tobytes())
    ),
}
LIST_WRITERS = {
    "list.parquet": write_list(pa.list_(pa.float32())),
    "large.parquet": write_list(pa.large_list(pa.float64())),
    "fixed.parquet": write_list(pa.list_(pa.float64(), 3)),
    "tensor.parquet": lambda path: pq.write_table(
        pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}), path
    ),
}


@pytest.mark.parametrize("name", WRITERS | LIST_WRITERS)
def test_formats(tmp_path, name):
    path = tmp_path / name
    (WRITERS | LIST_WRITERS)[name](path)
    array = qenc.read(path)
    np.testing.assert_array_equal(array, X)
    assert array.flags.writeable
    if name in WRITERS:
        np.testing.assert_array_equal(qenc.read(path, columns=[-1, 0]), X[:, [2, 0]])
        np.testing.assert_array_equal(qenc.read(str(path), exclude="0:2"), X[:, 2:])


@pytest.mark.parametrize("name", WRITERS)
def test_missing_and_damaged_files_are_named(tmp_path, name):
    path = tmp_path / name
    with pytest.raises(FileNotFoundError, match=name):
        qenc.read(path)
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(qenc.InvalidArgumentError, match=name):
        qenc.read(path)


@pytest.mark.parametrize("name", ["x.csv", "wide.parquet"])
def test_columns_by_name(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    np.testing.assert_array_equal(qenc.read(path, ["C", "a", "b"], exclude="b"), X[:, [2, 0]])
    with pytest.raises(qenc.InvalidArgumentError, match="label"):
        qenc.read(path, exclude="label")


def test_arguments_that_cannot_apply_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(qenc.InvalidArgumentError, match="dtype is an option of text files only"):
        qenc.read(tmp_path / "x.npy", dtype="float32")
    with pytest.raises(qenc.InvalidArgumentError, match="path is None"):
        qenc.read(None)
    with pytest.raises(qenc.InvalidArgumentError, match="header is 0; it must be True or False"):
        qenc.read(tmp_path / "x.csv", header=0)


@pytest.mark.parametrize(("shape", "expected"), [((4,), (1, 4)), ((3, 2, 2), (3, 4))])
def test_the_result_is_two_dimensional(tmp_path, shape, expected):
    np.save(tmp_path / "x.npy", np.ones(shape))
    assert qenc.read(tmp_path / "x.npy").shape == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa,b,c\r\n1.5,2,3\r\n4,-5.25,6\r\n",
        "a;b;c\n1,5;2;3\n4;-5,25;6\n",
        "\na,b,c\n\n1.5,2,3\n\n4,-5.25,6\n\n",
        '"a","b","c"\n"1.5","2","3"\n"4","-5.25","6"',
        "Results for May\na,b,c\n1.5,2,3\n4,-5.25,6\n",
        "1.5, 2, 3\n4, -5.25, 6\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(qenc.read(tmp_path / "x.csv"), X)


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        ("1,x,3\n1.5,2,3\n4,-5.25,6\n", "header", "yes"),
        ("a,b,c\n1.5,2,3\n,,\n4,-5.25,6\n", "skip_empty_rows", True),
    ],
)
def test_doubtful_csv_names_the_option(tmp_path, text, option, value):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(qenc.InvalidArgumentError, match=f"{option}="):
        qenc.read(tmp_path / "x.csv")
    np.testing.assert_array_equal(qenc.read(tmp_path / "x.csv", **{option: value}), X)


@pytest.mark.parametrize(
    ("columns", "row", "zeroed"),
    [
        ({"x": [None, None, None, [1, 2]]}, 0, [[0, 0], [0, 0], [0, 0], [1, 2]]),
        ({"x": [[1, 2], [3, 4], [5, 6], [7, None]]}, 3, [[1, 2], [3, 4], [5, 6], [7, 0]]),
        ({"x": [[1, 2], [3, 4], None, None]}, 2, [[1, 2], [3, 4], [0, 0], [0, 0]]),
        ({"x": pa.array([None, [1, 2]], pa.list_(pa.int8(), 2))}, 0, [[0, 0], [1, 2]]),
        ({"a": [1, 2, 3], "b": [True, True, None]}, 2, [[1, 1], [2, 1], [3, 0]]),
    ],
)
def test_nulls(tmp_path, columns, row, zeroed):
    path = tmp_path / "x.feather"
    feather.write_feather(pa.table(columns), path, chunksize=2)
    with pytest.raises(qenc.InvalidArgumentError, match=f"row {row} has a null"):
        qenc.read(path)
    np.testing.assert_array_equal(qenc.read(path, nulls="zero"), zeroed)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [[1, 2], [3, 4], [5]]}, "row 2 has 1 values"),
        ({"x": [[1, 2]], "label": [3]}, r"columns=\['x'\]"),
        ({"a": [1], "kind": ["cat"]}, r"exclude=\['kind'\]"),
        ({"x": pa.array([None], pa.list_(pa.int8()))}, "every row is null"),
        (
            {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3)).swapaxes(1, 2))},
            "in C order",
        ),
        ({"a": pa.array([], pa.int8())}, "no data"),
    ],
)
def test_unusable_tables(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "x.parquet", row_group_size=2)
    with pytest.raises(qenc.InvalidArgumentError, match=message):
        qenc.read(tmp_path / "x.parquet", nulls="zero")


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (3, b"\x3a\x0d\x01\xac\x02" + b"\xff" * 9 + b"\x01", [1, 300, -1]),
        (9, b"\x50\x07\x50\x08", [7, 8, 8]),  # unpacked, and the last value repeats
        (2, b"\x31" + struct.pack("<d", 2.5), [2.5] * 3),
        (19, b"\x6a\x02\x80\x78", [1] * 3),  # float16
        (14, b"\x6a\x02\x80\x7f", [1] * 3),  # bfloat16
        (1, b"", [0] * 3),
    ],
)
def test_tensor_proto_values(tmp_path, dtype, values, expected):
    (tmp_path / "x.pb").write_bytes(tensor_proto(dtype, [3], values))
    np.testing.assert_array_equal(qenc.read(tmp_path / "x.pb"), [expected])


@settings(
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(dtype=st.integers(0, 24), values=st.binary(max_size=24))
def test_any_tensor_proto_is_read_or_refused(tmp_path, dtype, values):
    (tmp_path / "x.pb").write_bytes(tensor_proto(dtype, [2], values))
    try:
        assert qenc.read(tmp_path / "x.pb").ndim == 2
    except qenc.InvalidArgumentError as error:
        assert "x.pb" in str(error)


def test_a_pt_file_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "x.pt").write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(qenc.InvalidArgumentError, match="more than tensors"):
        qenc.read(tmp_path / "x.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("pyarrow", "wide.parquet", "arrow"), ("torch", "x.pt", "torch")]
)
def test_a_missing_extra_names_the_command(tmp_path, monkeypatch, module, name, extra):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(qenc.MissingExtraError, match=rf"pip install 'qenc\[{extra}\]'"):
        qenc.read(tmp_path / name)


def test_s3(tmp_path, monkeypatch):
    moto = pytest.importorskip("moto.server")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "{}:{}".format(*server.get_host_and_port())
    query = f"scheme=http&endpoint_override={endpoint}&region=us-east-1&allow_bucket_creation=true"
    url = "s3://key:hush@data/{}?" + query
    try:
        store, _ = pytest.importorskip("pyarrow.fs").FileSystem.from_uri(url.format(""))
        store.create_dir("data")
        for name in ("wide.parquet", "x.npy"):
            WRITERS[name](tmp_path / name)
            with store.open_output_stream(f"data/{name}") as file:
                file.write((tmp_path / name).read_bytes())
            np.testing.assert_array_equal(qenc.read(url.format(name)), X)
        with pytest.raises(qenc.MissingFileError, match=r"^s3://data/absent\.parquet: no such"):
            qenc.read(url.format("absent.parquet"))
    finally:
        server.stop()


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_the_loader_streams_a_large_file(tmp_path, suffix):
    """The file has 320 MiB of values, and the job's peak memory grows by less than half that."""
    path, rows, width = tmp_path / f"x.{suffix}", 40_960, 1024
    if suffix == "npy":
        np.lib.format.open_memmap(path, "w+", np.float64, (rows, width))
    else:
        column = pa.FixedSizeListArray.from_arrays(np.zeros(1024 * width), width)
        pq.write_table(pa.table({"x": pa.chunked_array([column] * (rows // 1024))}), path)
    script = """
        import re, sys
        sys.modules["torch"] = None
        import pandas, pyarrow.parquet, qenc
        def peak_mib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        qenc.encode([1])
        before = peak_mib()
        loader = qenc.Loader(sys.argv[1], qubits=11, pad=1, dtype="float32", shuffle=True)
        print(sum(len(states) for states in loader), peak_mib() - before)
    """
    seen, growth_mib = run_python(script, path, QENC_URL="embedded?backend=cpu").split()
    path.unlink()
    assert int(seen) == rows
    assert int(growth_mib) < 160
