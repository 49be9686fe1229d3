import http.server
import json
import logging
import shutil
import ssl
import subprocess
import threading
from urllib.parse import parse_qsl

import pytest

from shmsentinel.master.heartbeat import pause_s
from tests.servers import eventually

WELCOME = json.dumps({"success": True, "code": 0, "msg": "success", "data": None})


class Dashboard(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.beats.append((self.path, dict(parse_qsl(form))))
        status, body = self.server.reply
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def dashboard():
    started = []

    def start(status=200, body=WELCOME, tls=None):
        made = http.server.HTTPServer(("127.0.0.1", 0), Dashboard)
        made.beats, made.reply, made.address = [], (status, body), f"127.0.0.1:{made.server_port}"
        if tls:
            made.socket = tls.wrap_socket(made.socket, server_side=True)
        threading.Thread(target=made.serve_forever, args=[0.02]).start()
        started.append(made)
        return made

    yield start
    for each in started:
        each.shutdown()
        each.server_close()


def settings(*addresses):
    return f'heartbeat = "100ms"\ndashboards = {json.dumps(addresses)}\n'


def test_every_dashboard_gets_heartbeats(center, dashboard):
    broken, first, second = dashboard(500), dashboard(), dashboard()
    center.start(settings=settings(broken.address, first.address, f"http://{second.address}/ops/"))
    eventually(lambda: len(first.beats) > 1 and second.beats)
    path, form = first.beats[0]
    assert (path, second.beats[0][0]) == ("/registry/machine", "/ops/registry/machine")
    assert (form["app"], form["ip"], form["port"]) == (
        center.box.name,
        "127.0.0.1",
        str(center.port),
    )
    assert form["v"] == center.get("version").text
    assert form["version"].isdigit()


def test_the_advertised_address_is_sent(center, dashboard):
    board = dashboard()
    center.start(settings=settings(board.address) + 'advertise = "192.0.2.5:9000"')
    form = eventually(lambda: board.beats)[0][1]
    assert (form["ip"], form["port"]) == ("192.0.2.5", "9000")


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, '{"success": false, "code": -1, "msg": "invalid\\nip"}', r"refused: invalid\nip"),
        (307, "", "refused with status 307"),
        (200, "<html>" * 50_000, "not a Sentinel dashboard's"),
    ],
    ids=["refusal", "redirect", "stranger"],
)
def test_a_refusal_is_logged_once_and_so_is_the_recovery(
    center, dashboard, caplog, status, body, said
):
    caplog.set_level(logging.INFO, "shmsentinel")
    board = dashboard(status, body)
    center.start(settings=settings(board.address))
    eventually(lambda: len(board.beats) > 2)
    board.reply = (200, WELCOME)
    eventually(lambda: "has our heartbeat" in caplog.text)
    assert caplog.text.count(said) == 1
    assert {path for path, _ in board.beats} == {"/registry/machine"}


def test_failures_back_off():
    assert [pause_s(10, failures) for failures in (0, 1, 2, 3, 6, 10**6)] == [10, 1, 2, 4, 30, 30]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("trusted", [True, False])
def test_tls_is_verified(center, dashboard, caplog, trusted):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    )
    subprocess.run(make.split(), cwd=center.folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(center.folder / "ca.pem", center.folder / "key.pem")
    board = dashboard(tls=tls)
    center.start(settings=settings(f"https://{board.address}") + 'ca_file = "ca.pem"' * trusted)
    eventually(lambda: board.beats or "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    assert bool(board.beats) is trusted
