"""The example's five limits, under each real server."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shmsentinel.report import Reader
from shmsentinel.shm.region import Region
from tests.servers import BIN, eventually, free_port

SHOP = Path(__file__).parents[2] / "examples" / "shop"
GUNICORN = "gunicorn -w 4 -b 127.0.0.1:{port} "
SERVERS = {
    "sync": GUNICORN + "app:app",
    "gthread": GUNICORN + "--threads 8 app:app",
    "gevent": GUNICORN + "-k gevent app:app",
    "uvicorn worker": GUNICORN + "-k uvicorn_worker.UvicornWorker asgi_app:app",
    "uvicorn": "uvicorn --workers 3 --port {port} --no-access-log asgi_app:app",
    "uwsgi": "uwsgi --master -p 4 --http-socket 127.0.0.1:{port} -L -w app:app -H {venv}",
    "granian": "granian --interface wsgi --workers 3 --blocking-threads 4 --port {port} app:app",
    "granian asgi": "granian --interface asgi --workers 2 --port {port} asgi_app:app",
}
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://{upstream};
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }}
    }}
}}
"""


@pytest.fixture
def shop(site):
    shutil.copytree(SHOP, site.folder, dirs_exist_ok=True)
    site.configure((SHOP / "shmsentinel.toml").read_text().replace('name = "shop"', ""))
    return site


def check_the_five_limits(site, server):
    eventually(lambda: server.get("/nothing").status == 404)
    region = Region(site.segment())

    began = time.monotonic()
    searches = server.statuses("/search", 300)
    assert set(searches) <= {200, 429}
    assert 100 <= searches[200] <= 100 * (int(time.monotonic() - began) + 1)

    assert server.statuses("/login?password=right", 8, 1, method="POST") == {200: 8}
    assert server.statuses("/login", 32, 32, method="POST") == {401: 5, 429: 27}
    forged = {"X-Forwarded-For": "192.0.2.1"}
    assert server.statuses("/login", 6, method="POST", source="127.0.0.2") == {401: 5, 429: 1}
    assert server.get("/login", "POST", source="127.0.0.2", headers=forged).status == 429

    assert server.statuses("/api/orders", 1020, headers={"X-API-Key": "a"}) == {200: 1000, 429: 20}
    assert server.get("/api/orders", headers={"X-API-Key": "b"}).status == 200

    checkouts = [server.get("/checkout?card=timeout", "POST").status for _ in range(12)]
    # The failures may straddle two of the breaker's windows, the first of them too few to trip it.
    assert checkouts == sorted(checkouts)
    assert 5 <= checkouts.count(502) == 12 - checkouts.count(503) <= 9

    with ThreadPoolExecutor(2) as pool:
        for number in (1, 2):
            pool.submit(server.get, f"/reports/{number}/export?seconds=25")
        eventually(lambda: Reader(region).resource("/reports/{id}/export").in_flight == 2)
        assert server.statuses("/reports/3/export", 6) == {429: 6}
        assert region.segment.get("faults") == 0
        site.kill()


@pytest.mark.parametrize("name", SERVERS)
def test_under_each_server(shop, name):
    port = free_port()
    program, *arguments = SERVERS[name].format(port=port, venv=BIN.parent).split()
    if not (BIN / program).exists():
        pytest.skip(f"{program} is not installed")
    check_the_five_limits(shop, shop.start(BIN / program, *arguments, port=port))


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_behind_nginx(shop, transport):
    port = free_port()
    upstream = f"127.0.0.1:{free_port()}" if transport == "tcp" else f"unix:{shop.folder}/s"
    shop.start(BIN / "gunicorn", "-w", 4, "-b", upstream, "app:app")
    config = shop.write(
        "nginx.conf", NGINX.format(folder=shop.folder, port=port, upstream=upstream)
    )
    check_the_five_limits(shop, shop.start("nginx", "-e", "stderr", "-c", config, port=port))


def test_a_file_response_is_still_sent_with_sendfile(site):
    site.configure("[[limit]]\nresource = '/'\nconcurrency = 1")
    app = """
        import os, sys, flask, shmsentinel.flask
        real = os.sendfile
        os.sendfile = lambda *given: print("by sendfile", file=sys.stderr) or real(*given)
        app = flask.Flask(__name__)
        app.get("/")(lambda: flask.send_file("shmsentinel.toml"))
        shmsentinel.flask.protect(app)
    """
    server = site.gunicorn(app=app, workers=1)
    assert ["concurrency" in server.get("/").text for _ in range(3)] == [True] * 3
    assert "by sendfile" in server.log


def test_sync_workers_see_their_accept_queue(site):
    site.configure("[system]\nmax_queue_wait = '50ms'\nexempt = '/health'")
    server = site.gunicorn(workers=1)
    assert server.get("/health").status == 200
    statuses = server.statuses("/work?sleep=0.2", 12, 12)
    assert statuses[200] >= 2
    assert statuses[503] >= 5
    assert server.statuses("/health?sleep=0.1", 6, 6) == {200: 6}


def test_a_reload_without_the_hook_outlives_a_broken_file(site):
    site.configure("[[limit]]\nresource = '/a'\nrate = '1/hour'")
    server = site.gunicorn(workers=1, hook=False)
    worker = int(server.get("/a").text)
    site.configure("[[limit")
    os.kill(worker, signal.SIGKILL)
    assert server.get("/a").status == 429
    assert "keeping the old rules" in server.log
