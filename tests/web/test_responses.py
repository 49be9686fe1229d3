import time

import pytest

import shmsentinel

LIMIT = "[[limit]]\nresource = '/'\n"


@pytest.mark.parametrize("per", ["", "per = 'ip'"])
def test_waiting_for_retry_after_succeeds_with_stacked_rules(serve, sentinel, per):
    send = serve(f"{LIMIT}rate = ['2/second', '4/minute']\n{per}")
    sentinel.clock.advance(ns=123_456)
    waits = []
    for _ in range(12):
        if (answer := send()).status == 429:
            waits.append(int(answer.headers["retry-after"]))
            assert int(answer.headers["ratelimit"].split("t=")[-1]) <= waits[-1]
            sentinel.clock.advance(waits[-1], ms=1)
            assert send().status == 200
        sentinel.clock.advance(ms=130)
    assert min(waits) == 1
    assert 55 <= max(waits) <= 60


def test_quota_headers(serve, sentinel):
    rules = f"{LIMIT}rate = '100/minute'\nname = 'burst'\n{LIMIT}rate = '3/day'\nper = 'ip'\n"
    send = serve(rules + "name = 'daily'")
    send()
    sentinel.clock.advance(400)
    headers = send().headers
    assert headers["ratelimit-policy"] == '"daily";q=3;w=86400,"burst";q=100;w=60'
    assert headers["ratelimit"] == '"daily";r=1;t=86000'
    assert "ratelimit" not in send("/free").headers
    assert "ratelimit" not in serve("rate_limit_headers = false\n" + rules)().headers


def test_cost(serve):
    send = serve(f"{LIMIT}rate = '10/minute'\ncost = 4")
    assert [send().status for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("per", ["", "per = 'ip'"])
def test_only_failures_are_counted(serve, per):
    statuses = iter([200] * 5 + [401, 200, 403])
    send = serve(f"{LIMIT}rate = '2/minute'\ncount_status = '4xx'\n{per}", lambda: next(statuses))
    assert [send().status for _ in range(9)] == [200] * 5 + [401, 200, 403, 429]


def test_a_5xx_is_an_error_and_an_open_breaker_is_a_503(serve, sentinel):
    send = serve("[[breaker]]\nresource = '/'\nerror_count = 2\nopen_for = '30s'", lambda: 502)
    answers = [send() for _ in range(3)]
    assert [each.status for each in answers] == [502, 502, 503]
    assert answers[2].headers["retry-after"] == "30"
    assert sentinel.stats("/").totals.exception == 2


def test_an_exception_is_an_error_and_frees_the_slot(serve, sentinel):
    send = serve(f"{LIMIT}concurrency = 1", lambda: 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            send()
    assert sentinel.stats("/").totals.exception == 2


def test_authority_is_a_403_and_the_view_inherits_the_origin(serve):
    rules = """origin_header = 'X-App'
        authority = [{resource = '/', deny = 'bot'}, {resource = 'db', allow = 'ios'}]"""
    send = serve(rules, lambda: 200 if shmsentinel.allow("db") else 418)
    answers = [send(headers={"X-App": origin}) for origin in ("bot", "ios", "web")]
    assert [each.status for each in answers] == [403, 200, 418]
    assert "retry-after" not in answers[0].headers


def test_a_block_inside_the_view_gets_the_same_response(serve):
    view = shmsentinel.guard("sms")(lambda: 200)
    send = serve(
        "[[limit]]\nresource = 'sms'\nrate = '1/minute'",
        view,
        body=lambda error: ("application/json", f'"{error.resource}"'),
    )
    assert send().status == 200
    status, headers, body = send()
    assert (status, headers["retry-after"], body) == (429, "60", b'"sms"')
    assert headers["content-type"] == "application/json"


def test_a_burst_drains_and_a_standing_queue_is_shed(serve, sentinel):
    send = serve("trusted_proxies = ['10.0.0.1']\n[system]\nmax_queue_wait = '30s'\nexempt = '/up'")

    def waited(seconds, path="/", peer="10.0.0.1"):
        headers = {"X-Request-Start": f"t={time.time() - seconds:.3f}"}
        return send(path, peer=peer, headers=headers).status

    assert waited(60) == waited(60) == 200
    sentinel.clock.advance(ms=150)
    assert [waited(60), waited(0), waited(60)] == [503, 200, 503]
    assert waited(60, "/up") == waited(60, peer="192.0.2.1") == 200
    sentinel.clock.advance(2)
    assert waited(60) == 200
