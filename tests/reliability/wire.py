"""A client on a bare socket. Unlike one on nng, it can flood, stall and leave replies unread."""

import itertools
import socket
import struct

HANDSHAKE = b"\0SP\0\0\x30\0\0"  # nng's greeting, as REQ version 0


def frame(header, payload=b""):
    head = b"QEN\x01" + struct.pack("<I", len(header)) + header
    return head + bytes(-len(head) % 64) + payload


class Wire:
    def __init__(self, pb, url):
        self.pb = pb
        self.ids = itertools.count(1)
        scheme, address = url.split("://")
        self.marker = b"\x01" if scheme == "ipc" else b""
        if scheme == "ipc":
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(address)
        else:
            host, port = address.split(":")
            self.socket = socket.create_connection((host, int(port)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(20)
        self.socket.sendall(HANDSHAKE)
        self._read(len(HANDSHAKE))

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (piece := self.socket.recv(min(size - len(data), 1 << 20))):
                raise ConnectionResetError("the daemon closed the connection")
            data += piece
        return bytes(data)

    def send_frame(self, body):
        self.socket.sendall(self.marker + struct.pack(">QI", len(body) + 4, 1 << 31) + body)

    def send(self, payload=b"", **fields):
        request = self.pb.Request(id=next(self.ids), **fields)
        self.send_frame(frame(request.SerializeToString(), payload))

    def receive(self):
        """The next reply. Its payload is left in `payload`."""
        size = int.from_bytes(self._read(len(self.marker) + 8)[-8:], "big")
        body = self._read(size)[4:]
        end = 8 + struct.unpack_from("<I", body, 4)[0]
        self.payload = body[end + -end % 64 :]
        return self.pb.Reply.FromString(body[8:end])

    def call(self, payload=b"", **fields):
        self.send(payload, **fields)
        return self.receive()

    def allocate(self, size, placement="HOST"):
        reply = self.call(allocate={"dtype": "UINT8", "shape": [size], "placement": placement})
        assert reply.status == self.pb.OK, reply.message
        return reply.allocate.tensor.id

    def ones(self, rows, width):
        """An operand of any size that takes next to no memory."""
        tensor = self.allocate(1)
        assert self.call(b"\x01", write={"tensor_id": tensor}).status == self.pb.OK
        return {"tensor_id": tensor, "dtype": "UINT8", "shape": [rows, width], "strides": [0, 0]}

    def wait_for_the_end(self):
        try:
            while self.socket.recv(1 << 20):
                pass
        except ConnectionResetError:
            pass
