"""The API's calls beside their peers."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pybreaker
import throttled
from rust_py_rate_limit import RateLimiter

from benchmarks import java
from benchmarks.harness import Row, medians, p99_ns, timer
from shmsentinel import BlockedError, Breaker, Limit, allow, entry, guard
from shmsentinel.testing import sandbox
from tests.forks import admitted, race
from tests.servers import Site

PLENTY = 10**9
RUST = "rust-py-rate-limit"
KEYS = [f"user-{number}" for number in range(10_000)]
RULES = [
    Limit(resource="open", rate=f"{PLENTY}/second"),
    Limit(resource="keyed", rate=f"{PLENTY}/minute", per="key"),
    Limit(resource="spent", rate="1/hour"),
    Limit(resource="spent keys", rate="1/hour", per="key"),
    Breaker(resource="upstream", error_ratio=0.5),
]
CALLS = 200_000


def rows() -> Iterator[Row]:
    with sandbox(RULES, manual_clock=False):
        yield from _allow_rows()
        yield from _entry_rows()
        yield from _contention_rows()


def _allow_rows() -> Iterator[Row]:
    rust = RateLimiter(limit=PLENTY, window_seconds=60).allow
    assert allow("spent")
    assert all(allow("spent keys", key) for key in KEYS)
    plain, rust_plain, refused, keyed, rust_keyed, keyed_refused = medians(
        timer("assert allow('open')", CALLS, allow=allow),
        timer("assert allow('open')", CALLS, allow=rust),
        timer("assert not allow('spent')", CALLS, allow=allow),
        timer("assert allow('keyed', key)", CALLS, allow=allow, keys=KEYS),
        timer("assert allow(key)", CALLS, allow=rust, keys=KEYS),
        timer("assert not allow('spent keys', key)", CALLS, allow=allow, keys=KEYS),
    )
    yield Row("allow(resource)", plain, "ns", RUST, rust_plain, at_most=0.5)
    yield Row("  refused", refused, "ns", "our admission", plain, at_most=1)
    yield Row("  p99", p99_ns(partial(allow, "open")), "ns", RUST, p99_ns(partial(rust, "open")))
    name = "allow(resource, key), 10,000 keys"
    yield Row(name, keyed, "ns", RUST, rust_keyed, at_most=0.75)
    yield Row("  refused", keyed_refused, "ns", "our admission", keyed, at_most=1)
    yield Row("  beside Redis", keyed, "ns", "throttled-py", _redis_ns(), at_most=1 / 500)


def _redis_ns() -> float | None:
    if not shutil.which("redis-server"):
        return None
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        store = throttled.store.RedisStore(server=f"redis://127.0.0.1:{site.redis().port}/0")
        quota = throttled.per_min(PLENTY)
        limit = throttled.Throttled(using="fixed_window", quota=quota, store=store).limit
        return medians(timer("assert not limit(key).limited", 1, limit=limit, keys=KEYS), rounds=3)[
            0
        ]


def _entry_rows() -> Iterator[Row]:
    ours = timer("with entry('open'): pass", CALLS, entry=entry)
    with _java_timer() as theirs:
        took, *peer = medians(ours, *([theirs] if theirs else []))
    yield Row("with entry(resource)", took, "ns", "Java Sentinel", *peer, at_most=0.5)
    refusal = "try:\n with entry('spent'): assert False\nexcept Blocked: pass"
    yield Row(
        "  refused", medians(timer(refusal, 20_000, entry=entry, Blocked=BlockedError))[0], "ns"
    )
    yield Row("  p99", p99_ns(partial(admitted, "open")), "ns")

    def work(number: int) -> int:
        return number

    guarded, peer_ns = medians(
        timer("assert work(1)", CALLS, work=guard("upstream")(work)),
        timer("assert work(1)", CALLS // 4, work=pybreaker.CircuitBreaker()(work)),
    )
    yield Row("@guard, one breaker", guarded, "ns", "pybreaker", peer_ns, at_most=0.25)


@contextlib.contextmanager
def _java_timer() -> Iterator[Callable[[], float] | None]:
    if not java.available():
        yield None
        return
    command = java.command(Path(__file__).parent / "java" / "EntryExit.java", "sentinel-core")
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as jvm:

        def run() -> float:
            print(CALLS, file=jvm.stdin, flush=True)
            return next(float(line[3:]) for line in jvm.stdout if line.startswith("ns "))

        warm_until = time.monotonic() + 8
        while time.monotonic() < warm_until:
            run()
        yield run


def _contention_rows() -> Iterator[Row]:
    """Both processes write the same words, so this is the cost of moving cache lines."""
    statements = {
        "allow(resource)": timer("assert allow('open')", 10 * CALLS, allow=allow),
        "allow(resource, key)": timer(
            "assert allow('keyed', key)", 10 * CALLS, allow=allow, keys=KEYS
        ),
        "with entry(resource)": timer("with entry('open'): pass", 5 * CALLS, entry=entry),
    }
    for name, run in statements.items():
        took = race(lambda _, run=run: run(), processes=2)
        yield Row(f"{name}, 2 processes in a tight loop", sum(took) / 2, "ns")
