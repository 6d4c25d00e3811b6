"""A client that shares no code with qenc: pynng and protobuf, following docs/protocol.md."""

import itertools
import mmap
import os
import runpy
import socket
import struct
from types import SimpleNamespace

import numpy as np
import pytest

from checks import assert_close, normalised, run
from daemons import ROOT

pynng = pytest.importorskip("pynng")

X = np.array([[3, 4], [5, 12]], "<f4")


@pytest.fixture(scope="module")
def pb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    run("protoc", f"--python_out={folder}", f"--proto_path={ROOT / 'proto'}", "qenc.proto")
    return SimpleNamespace(**runpy.run_path(str(folder / "qenc_pb2.py")))


class Wire(pynng.Req0):
    def __init__(self, pb, url):
        super().__init__(resend_time=-1, recv_max_size=9 << 20, recv_timeout=20_000)
        self.dial(url, block=True)
        self.pb, self.ids = pb, itertools.count(1)

    def exchange(self, payload=b"", **method):
        request = self.pb.Request(id=next(self.ids), **method)
        header = request.SerializeToString()
        start = struct.pack("<3sBI", b"QEN", 1, len(header)) + header
        self.send(start + bytes(-len(start) % 64) + payload)
        frame = self.recv()
        magic, version, size = struct.unpack_from("<3sBI", frame)
        reply = self.pb.Reply.FromString(frame[8 : 8 + size])
        assert (magic, version, reply.id) == (b"QEN", 1, request.id)
        return reply, frame[(8 + size + 63) // 64 * 64 :]

    def call(self, payload=b"", **method):
        reply, payload = self.exchange(payload, **method)
        assert reply.status == self.pb.OK, reply.message
        return getattr(reply, *method), payload

    def encode(self, placement, x=None):
        """The states of X, or of the operand `x`."""
        payload = b"" if x else X.tobytes()
        x = x or {"dtype": "FLOAT32", "shape": X.shape}
        request = {"x": x, "map": {"encoding": "amplitude"}, "output": {"placement": placement}}
        reply, payload = self.call(payload, encode=request)
        return reply.states, payload


def states_in(memory, tensor, offset=None):
    offset = tensor.offset_bytes if offset is None else offset
    return np.frombuffer(memory, "<c8", np.prod(tensor.shape), offset).reshape(tensor.shape)


@pytest.fixture(params=["url", "tcp_url"])
def wire(request, pb, daemon):
    with Wire(pb, getattr(daemon, request.param)) as connection:
        yield connection


def test_an_inline_encode(wire):
    states, payload = wire.encode("INLINE")
    assert (states.id, states.dtype) == (0, wire.pb.COMPLEX64)
    assert_close(states_in(payload, states), normalised(X))


def test_bad_data_gets_a_status_and_its_row(wire):
    request = {"x": {"dtype": "UINT8", "shape": [2, 2]}, "map": {"encoding": "amplitude"}}
    reply, _ = wire.exchange(bytes([3, 4, 0, 0]), encode=request)
    assert reply.status == wire.pb.INVALID_ARGUMENT
    assert "row 1" in reply.message


def test_a_size_that_wraps_is_refused(wire):
    x = {"dtype": "FLOAT32", "shape": [2**62 + 1, 2]}
    reply, _ = wire.exchange(X[0].tobytes(), encode={"x": x, "map": {"encoding": "amplitude"}})
    assert reply.status == wire.pb.INVALID_ARGUMENT
    test_an_inline_encode(wire)


def test_leases_are_written_used_read_and_released(wire):
    held = wire.call(allocate={"dtype": "FLOAT32", "shape": X.shape, "placement": "HOST"})[0].tensor
    wire.call(X.tobytes(), write={"tensor_id": held.id})
    states, _ = wire.encode("DEVICE", {"tensor_id": held.id})
    read = {"tensor_id": states.id, "size_bytes": 32}
    reply, payload = wire.call(read=read)
    assert_close(states_in(payload, states, reply.data.offset_bytes), normalised(X))
    wire.call(release_tensors={"tensor_ids": [states.id, held.id]})
    assert wire.exchange(read=read)[0].status == wire.pb.NOT_FOUND


def test_a_host_result_maps_through_the_descriptor_socket(pb, daemon):
    with Wire(pb, daemon.url) as wire, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as side:
        key = wire.call(hello={"protocol_version": 1})[0].descriptor_key
        side.settimeout(20)
        side.connect(f"{daemon.path}.fd")
        side.send(key)
        assert struct.unpack("<QQ", side.recv(16))[0] == 1
        states, _ = wire.encode("HOST")
        notice, [descriptor], _, _ = socket.recv_fds(side, 16, 1)
        assert struct.unpack("<QQ", notice) == (2, states.region.id)
        region = mmap.mmap(descriptor, states.region.size_bytes)
        os.close(descriptor)
        assert_close(states_in(region, states), normalised(X))


def test_cupy_opens_a_classic_handle(gpu, pb, start_daemon):
    cupy = pytest.importorskip("cupy")
    with Wire(pb, start_daemon("cuda").url) as wire:
        states, _ = wire.encode("DEVICE_CLASSIC")
        base = cupy.cuda.runtime.ipcOpenMemHandle(states.region.cuda_ipc_handle)
        memory = cupy.cuda.UnownedMemory(base, states.region.size_bytes, None)
        pointer = cupy.cuda.MemoryPointer(memory, states.offset_bytes)
        assert_close(cupy.ndarray(tuple(states.shape), "c8", pointer).get(), normalised(X))
        cupy.cuda.runtime.ipcCloseMemHandle(base)
