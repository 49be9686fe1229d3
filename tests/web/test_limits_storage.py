import random
import shutil

import pytest
from limits import parse, storage, strategies

from shmsentinel import ConfigError, limits_hook
from tests.forks import race

STRATEGIES = list(strategies.STRATEGIES)
FLASK = """
from flask import Flask
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address

app = Flask(__name__)
limiter = Limiter(get_remote_address, app=app, storage_uri="shm://{name}", strategy="{strategy}")

@app.get("/")
@limiter.limit("5/minute")
def index():
    return "ok"
"""
SLOWAPI = """
from fastapi import FastAPI, Request
from slowapi import Limiter
from slowapi.util import get_remote_address

app = FastAPI()
app.state.limiter = limiter = Limiter(key_func=get_remote_address, storage_uri="shm://{name}")

@app.get("/")
@limiter.limit("5/minute")
def index(request: Request):
    return "ok"
"""


def limiter_on(sentinel, strategy):
    return strategies.STRATEGIES[strategy](storage.storage_from_string(f"shm://{sentinel.name}"))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy(sentinel, strategy):
    limiter, rate = limiter_on(sentinel, strategy), parse("5/minute")
    assert limiter.hit(rate, "a", cost=3)
    assert limiter.get_window_stats(rate, "a").remaining == 2
    assert [limiter.hit(rate, "a") for _ in range(3)] == [True, True, False]
    assert not limiter.test(rate, "a")
    assert limiter.hit(rate, "b", cost=5)
    limiter.clear(rate, "a")
    assert limiter.hit(rate, "a", cost=5)
    assert not limiter.test(rate, "b")
    limiter.storage.reset()
    assert limiter.hit(rate, "b", cost=5)
    sentinel.clock.advance(59)
    assert not limiter.hit(rate, "b")
    sentinel.clock.advance(62)
    assert limiter.hit(rate, "b", cost=5)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_is_exact_across_processes(sentinel, strategy):
    limiter, rate = limiter_on(sentinel, strategy), parse("150/hour")
    assert sum(race(lambda _: sum(limiter.hit(rate, "k") for _ in range(100)), processes=4)) == 150


@pytest.mark.parametrize("limit", [5, 200])
def test_the_moving_window_never_overshoots(sentinel, limit):
    limiter, rate = limiter_on(sentinel, "moving-window"), parse(f"{limit}/second")
    rng, times = random.Random(limit), []
    for _ in range(1500):
        sentinel.clock.advance(ms=rng.randrange(1 + 1000 // limit))
        recent = sum(sentinel.clock.now_ns - each <= 10**9 for each in times[-limit:])
        if limiter.hit(rate, "k"):
            assert recent < limit
            times.append(sentinel.clock.now_ns)
        else:
            assert recent >= (limit if limit <= 64 else 0.9 * limit)


def test_a_limit_past_the_bound_is_refused(sentinel):
    with pytest.raises(ConfigError, match="524,287"):
        limiter_on(sentinel, "sliding-window-counter").hit(parse("600000/day"), "k")


@pytest.mark.parametrize(
    ("app", "options"),
    [(FLASK, []), (SLOWAPI, ["-k", "uvicorn_worker.UvicornWorker"])],
    ids=["flask", "slowapi"],
)
def test_an_unmodified_app_admits_exactly_five(site, app, options):
    # This stands in for the wheel's .pth file, which an editable install lacks.
    shutil.copy(limits_hook.__file__, site.folder / "sitecustomize.py")
    site.env["PYTHONPATH"] = str(site.folder)
    server = site.gunicorn(
        *options, app=app.format(name=site.name, strategy="fixed-window"), hook=False
    )
    assert server.statuses("/", 80) == {200: 5, 429: 75}
