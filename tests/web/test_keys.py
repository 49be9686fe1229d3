import random

import pytest

from shmsentinel.web import fields, queue_wait
from tests.web.clients import asgi_client

PROXIES = "trusted_proxies = ['10.0.0.0/8', '::1']\n"


def per(source, more=""):
    return f"[[limit]]\nresource = '/'\nrate = '1/minute'\nper = '{source}'\n{more}\n"


def forwarded(value, peer="10.0.0.1"):
    return {"peer": peer, "headers": {"X-Forwarded-For": value}}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({"peer": "192.0.2.1"}, {"peer": "192.0.2.2"}, False),
        (forwarded("1.1.1.1", "192.0.2.1"), forwarded("2.2.2.2", "192.0.2.1"), True),
        (forwarded("192.0.2.1"), forwarded("192.0.2.2"), False),
        (forwarded("1.1.1.1, 192.0.2.1"), forwarded("2.2.2.2,192.0.2.1 , 10.9.9.9"), True),
        (forwarded("192.0.2.1:4711"), {"peer": "::ffff:192.0.2.1"}, True),
        (forwarded("[2001:db8::1]:80", "::1"), {"peer": "2001:DB8::ffff:2"}, True),
        ({"peer": "2001:db8:0:1::1"}, {"peer": "2001:db8:0:2::1"}, False),
        (forwarded("192.0.2.1", ""), forwarded("192.0.2.2", ""), False),
        ({"peer": ""}, {"peer": ""}, True),
        (forwarded("1.1.1.1, junk"), forwarded("2.2.2.2, \xff\xfe"), True),
        (forwarded("1.1.1.1," * 50_000 + "192.0.2.1"), {"peer": "192.0.2.1"}, True),
    ],
    ids=range(11),
)
def test_client_address(serve, first, second, same):
    send = serve(PROXIES + per("ip"))
    assert send("/", **first).status == 200
    assert send("/", **second).status == (429 if same else 200)


@pytest.mark.parametrize(
    ("source", "spell"),
    [
        ("Header: X-API-Key", lambda key: {"headers": {"x-api-key": key}}),
        ("query:key", lambda key: {"target": f"/?a=1&key={key}"}),
        ("cookie:id", lambda key: {"headers": {"Cookie": f"bad; a=1; id={key}"}}),
    ],
)
def test_keys_from_the_request(serve, source, spell):
    send = serve(per(source))
    keys = ["a", "b", "a", "x" * 100_000, "x" * 100_000]
    assert [send(**spell(key)).status for key in keys] == [200, 200, 429, 200, 429]
    assert [send().status, send().status, send(**spell("")).status] == [200, 429, 429]


def test_another_spelling_of_a_key_is_the_same_key(serve):
    send = serve(per("query:k"))
    assert [send(f"/?{q}").status for q in ("k=a+b", "%6b=a%20b", "k=a+b&k=a+b")] == [200, 429, 429]
    assert [send(f"/?k={n}&k=real").status for n in range(3)] == [200, 429, 429]
    assert fields.cookie_value('id="\\141"', "id") == fields.cookie_value("id=a", "id") == "a"


def test_repeated_headers_cannot_vary_the_key(serve, sentinel):
    serve(per("header:K"))
    send = asgi_client(lambda: 200)
    assert [send(headers=[("k", str(n)), ("k", "real")]).status for n in range(2)] == [200, 429]


def test_key_function(serve):
    users = iter(["ann", "bob", "ann"])
    send = serve(per("key"), key=lambda request: next(users))
    # The fourth and fifth raise, and so share the quota of requests without a key.
    assert [send().status for _ in range(5)] == [200, 200, 429, 200, 429]


def test_exemptions_and_overrides(serve):
    options = "exempt = ['192.0.2.0/24', 'staff']\noverrides = { gold = '3/minute' }"
    send = serve(per("header:K", options))

    def admitted(key, **more):
        return [send(headers={"K": key}, **more).status for _ in range(5)].count(200)

    assert admitted("plain", peer="192.0.2.7") == admitted("staff") == 5
    assert (admitted("plain"), admitted("gold")) == (1, 3)


def test_an_address_can_have_an_override(serve):
    send = serve(per("ip", "overrides = { '2001:db8::1' = '2/minute' }"))
    assert [send(peer=f"2001:db8::{n}").status for n in range(3)] == [200, 200, 429]


def test_the_segment_holds_no_key(serve, sentinel):
    send = serve(per("header:K", "overrides = { secret-in-file = '3/minute' }"))
    assert send(headers={"K": "secret-in-request"}).status == 200
    assert not any(b"secret-in" in t.tobytes() for t in sentinel.region.segment.tables.values())


def test_garbage_is_limited_and_never_an_error(serve):
    rules = "".join(per(source) for source in ("ip", "query:k", "cookie:k", "header:K"))
    send = serve(PROXIES + rules + "[system]\nmax_queue_wait = '1s'")
    rng = random.Random(6)
    pieces = [
        "k=",
        "%",
        "%ff",
        ";",
        ",",
        "&",
        '"',
        "\\",
        "[",
        "]",
        ":",
        "::",
        "1.2.3.4",
        "\xff",
        " ",
    ]

    def junk():
        return "".join(rng.choices(pieces, k=rng.randrange(9)))

    for _ in range(300):
        headers = {name: junk() for name in ("X-Forwarded-For", "Cookie", "K", "X-Request-Start")}
        request = {"target": f"/?{junk()}", "peer": "10.0.0.1", "headers": headers}
        assert send(**request).status in (200, 429)
        assert send(**request).status == 429


@pytest.mark.parametrize("stamp", ["t=1799999999.500", "1799999999500", "t=1799999999500000"])
def test_request_start_formats(monkeypatch, stamp):
    monkeypatch.setattr(queue_wait.time, "time", lambda: 1_800_000_000.0)
    assert queue_wait.since_stamp_ms(stamp) == 500
