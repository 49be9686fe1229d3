import pytest

import shmsentinel
from shmsentinel.report import Reader


def limit(resource, rate="1/minute", more=""):
    return f"[[limit]]\nresource = '{resource}'\nrate = '{rate}'\n{more}\n"


@pytest.mark.filterwarnings("ignore:Unknown REQUEST_METHOD")
def test_no_spelling_dodges_a_limit(serve):
    send = serve(limit("GET /users/{id}/export"))
    assert send("/users/1/export").status == 200
    for path in (
        "/users/2/export",
        "/users/1/export/",
        "//users//1/export",
        "/USERS/1/Export",
        "/users/1/%65xport",
        "/users/1/./export",
        "/x/../users/1/export",
        "/users/../export",
        "/users/%ff%fe/export",
        "/users/1/export%0a",
        "/users/1/export?x=1",
    ):
        assert send(path).status == 429, path
    assert send("/users/1/export", "HEAD")[::2] == (429, b"")
    assert send("/users/1/export", "get").status == 429
    assert send("/users/1/export", root="/shop").status == 429
    assert send("/users/1/export", "POST").status == 200
    assert send("/users/1").status == send("/users/1/export/more").status == 200


@pytest.mark.parametrize(
    ("resource", "inside", "outside"),
    [
        ("/api/*", ["/api", "/api/a/b/c"], ["/apis", "/"]),
        ("/*", ["/", "/a/b"], []),
        ("/", ["/", "//"], ["/a"]),
        ("/files/{name}.csv", ["/files/a.b.csv", "/files/A.CSV"], ["/files/a.txt"]),
        ("/u/<int:id>", ["/u/1", "/u/2"], ["/u"]),
        ("/s/<path:rest>", ["/s/a", "/s/a/b"], ["/t/a"]),
        ("get:/orders", ["/orders", "/orders/"], ["/order"]),
        ("/cafe\u0301", ["/caf%C3%A9", "/cafe%CC%81"], ["/cafe"]),
        ("/café", ["/caf%C3%A9", "/CAF%C3%89"], ["/cafe"]),
    ],
)
def test_patterns(serve, resource, inside, outside):
    send = serve(limit(resource))
    assert [send(path).status for path in inside] == [200, 429]
    assert all(send(path).status == 200 for path in outside)


def test_a_rule_may_include_the_mount_point(serve):
    send = serve(limit("/shop/cart"))
    assert [send("/cart", root="/shop").status for _ in range(2)] == [200, 429]


def test_each_path_of_a_regex_rule_has_its_own_quota(serve):
    send = serve(limit("/u/[0-9]+/", more="regex = true"))
    paths = ["/u/1/", "/u/2/", "//u/1", "/u/x/", "/u/x/"]
    assert [send(path).status for path in paths] == [200, 200, 429, 200, 200]


def test_overlapping_patterns_apply_all_or_nothing(serve):
    send = serve(limit("/api/*", "3/minute") + limit("/api/search"))
    assert [send("/api/search").status for _ in range(9)] == [200] + [429] * 8
    assert [send("/api/other").status for _ in range(3)] == [200, 200, 429]


def test_one_clients_refusals_leave_the_shared_limit_alone(serve):
    send = serve(limit("/", "3/minute") + limit("/", more="per = 'ip'"))
    assert [send("/").status for _ in range(9)].count(200) == 1
    assert [send("/", peer=f"192.0.2.{n}").status for n in range(3)] == [200, 200, 429]


def test_middleware_and_decorator_charge_a_rule_once(serve):
    @shmsentinel.guard("GET /search")
    def view():
        return 200

    send = serve(limit("GET /search", "2/minute"), view)
    assert [send("/search").status for _ in range(3)] == [200, 200, 429]


def test_routes_without_a_rule_are_shown_and_a_scanner_is_not(serve, sentinel):
    statuses = iter([200, 200] + [404] * 50)
    send = serve("", lambda: next(statuses))
    for path in ["/users/1", "/users/2", *(f"/scan-{chr(97 + n % 26)}{n}" for n in range(50))]:
        send(path)
    reader = Reader(sentinel.region)
    assert [reader.names[index] for index in reader.resources()] == ["GET /users/{id}"]
    stats = sentinel.stats("GET /users/{id}")
    assert (stats.totals.passed, stats.totals.success, stats.in_flight) == (2, 2, 0)
