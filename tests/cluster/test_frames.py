import random

import numpy as np
import pytest

from shmsentinel.cluster.frames import Decoder, Frame
from shmsentinel.slots.cluster_values import pack, plain, unpack
from tests.cluster.frames import request_fields, round_trip
from tests.cluster.hosts import flow, param, ping

MAX_FRAME = 1024
TOKENS = {"xid": 7, "flowId": 300, "count": 2}
VECTORS = [
    (
        "request",
        "000d 00000000 00 00000004 73686f70",
        {"xid": 0, "type": 0, "namespace": "shop"},
    ),
    (
        "request",
        "0012 00000007 01 000000000000012c 00000002 01",
        TOKENS | {"type": 1, "prioritized": True},
    ),
    (
        "request",
        "0012 ffffffff 01 8000000000000000 80000000 00",
        {"xid": -1, "type": 1, "flowId": -(2**63), "count": -(2**31), "prioritized": False},
    ),
    (
        "request",
        "001f 00000007 02 000000000000012c 00000002 00000002 05fffe 0700000002c3b1",
        TOKENS
        | {"type": 2, "params": [{"kind": "short", "value": -2}, {"kind": "string", "value": "ñ"}]},
    ),
    (
        "response",
        "000e 00000007 01 02 00000000 00000032",
        {"xid": 7, "type": 1, "status": 2, "remaining": 0, "waitInMs": 50},
    ),
    (
        "response",
        "000e 00000007 02 fe ffffffff 00000000",
        {"xid": 7, "type": 2, "status": -2, "remaining": -1, "waitInMs": 0},
    ),
    (
        "response",
        "000a 00000000 00 00 000003e8",
        {"xid": 0, "type": 0, "status": 0, "connectedCount": 1000},
    ),
]
GARBLED = {
    "empty": "0000",
    "no type": "0004 00000001",
    "unknown type": "0012 00000001 03 0000000000000001 00000001 00",
    "short flow": "0010 00000001 01 0000000000000001 000000",
    "extra byte": "0013 00000001 01 0000000000000001 00000001 0000",
    "long namespace": "000a 00000000 00 7fffffff 61",
    "no values": "0015 00000001 02 0000000000000001 00000001 00000000",
    "too few values": "0017 00000001 02 0000000000000001 00000001 7fffffff 0601",
    "unknown tag": "0017 00000001 02 0000000000000001 00000001 00000001 0801",
    "long string": "001a 00000001 02 0000000000000001 00000001 00000001 077fffffff",
    "negative string": "001a 00000001 02 0000000000000001 00000001 00000001 07fffffffb",
    "oversized": "03ff" + "00" * 1023,
    "largest": "ffff" + "01" * 65535,
}


def decode(*chunks):
    decoder, frame, found = Decoder(), Frame(), []
    for chunk in chunks:
        decoder.feed(chunk)
        while decoder.next_request(frame):
            found.append(frame.request())
        assert len(decoder.data) < MAX_FRAME
    return found, decoder.dropped


@pytest.mark.parametrize(("direction", "text", "fields"), VECTORS)
def test_a_frame_decodes_and_encodes(direction, text, fields):
    assert round_trip(direction, bytes.fromhex(text)) == (fields, bytes.fromhex(text))


def test_older_peers_are_understood():
    one_byte_count = bytes.fromhex("0007 00000000 00 00 05")
    assert round_trip("response", one_byte_count)[0]["connectedCount"] == 5
    no_priority = bytes.fromhex("0011 00000007 01 000000000000012c 00000002")
    assert round_trip("request", no_priority)[0] == request_fields(flow(300, 2, xid=7))


@pytest.mark.parametrize("name", GARBLED)
def test_a_bad_frame_costs_only_itself(name):
    good = flow(1).request()
    stream = good + bytes.fromhex(GARBLED[name]) + good
    assert decode(stream) == ([good, good], 1)
    assert decode(*(stream[n : n + 1] for n in range(len(stream)))) == ([good, good], 1)


@pytest.mark.parametrize(
    ("key", "kind", "value"),
    [
        (1, "int", 1),
        (2**31, "long", 2**31),
        (2**63, "string", str(2**63)),
        (True, "boolean", True),
        (1.0, "double", 1.0),
        (b"raw", "string", "raw"),
        (np.int64(1), "long", 1),
        (np.int16(1), "short", 1),
        (np.int8(1), "byte", 1),
        (np.float32(1.5), "float", 1.5),
    ],
)
def test_a_key_gets_a_java_type(key, kind, value):
    assert unpack(plain(key)) == (kind, value)


def test_any_key_fits_a_frame():
    assert len(param(1, plain("x" * 996)).request()) == MAX_FRAME
    assert plain("x" * 997) != plain("x" * 998)
    assert len(plain("x" * 10**6)) < 100


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_streams_decode_alike_however_they_are_cut(seed):
    rng = random.Random(seed)
    values = [pack("string", "user"), pack("long", -5), pack("boolean", True), pack("float", 2)]
    samples = [ping("shop"), flow(9, 3, True), param(9, *values), param(9, values[0])]
    decoded = dropped = 0
    for _ in range(1500):
        stream = bytearray(b"".join(each.request() for each in rng.choices(samples, k=6)))
        for _ in range(rng.randrange(6)):
            at = rng.randrange(len(stream))
            noise = rng.choice([b"", b"\xff", b"\x7f", b"\0", rng.randbytes(rng.randrange(9))])
            stream[at : at + rng.randrange(2)] = noise
        stream = bytes(stream)
        cuts = sorted(rng.choices(range(len(stream)), k=4))
        whole = decode(stream)
        assert decode(*map(stream.__getitem__, map(slice, [0, *cuts], [*cuts, None]))) == whole
        assert decode(*whole[0]) == (whole[0], 0)
        decoded, dropped = decoded + len(whole[0]), dropped + whole[1]

        responses, frame = Decoder(), Frame()
        responses.feed(stream)
        while responses.next_response(frame):
            assert len(frame.response()) <= 16
    assert decoded > 1000 and dropped > 1000
