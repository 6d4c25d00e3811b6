"""Holds a file's rows as one array without holding them in memory."""

import io
import mmap
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 8 << 20
MEMORY_BYTES = 32 << 20


def collect(chunks: Iterable[NDArray[Any]], memory_bytes: float) -> NDArray[Any] | None:
    """Joins chunks of rows. Past `memory_bytes` they go to a nameless file, which is mapped."""
    memory = io.BytesIO()
    sink: IO[bytes] = memory
    rows = 0
    for chunk in chunks:
        if sink is memory and memory.tell() + chunk.nbytes > memory_bytes:
            sink = tempfile.TemporaryFile()  # noqa: SIM115
            sink.write(memory.getbuffer())
        sink.write(np.ascontiguousarray(chunk).data)
        rows += len(chunk)
    if rows == 0:
        return None
    shape = (rows, *chunk.shape[1:])
    if sink is memory:
        return np.frombuffer(memory.getbuffer(), chunk.dtype).reshape(shape)
    with sink:
        sink.flush()
        return np.memmap(sink, chunk.dtype, "r", shape=shape)


def mapping_of(array: Any) -> mmap.mmap | None:
    """The read-only file mapping that an array is a view of, if any."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r" and isinstance(array.base, mmap.mmap):
            return array.base
        array = array.base
    return None


def take_rows(array: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    """array[rows]. A mapped file is visited in order, and its pages are let go along the way."""
    mapping = mapping_of(array)
    if mapping is None:
        return array[rows]
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    order = np.argsort(rows)
    windows = rows[order] * array[:1].nbytes // MEMORY_BYTES
    for places in np.split(order, np.flatnonzero(np.diff(windows)) + 1):
        taken[places] = array[rows[places]]
        mapping.madvise(mmap.MADV_DONTNEED)
    return taken
