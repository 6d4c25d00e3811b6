"""The shared-memory short cut beside a local connection, played by hand and by libqenc."""

import contextlib
import ctypes
import mmap
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from reliability.probes import assert_serves, shows, wait_for
from reliability.wire import frame

SLOT_BYTES = 1 << 16
REQUESTS, REPLIES = 0, SLOT_BYTES
CLOSED, FULL, FIRST_OPEN = range(3)
TAG = 1 << 31 | 7


@pytest.fixture
def spinning(start_daemon, monkeypatch):
    monkeypatch.setenv("QENC_SPIN", "1")
    return start_daemon()


@pytest.fixture
def attach(spinning, wire):
    """Gives a raw client that has had one reply, and the descriptors of its first notice."""
    with contextlib.ExitStack() as stack:

        def dial(**hello):
            raw = wire(spinning.url)
            notices = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            notices.connect(f"{spinning.path}.fd")
            notices.send(raw.call(hello=hello).hello.descriptor_key)
            descriptors = socket.recv_fds(notices, 16, 1)[1]
            for descriptor in descriptors:
                stack.callback(os.close, descriptor)
            return raw, descriptors

        yield dial


@pytest.fixture
def by_hand(attach):
    raw, [descriptor] = attach(wants_mailbox=True)
    with mmap.mmap(descriptor, 0) as mailbox:
        yield raw, mailbox


def set_state(mailbox, slot, state):
    ctypes.c_uint64.from_buffer(mailbox, slot).value = state


def state_of(mailbox, slot):
    return ctypes.c_uint64.from_buffer(mailbox, slot).value


def leave_request(raw, mailbox, body, tag=TAG, size=None):
    """The daemon looks for too short a time to be met, so this leaves it for its next look."""
    mailbox[REQUESTS + 8 : REQUESTS + 16 + len(body)] = (
        struct.pack("<II", tag, size or len(body)) + body
    )
    set_state(mailbox, REQUESTS, FULL)

    def taken():
        raw.call(release_tensors={})
        return state_of(mailbox, REQUESTS) != FULL

    return taken


def test_only_a_client_that_asks_gets_one_and_it_cannot_shrink_it(attach):
    assert attach()[1] == []
    [descriptor] = attach(wants_mailbox=True)[1]
    assert os.fstat(descriptor).st_size == 2 * SLOT_BYTES
    with pytest.raises(PermissionError):
        os.ftruncate(descriptor, 0)


def test_a_reply_goes_to_a_slot_that_is_open_to_it(by_hand, pb):
    raw, mailbox = by_hand
    set_state(mailbox, REPLIES, FIRST_OPEN + 1)
    raw.send(info={})
    wait_for(lambda: state_of(mailbox, REPLIES) == FULL)
    tag, _, magic, header_bytes = struct.unpack_from("<II4sI", mailbox, REPLIES + 8)
    reply = pb.Reply.FromString(mailbox[REPLIES + 24 : REPLIES + 24 + header_bytes])
    assert (tag, magic, reply.id, reply.WhichOneof("method")) == (1 << 31, b"QEN\1", 2, "info")
    assert raw.call(info={}).id == 3, "the slot is full, and nothing was sent twice"


@pytest.mark.parametrize(
    ("state", "reply_bytes"),
    [(CLOSED, 1), (FIRST_OPEN + 1, 1), (2**64 - 1, 1), (FIRST_OPEN + 2, SLOT_BYTES)],
    ids=["closed", "an earlier reply is unread", "nonsense", "too large"],
)
def test_any_other_reply_goes_over_nng(by_hand, state, reply_bytes):
    raw, mailbox = by_hand
    tensor = raw.allocate(SLOT_BYTES)
    set_state(mailbox, REPLIES, state)
    raw.call(read={"tensor_id": tensor, "size_bytes": reply_bytes})
    assert len(raw.payload) == reply_bytes and state_of(mailbox, REPLIES) == state


def test_a_request_in_the_slot_is_served(by_hand, spinning, connect, pb):
    raw, mailbox = by_hand
    request = pb.Request(allocate={"dtype": "UINT8", "shape": [77], "placement": "DEVICE"})
    wait_for(leave_request(raw, mailbox, frame(request.SerializeToString())))
    shows(connect(spinning.url), lease_count=1, pool_used_bytes=77)


@pytest.mark.parametrize("fault", [{"tag": 7}, {"size": SLOT_BYTES - 15}, {"size": 2**32 - 1}])
def test_a_malformed_slot_ends_only_its_own_connection(by_hand, spinning, connect, fault):
    raw, mailbox = by_hand
    with pytest.raises(ConnectionError):
        wait_for(leave_request(raw, mailbox, frame(b""), **fault))
    other = connect(spinning.url)
    assert_serves(other)
    shows(other, client_count=1)


def mailboxes_of(pid):
    """Their addresses."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {int(line.split("-")[0], 16) for line in lines if "memfd:qenc-mailbox" in line}


def test_libqenc_uses_both_slots_and_gives_the_mailbox_back(spinning, connect):
    before = mailboxes_of("self")
    client = connect(spinning.url)
    [address] = mailboxes_of("self") - before

    def both_have_held_a_frame():
        for _ in range(100):
            assert_serves(client)
        return all(ctypes.string_at(address + at + 16, 3) == b"QEN" for at in (REQUESTS, REPLIES))

    wait_for(both_have_held_a_frame, 60)
    assert len(mailboxes_of(spinning.process.pid)) == 1
    client.close()
    wait_for(lambda: not mailboxes_of(spinning.process.pid) and address not in mailboxes_of("self"))


def test_threads_and_clients_that_spin_each_get_their_own_replies(spinning, connect):
    clients = [connect(spinning.url) for _ in range(2)]

    def work(number):
        for turn in range(300):
            x = np.full(1 + turn * 37 % 9000, number * 1000 + turn, np.int32)
            assert np.array_equal(clients[number % 2].put(x).numpy(), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_client_that_may_not_spin_asks_for_none(spinning, connect, monkeypatch):
    monkeypatch.setenv("QENC_SPIN", "0")
    assert_serves(connect(spinning.url))
    assert not mailboxes_of(spinning.process.pid)
