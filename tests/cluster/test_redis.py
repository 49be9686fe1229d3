"""What is particular to Redis: keys, passwords, TLS and failover."""

import shutil
import subprocess

import pytest
import redis

from shmsentinel import Limit
from tests.cluster.hosts import needs_redis
from tests.servers import eventually, free_port

pytestmark = needs_redis

RULE = Limit(resource="r", rate="10/hour", cluster=True)
KEYED = Limit(resource="k", rate="2/minute", per="key", cluster=True)


def client(server, **options):
    return redis.Redis("127.0.0.1", server.port, decode_responses=True, **options)


def test_keys_expire_and_name_no_client(host, site):
    server = site.redis()
    lone = host(RULE, KEYED, server=f"redis://127.0.0.1:{server.port}/3").connected()
    assert lone.allow("r") and lone.allow("k", "sk-live-key")
    with client(server, db=3) as stored:
        lives = sorted(map(stored.pttl, stored.keys()))
        assert "sk-" not in str(stored.keys())
    assert len(lives) == 3 and lives[0] > 0 and lives[1] <= 60_000 < lives[2] <= 3_600_001


def test_a_namespace_parts_applications(host, site):
    url = f"redis://127.0.0.1:{site.redis().port}"
    hosts = [host(RULE, server=url, namespace=name).connected() for name in "aab"]
    assert [each.admits(7) for each in hosts] == [7, 3, 7]


def test_tokens_come_back_on_the_servers_clock(host, site):
    rule = Limit(resource="r", rate="2/200ms", cluster=True)
    lone = host(rule, server=f"redis://127.0.0.1:{site.redis().port}", frozen=True).connected()
    assert lone.admits(2) == 2
    eventually(lambda: not lone.allow("r"))
    eventually(lambda: lone.clock.advance(1) or lone.allow("r"))


def test_a_flushed_script_is_loaded_again_and_a_full_server_is_left(host, site):
    server = site.redis()
    lone = host(RULE, server=f"redis://127.0.0.1:{server.port}").connected()
    with client(server) as admin:
        assert lone.admits(2) == 2
        admin.script_flush()
        assert (lone.admits(2), lone.status.fallbacks) == (2, 0)
        admin.config_set("maxmemory", 1)
        assert lone.admits(20) == 6
        eventually(lambda: not lone.status.connected and "maxmemory" in lone.status.problem)


def test_a_password_is_used_and_never_shown(host, site, monkeypatch, caplog):
    port = site.redis("--requirepass", "s3cr@t").port
    monkeypatch.setenv("FLEET_PASSWORD", "s3cr@t")
    in_url = host(RULE, server=f"redis://:s3cr%40t@127.0.0.1:{port}").connected()
    in_env = host(RULE, server=f"redis://127.0.0.1:{port}", password_env="FLEET_PASSWORD")
    wrong = host(RULE, server=f"redis://:s3cr@127.0.0.1:{port}")
    assert (in_url.admits(7), in_env.connected().admits(7)) == (7, 3)
    eventually(lambda: wrong.status and "AuthenticationError" in wrong.status.problem)
    assert "s3cr" not in f"{in_url.status} {wrong.status} {caplog.text}"


def test_a_wrong_option_is_reported(host, site):
    lone = host(RULE, server=f"redis://127.0.0.1:{site.redis().port}?colour=red")
    eventually(lambda: lone.status and "colour" in lone.status.problem)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_checks_the_certificate(host, site):
    key, certificate, port = site.folder / "key.pem", site.folder / "cert.pem", free_port()
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
    tls = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    site.redis("--tls-port", port, *tls)
    trusting = host(RULE, server=f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
    wary = host(RULE, server=f"rediss://127.0.0.1:{port}")
    assert (trusting.connected().admits(20), trusting.status.fallbacks) == (10, 0)
    eventually(lambda: wary.status and "certificate verify failed" in wary.status.problem)


def test_redis_sentinel_leads_to_the_new_primary(host, site):
    primary = site.redis("--repl-diskless-sync-delay", 0)
    replica = site.redis("--replicaof", "127.0.0.1", primary.port)
    with client(replica) as copy:
        eventually(lambda: copy.info("replication")["master_link_status"] == "up")
    port = free_port()
    settings = site.write(
        "sentinel.conf",
        f"""
        bind 127.0.0.1
        port {port}
        sentinel monitor main 127.0.0.1 {primary.port} 1
        sentinel down-after-milliseconds main 1000
        sentinel failover-timeout main 3000
        """,
    )
    watcher = site.start("redis-server", settings, "--sentinel", port=port)
    lone = host(RULE, server=f"redis+sentinel://127.0.0.1:{port}/main").connected()
    assert lone.admits(4) == 4
    with client(primary) as source, client(replica) as copy:
        written = source.info("replication")["master_repl_offset"]
        eventually(lambda: copy.info("replication")["slave_repl_offset"] >= written)
    eventually(lambda: "+slave" in watcher.log)
    primary.process.kill()
    eventually(lambda: "+switch-master" in watcher.log and lone.status.recoveries, 60)
    assert (lone.connected().admits(20), lone.status.fallbacks) == (6, 0)


def test_redis_cluster_spreads_the_keys(host, site):
    buses = [free_port(), free_port()]
    nodes = [
        site.redis("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", bus)
        for bus in buses
    ]
    with client(nodes[0]) as first, client(nodes[1]) as second:
        first.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 8000)
        second.execute_command("CLUSTER", "ADDSLOTSRANGE", 8001, 16383)
        first.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[1].port, buses[1])
        eventually(lambda: all(n.cluster("info")["cluster_state"] == "ok" for n in (first, second)))
        urls = [f"redis+cluster://127.0.0.1:{node.port}" for node in nodes]
        hosts = [host(KEYED, server=url).connected() for url in urls]
        for key in range(30):
            assert [each.admits(2, "k", key) for each in hosts] == [2, 0]
        assert first.dbsize() > 3 and second.dbsize() > 3
