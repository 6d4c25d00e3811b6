"""Gzipped files, and formats that the command does not read."""

import bz2
import gzip
import io
import json
import lzma
import pickle

import numpy as np
import pandas as pd
import pytest

X = np.array([[5.125, -3.5, 1400], [0.25, 2, 7]])
FRAME = pd.DataFrame(X, columns=list("abc"))
PACKED = gzip.compress(FRAME.to_csv().encode(), mtime=0)


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def test_gzip_is_known_by_its_content(qenc):
    FRAME.to_csv(qenc.folder / "x.csv.gz", sep=";", decimal=",", encoding="utf-8-sig")
    qenc.assert_reads("x.csv.gz", X)
    qenc.assert_reads(qenc.file("x.csv", PACKED), X)
    qenc.assert_reads(qenc.file("plain.csv.gz", FRAME.to_csv()), X)


@pytest.mark.parametrize("form", ["csv", "C", "F"])
def test_long_gzip_of_several_members(qenc, form):
    x = np.random.default_rng(0).random((20_000, 3))
    plain = saved(lambda f: np.savetxt(f, x) if form == "csv" else np.save(f, x.copy(form)))
    parts = [plain[:1], plain[1:300_001], b"", plain[300_001:]]
    packed = b"".join(gzip.compress(part, 1) for part in parts)
    for path in (qenc.file("x.gz", packed), "-"):
        inverse = qenc.array("inv-norm", path, stdin=packed if path == "-" else b"")
        np.testing.assert_allclose(inverse, 1 / np.linalg.norm(x, axis=1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PACKED[:-1], "truncated"),
        (PACKED[:2], "truncated"),
        (PACKED[:-8] + bytes(4) + PACKED[-4:], "check"),
        (PACKED + b"1,2,3\n", "header"),
    ],
)
def test_damaged_gzip(qenc, content, cause):
    qenc.refuses("inv-norm", qenc.file("x.gz", content), saying=["x.gz", "gzip", cause])


def write_mat(file):
    pytest.importorskip("scipy.io").savemat(file, {"x": X})


def write_hdf5(file):
    with pytest.importorskip("h5py").File(file, "w") as opened:
        opened["x"] = X


def write_libsvm(file):
    datasets = pytest.importorskip("sklearn.datasets")
    datasets.dump_svmlight_file(X, [-1, 1], file, comment="two rows")


IDX = b"\0\0\x08\x02" + np.array([2, 3], ">i4").tobytes() + bytes(6)
ARFF = (
    "% Notes, with commas.\n" * 200 + "@RELATION r\n@attribute a real\n@attribute y {p,q}\n@data\n"
)
FOREIGN = [
    ("Parquet", FRAME.to_parquet),
    ("Feather", FRAME.to_feather),
    ("HDF5", write_hdf5),
    (".mat", write_mat),
    (".npz", lambda file: np.savez(file, X)),
    ("pickle", lambda file: pickle.dump(X, file)),
    ("IDX", lambda file: file.write(IDX)),
    ("IDX", lambda file: file.write(gzip.compress(IDX))),
    ("ARFF", lambda file: file.write(f"{ARFF}1,p\n2,q\n".encode())),
    ("JSON Lines", lambda file: FRAME.to_json(file, orient="records", lines=True)),
    ("JSON", lambda file: file.write(json.dumps(X.tolist(), indent=1).encode())),
    ("libsvm", write_libsvm),
    ("bzip2", lambda file: file.write(bz2.compress(b"1,2\n"))),
    ("xz", lambda file: file.write(lzma.compress(b"1,2\n"))),
    ("binary data", lambda file: file.write(X.tobytes())),
]


@pytest.mark.parametrize(("name", "write"), FOREIGN, ids=[name for name, _ in FOREIGN])
def test_another_format_is_named(qenc, name, write):
    path = qenc.file("x", saved(write))
    message = qenc.run("inv-norm", path).stderr.decode()
    found, _, formats = message.partition("not a format read here")
    assert name in found.removeprefix(f"qenc: {path}"), message
    assert ".npy" in formats and "CSV" in formats and "qenc.read" in formats


@pytest.mark.parametrize("header", ["PAR1,PAR2", "[mm],[kg]", "[1],[2],x", "@relation,b"])
def test_csv_that_begins_like_one_is_read(qenc, header):
    text = f"{header}\n3,4{',5' * (header.count(',') - 1)}\n"
    qenc.assert_reads(qenc.file("x.csv", text), [[3, 4]], "--columns", "0:2")


def test_the_table_of_an_arff_file_can_be_reached(qenc):
    path, options = qenc.file("x.arff", f"{ARFF}1,p\n2,q\n"), ["--skip-lines", 204]
    qenc.refuses("inv-norm", path, *options, saying=['"p"', "--exclude 1"])
    qenc.assert_reads(path, [[1], [2]], *options, "--exclude", 1)
