"""Parquet, Arrow and Feather files, and object stores, through pyarrow."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import choose_columns
from ._errors import InvalidArgumentError, import_extra
from ._spool import CHUNK_BYTES

_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*_PARQUET_SUFFIXES, ".arrow", ".arrows", ".feather", ".ipc")


def _pyarrow(module: str = "pyarrow") -> Any:
    return import_extra(module, "arrow", "reading Parquet, Arrow or a URL")


def _open(path: str) -> Any:
    if "://" not in path:
        return _pyarrow().OSFile(path)
    try:
        filesystem, inside = _pyarrow("pyarrow.fs").FileSystem.from_uri(path)
    except _pyarrow().ArrowException:  # its message would repeat any secret in the URL
        scheme = path.partition("://")[0]
        raise InvalidArgumentError(f"pyarrow cannot use this {scheme}:// URL") from None
    return filesystem.open_input_file(inside)


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """A local path as it is, or a URL's content in a temporary file."""
    if "://" not in path:
        yield path
        return
    name = os.path.basename(path.partition("?")[0])
    with _open(path) as source, tempfile.NamedTemporaryFile(suffix=f"-{name}") as copy:
        shutil.copyfileobj(source, copy, CHUNK_BYTES)
        copy.flush()
        yield copy.name


def read_chunks(
    path: str, name: str, suffix: str, wanted: list[str], unwanted: list[str], nulls: str
) -> Iterator[NDArray[Any]]:
    """The file's rows, a few MiB at a time."""
    read_batches = _parquet_batches if suffix in _PARQUET_SUFFIXES else _ipc_batches
    arrow_error = _pyarrow().ArrowException
    try:
        with _open(path) as file:
            yield from table_chunks(read_batches(file, name, wanted, unwanted), name, nulls)
    except arrow_error as error:
        raise InvalidArgumentError(f"{name}: {error}") from None


def feature_names(schema: Any, name: str, wanted: list[str], unwanted: list[str]) -> list[str]:
    """The chosen columns. The index that pandas saves with a frame is not a feature."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [column for column in schema.names if column not in index or column in wanted]
    if len(set(names)) < len(names):
        raise InvalidArgumentError(f"{name} has two columns with the same name")
    return [names[position] for position in choose_columns(name, names, wanted, unwanted)]


def _parquet_batches(file: Any, name: str, wanted: list[str], unwanted: list[str]) -> Iterator[Any]:
    parquet = _pyarrow("pyarrow.parquet").ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    names = feature_names(parquet.schema_arrow, name, wanted, unwanted)
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        values = sum(group.column(i).num_values for i in range(group.num_columns))
        rows = max(1, CHUNK_BYTES // 8 * group.num_rows // max(1, values))
        for batch in parquet.iter_batches(rows, [index], names, use_threads=False):
            yield batch.select(names)


def _ipc_batches(file: Any, name: str, wanted: list[str], unwanted: list[str]) -> Iterator[Any]:
    ipc = _pyarrow("pyarrow.ipc")
    if file.read_at(6, 0) == b"ARROW1":
        reader = ipc.open_file(file)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        file.seek(0)
        batches = reader = ipc.open_stream(file)
    names = feature_names(reader.schema, name, wanted, unwanted)
    return (batch.select(names) for batch in batches)


def table_chunks(batches: Iterable[Any], name: str, nulls: str) -> Iterator[NDArray[Any]]:
    """Record batches of one list column, or of scalar columns, as arrays of rows."""
    table = _Table(name, nulls)
    for batch in batches:
        if batch.num_rows:
            yield from table.convert(batch)
    if table.rows and table.width is None:
        raise InvalidArgumentError(f"{name}: every row is null, so their width is unknown")


class _Table:
    def __init__(self, name: str, nulls: str) -> None:
        self.name = name
        self.nulls = nulls
        self.rows = 0
        self.width: int | None = None

    def convert(self, batch: Any) -> Iterator[NDArray[Any]]:
        names = batch.schema.names
        for field in batch.schema:
            axes = getattr(field.type, "permutation", None)
            if axes and axes != sorted(axes):
                raise InvalidArgumentError(
                    f"{self.name}: column {field.name!r} holds tensors with their axes permuted "
                    f"as {axes}; save them in C order"
                )
        columns = [getattr(column, "storage", column) for column in batch.columns]
        lists = [n for n, c in zip(names, columns, strict=True) if hasattr(c, "value_lengths")]
        if not lists:
            self.width = len(columns)
            yield np.stack([self._values(c, n, 1) for n, c in zip(names, columns, strict=True)], 1)
        elif len(columns) == 1:
            yield from self._list_rows(columns[0], names[0])
        else:
            raise InvalidArgumentError(
                f"{self.name} has the list column {lists[0]!r} beside others; "
                f"pass columns=[{lists[0]!r}]"
            )
        self.rows += batch.num_rows

    def _list_rows(self, column: Any, label: str) -> Iterator[NDArray[Any]]:
        self._check_nulls(column, label, range(len(column)))
        present = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
        lengths = column.value_lengths().drop_null().to_numpy()
        skipped = 0
        if self.width is None:
            # Null rows at the start wait until a row or the type shows the width.
            self.width = (
                int(lengths[0]) if len(lengths) else getattr(column.type, "list_size", None)
            )
            skipped = self.rows
        if self.width is None:
            return
        for odd in np.flatnonzero(lengths != self.width)[:1]:
            raise InvalidArgumentError(
                f"{self.name}: row {self.rows + present[odd]} has {lengths[odd]} values in column "
                f"{label!r}; the rows before it have {self.width}"
            )
        if self.width == 0:
            raise InvalidArgumentError(f"{self.name}: column {label!r} starts with empty lists")
        values = self._values(column.flatten(), label, self.width, present).reshape(-1, self.width)
        step = max(1, CHUNK_BYTES // (8 * self.width))
        for start in range(0, skipped, step):
            yield np.zeros((min(step, skipped - start), self.width), values.dtype)
        if len(values) < len(column):
            filled = np.zeros((len(column), self.width), values.dtype)
            filled[present] = values
            values = filled
        yield values

    def _values(self, array: Any, label: str, width: int, rows: Any = None) -> NDArray[Any]:
        types = _pyarrow().types
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if types.is_boolean(array.type):
            array = array.cast("uint8")
        elif types.is_decimal(array.type) or types.is_null(array.type):
            array = array.cast("float64")
        elif not (types.is_integer(array.type) or types.is_floating(array.type)):
            raise InvalidArgumentError(
                f"{self.name}: column {label!r} holds {array.type}, not numbers; "
                f"pass exclude=[{label!r}]"
            )
        self._check_nulls(array, label, range(len(array)) if rows is None else rows, width)
        if array.null_count:
            array = array.fill_null(0)
        values: NDArray[Any] = array.to_numpy()
        return values

    def _check_nulls(self, array: Any, label: str, rows: Any, width: int = 1) -> None:
        if array.null_count and self.nulls != "zero":
            first = array.is_null().to_numpy(zero_copy_only=False).argmax()
            raise InvalidArgumentError(
                f"{self.name}: row {self.rows + rows[first // width]} has a null in column "
                f"{label!r}; pass nulls='zero' to read nulls as zeros"
            )
