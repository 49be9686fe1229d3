"""What the command center refuses. No refusal changes anything."""

import contextlib
import gzip
import socket

import pytest

from shmsentinel import ConfigError, config
from shmsentinel.master import doorway, server
from shmsentinel.master.access import Access
from shmsentinel.master.commands import registry
from shmsentinel.rules.addresses import parse_address
from shmsentinel.settings.command_center import CommandCenter
from tests.master.centers import FORM, answer_on
from tests.servers import eventually, fetch

TOKEN = "0123456789abcdef"
POST = b"POST /setRules HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\n" % server.FORM.encode()


@pytest.fixture
def guarded(center):
    center.start().push("flow", [{"resource": "a", "count": 1}])
    book, saved = center.master.book, center.saved.read_bytes()
    yield center
    assert center.master.book is book
    assert center.saved.read_bytes() == saved
    assert center.box.region.segment.get("faults") == 0
    assert len(center.rules("flow")) == 1


@pytest.fixture
def commands():
    before = dict(registry.COMMANDS)
    yield
    for name in registry.COMMANDS.keys() - before:
        del registry.COMMANDS[name]


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"type": "flow", "data": '[{"resource": '}, "data: "),
        ({"type": "flow", "data": "[" * 100_000}, "data: "),
        ({"type": "flow", "data": "{}"}, "expected a JSON array"),
        (
            {"type": "flow", "data": '[{"resource": "b"}, {"resource": "c", "count": -1}]'},
            "rule 2 ('c'): `count`",
        ),
        ({"type": "flow", "data": '[{"resource": "b", "cout": 1}]'}, "Did you mean `count`"),
        ({"type": "flow"}, "`data` is required"),
        ({"type": "gateway", "data": "[]"}, "invalid type"),
    ],
)
def test_wrong_data(guarded, caplog, params, said):
    reply = guarded.post("setRules", **params)
    assert reply.status == 400
    assert said in reply.text
    assert said in caplog.text


def test_a_write_needs_post_and_the_switch_needs_enabling(guarded):
    assert guarded.get("setRules", type="flow", data="[]").status == 405
    assert fetch(guarded.port, "/setRules?type=flow&data=[]", "PUT").status == 405
    assert guarded.post("setSwitch", value="false").status == 403


def test_an_unknown_command_is_refused_as_the_dashboard_expects(guarded):
    assert guarded.get("gateway/getRules")[::2] == (400, "Unknown command `gateway/getRules`")
    assert guarded.get("")[::2] == (400, "Invalid command")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://site.example"},
        {"Referer": "http://site.example/"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "site.example:8719"},
        {"Host": "127.0.0.1.site.example"},
    ],
)
def test_pages_and_foreign_hosts(guarded, headers):
    assert guarded.post("setRules", headers, type="flow", data="[]").status == 403
    assert guarded.get("getRules", headers, type="flow").status == 403


def test_a_browser_may_read_but_not_write_by_get(center, commands):
    registry.command("poke", "", writes=True, by_get=True)(lambda request: "poked")
    browser = {"User-Agent": "Mozilla/5.0", "Sec-Fetch-Site": "none", "Host": "Shop.Internal:1"}
    center.start(settings='hosts = ["shop.internal"]')
    assert center.get("version", browser).status == 200
    assert center.get("poke", browser).status == 403
    assert center.get("poke").text == "poked"


def test_oversized_bodies(guarded):
    assert guarded.raw(
        POST + b"Content-Length: 3000000\r\nExpect: 100-continue\r\n\r\n" + b"x" * 3_000_000
    ) == (
        413,
        "the body is larger than 2 MB",
    )
    chunks = (b"type=flow&data=[]&pad=" + b"x" * 100_000 for _ in range(30))
    assert fetch(guarded.port, "/setRules", "POST", FORM, chunks).status == 413


def test_malformed_requests(guarded):
    def status(headers, body):
        return fetch(guarded.port, "/setRules?type=flow", "POST", headers, body).status

    assert status({"Content-Type": "application/json"}, "[]") == 415
    assert status(FORM | {"Content-Encoding": "gzip"}, gzip.compress(b"data=[]")) == 415
    assert status(FORM, "data=%ff") == status(FORM, "data=[]" + "&a=1" * 200) == 400
    assert guarded.raw(b"\x16\x03\x01 hello\r\n\r\n")[0] == 400
    assert guarded.get("metric", startTime="soon").text == "`startTime` must be a whole number"
    with guarded.connect() as cut_short:
        cut_short.sendall(POST + b"Content-Length: 99\r\n\r\ntype=flow&data=[]")


@pytest.mark.parametrize("sent", [b"", POST, POST + b"Content-Length: 18\r\n\r\ntype=flow&data=[]"])
def test_a_stalled_client(guarded, monkeypatch, sent):
    with monkeypatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(doorway, "READ_S", 0.1)
        patch.setattr(doorway, "PARTING_S", 0.1)
        stalled = stack.enter_context(guarded.connect())
        stalled.sendall(sent)
        assert answer_on(stalled) == (408, "the request did not arrive within 0.1 s")


def test_connections_are_capped(guarded, monkeypatch):
    monkeypatch.setattr(doorway, "READ_S", 60)
    with contextlib.ExitStack() as stack:
        for _ in range(doorway.MAX_CONNECTIONS):
            stack.enter_context(guarded.connect())
        assert guarded.get("version")[::2] == (503, "64 connections are open already")
    eventually(lambda: guarded.get("version").status == 200)


def test_only_loopback_dashboards_and_listed_networks_are_admitted():
    access = Access(CommandCenter(dashboards=("192.0.2.9:8080",), allow=("198.51.100.0/24",)))
    for peer in ("127.0.0.1", "::1", "::ffff:127.0.0.1", "192.0.2.9", "198.51.100.200"):
        assert access.admits(parse_address(peer))
    for peer in ("192.0.2.10", "10.0.0.1", "2001:db8::1", ""):
        assert not access.admits(parse_address(peer))


def test_a_peer_that_is_not_admitted_is_told_so(center, monkeypatch):
    monkeypatch.setattr(Access, "admits", lambda self, peer: str(peer) == "127.0.0.1")
    reply = center.start().get("version", source="127.0.0.2")
    assert reply.status == 403
    assert "`allow`" in reply.text


def test_all_but_dashboards_need_the_token(center):
    with socket.create_server(("127.0.0.2", 0)) as dashboard:
        address = f"127.0.0.2:{dashboard.getsockname()[1]}"
        center.start(settings=f'token = "{TOKEN}"\ndashboards = ["{address}"]')
        for wrong in ("", f"Basic {TOKEN}", f"Bearer {TOKEN}0", "Bearer é"):
            assert center.get("metrics", {"Authorization": wrong}).status == 401
        assert center.get("metrics", {"Authorization": f"bearer {TOKEN}"}).status == 200
        assert center.get("metrics", source="127.0.0.2").status == 200


def test_read_only(center):
    center.start(settings="read_only = true\nswitch = true")
    assert center.try_push("flow", [])[::2] == (403, "the command center is read-only")
    assert center.post("setSwitch", value="false").status == 403
    assert center.rules("flow") == []


def test_a_port_in_use_is_reported_and_tried_again(center):
    with socket.create_server(("127.0.0.1", center.port)):
        center.start(wait=False)
        assert "cannot listen" in eventually(lambda: center.master.book.problems)["command center"]
    center.wait()
    eventually(lambda: not center.master.book.problems)


def test_users_register_commands(center, commands, monkeypatch):
    (center.folder / "own_commands.py").write_text(
        "from shmsentinel.master.commands.registry import command\n"
        "command('double', 'doubles n')(lambda request: {'n': 2 * request.integer('n')})\n"
        "command('fail', '')(lambda request: 1 / 0)\n"
    )
    monkeypatch.syspath_prepend(center.folder)
    center.start(settings='commands = ["own_commands", "absent_commands"]')
    assert center.json("double", n=21) == {"n": 42}
    assert {"url": "/double", "desc": "doubles n"} in center.json("api")
    assert center.get("fail")[::2] == (500, "Command server error")
    assert "cannot import absent_commands" in center.master.book.problems["commands"]
    with pytest.raises(ValueError, match="already has the command 'version'"):
        registry.command("version", "")(lambda request: "")


@pytest.mark.parametrize(
    "line",
    [
        'listen = "8719"',
        'listen = "127.0.0.1:99999"',
        'dashboards = ["ftp://host"]',
        'dashboards = ["a:1,b:2"]',
        'advertise = "shop.internal"',
        'allow = ["10.0.0.0/33"]',
        'token = "short"',
        'heartbeat = "1ms"',
        'commands = ["shop/commands.py"]',
        'hosts = ["shop:8719"]',
        'saved_rules = ""',
    ],
)
def test_a_wrong_setting_is_named(site, line):
    with pytest.raises(ConfigError, match=f"`{line.split()[0]}`"):
        config.load(site.configure(f"[command_center]\n{line}"))
