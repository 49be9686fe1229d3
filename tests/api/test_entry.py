import asyncio
import inspect
import pickle
import subprocess
import sys
import uuid

import pytest

import shmsentinel
from shmsentinel import BlockedError, Breaker, Limit, allow, entry, guard
from shmsentinel.report import Reader
from shmsentinel.shm import atomics
from shmsentinel.shm.hashing import siphash
from tests.forks import FORK, admitted


def test_the_request_path_is_compiled():
    assert shmsentinel.compiled


def test_a_block_names_the_rule_and_when_to_retry(sentinel):
    sentinel.load_rules([Limit(resource="pay", rate="2/minute")])
    assert admitted("pay")
    sentinel.clock.advance(20)
    assert admitted("pay")
    with pytest.raises(BlockedError) as caught, entry("pay"):
        pass
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.resource, error.rule.count, error.reason, error.retry_after) == (
        "pay",
        2,
        "flow",
        40,
    )
    assert str(error) == "'pay' is blocked: at most 2 per minute; retry in 40.000 s"
    sentinel.clock.advance(40)
    assert [admitted("pay"), admitted("pay")] == [True, False]


def test_allow_holds_nothing_and_never_waits(sentinel):
    sentinel.load_rules(
        [Limit(resource="a", concurrency=1), Limit(resource="b", rate="10/s", pace=True)]
    )
    assert [allow("a"), allow("a"), allow("b"), allow("b")] == [True, True, True, False]
    with entry("a"):
        assert not allow("a")


def test_keys_of_any_kind(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="1/minute", per="key")])
    id = uuid.uuid4()
    keys = [1, "1", 1.0, True, b"1", -1, 2**200, "é", "\ud800", "", None, ("a", 1), id, "x" * 10**6]
    assert all(allow("a", key) for key in keys)
    assert not any(allow("a", key) for key in [*keys, str(id)])


def test_an_override_matches_a_number_passed_in_code(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="1/h", per="key", overrides={"42": "3/h"})])
    assert sum(allow("a", 42) for _ in range(9)) == 3


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="CPython is the reference")
def test_the_key_hash_is_siphash():
    from _imp import source_hash

    for size in range(40):
        data = bytes(range(200, 200 + size))
        expected = int.from_bytes(source_hash(99, data), "little")
        assert siphash(99, 0, atomics.bytes_address(data), size, 0) == expected


@pytest.mark.parametrize(
    ("arguments", "options", "error"),
    [
        ((None,), {}, ValueError),
        (("",), {}, ValueError),
        ((5,), {}, TypeError),
        (("a",), {"count": -1}, ValueError),
        (("a",), {"count": 10**30}, (ValueError, OverflowError)),
        (("a",), {"count": "1"}, TypeError),
        (("a",), {"count": float("nan")}, (TypeError, ValueError)),
        (("a",), {"count": 1.5}, TypeError),
    ],
)
def test_bad_arguments_raise(sentinel, arguments, options, error):
    assert allow("a")
    for call in (allow, entry):
        with pytest.raises(error):
            call(*arguments, **options)


@pytest.mark.parametrize("name", ["x" * 100_000, "é\0\n\ud800", "/", "*"], ids=range(4))
def test_odd_names_work(sentinel, name):
    assert admitted(name)
    assert admitted(name + "2")
    assert sentinel.stats(name).totals.success == 1
    assert sentinel.region.segment.get("faults") == 0


@pytest.mark.parametrize(
    ("options", "raised", "counted"),
    [
        ({}, KeyError, 1),
        ({}, SystemExit, 1),
        ({}, asyncio.CancelledError, 0),
        ({"ignore": LookupError}, KeyError, 0),
        ({"errors": (OSError,)}, KeyError, 0),
        ({"errors": OSError}, TimeoutError, 1),
        ({"errors": lambda error: not error.args}, KeyError, 1),
    ],
)
def test_which_exceptions_count(sentinel, options, raised, counted):
    with pytest.raises(raised), entry("a", **options):
        raise raised
    assert (sentinel.stats("a").totals.exception, sentinel.stats("a").in_flight) == (counted, 0)


def test_an_entry_by_hand(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="2/minute")])
    assert allow("a")
    call = entry("a").enter()
    call.refund()
    call.refund()
    call.fail()
    call.exit()
    call.exit()
    assert [allow("a"), allow("a")] == [True, False]
    assert (sentinel.stats("a").totals.exception, sentinel.stats("a").in_flight) == (1, 0)
    with pytest.raises(RuntimeError, match="one call"):
        call.enter()


def test_a_forked_child_does_not_exit_its_parents_entry(sentinel):
    sentinel.load_rules([Limit(resource="a", concurrency=1)])
    with entry("a") as call:
        child = FORK.Process(target=call.exit)
        child.start()
        child.join()
        assert not admitted("a")
    assert admitted("a")


def test_guard_on_every_kind_of_function(sentinel):
    sentinel.load_rules([Limit(resource="a", concurrency=1)])

    @guard("a", fallback=lambda x: "refused")
    def plain(x):
        """Doc."""
        return x and plain(x=x - 1)

    @guard("a", fallback=lambda: iter("-"))
    def generator():
        yield from "ab"

    async def later():
        return "refused"

    @guard("a", fallback=later)
    async def coroutine():
        await asyncio.sleep(0)
        return "done"

    @guard("a")
    async def stream():
        yield admitted("a")

    async def main():
        return await asyncio.gather(coroutine(), coroutine()), [each async for each in stream()]

    assert (plain(0), plain(1), plain.__doc__) == (0, "refused", "Doc.")
    running = generator()
    assert [next(running), *generator(), *running] == ["a", "-", "b"]
    assert asyncio.run(main()) == (["done", "refused"], [False])
    assert inspect.isfunction(plain)
    assert inspect.iscoroutinefunction(coroutine)
    assert sentinel.stats("a").in_flight == 0


def test_a_fallback_is_only_for_the_guards_own_block(sentinel):
    sentinel.load_rules(
        [Limit(resource="inner", rate="0/s"), Breaker(resource="outer", error_count=1)]
    )
    outer = guard("outer", fallback=lambda: "fallback")(guard("inner")(lambda: "called"))
    for _ in range(2):
        with pytest.raises(BlockedError, match="inner"):
            outer()


def test_guard_takes_its_key_from_the_arguments(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="1/h", per="key")])

    class Mailer:
        @guard("a", key=lambda self, to: to, fallback=lambda self, to: False)
        def send(self, to):
            return True

    assert [Mailer().send(to=to) for to in "aba"] == [True, True, False]


def test_a_custom_slot(sentinel):
    exits = []

    class Maintenance(shmsentinel.Slot):
        def applies_to(self, resource):
            return resource == "a"

        def on_entry(self, resource, call):
            return call.key != "closed"

        def on_exit(self, resource, call):
            exits.append(call.key)

    assert admitted("a", "closed")
    shmsentinel.add_slot(Maintenance())
    assert [admitted("a", "closed"), admitted("a", "open"), admitted("b", "closed")] == [
        False,
        True,
        True,
    ]
    assert exits == ["open"]


def test_an_internal_fault_lets_the_call_through_and_is_counted(sentinel, caplog):
    class Unprintable:
        def __str__(self):
            raise OSError("secret")

    sentinel.load_rules([Limit(resource="a", rate="0/s", per="key")])
    assert allow("a", Unprintable())
    assert not allow("a", "key")
    assert sentinel.region.segment.get("faults") == 1
    assert "internal fault" in caplog.text


WAITS = {
    "asyncio": """
import asyncio
async def paced():
    async with shmsentinel.entry("a"): order.append("paced")
async def other(): order.append("other")
async def main(): await asyncio.gather(paced(), paced(), other())
asyncio.run(main())
""",
    "gevent": """
import gevent.monkey; gevent.monkey.patch_all()
def paced():
    with shmsentinel.entry("a"): order.append("paced")
gevent.joinall([gevent.spawn(paced), gevent.spawn(paced), gevent.spawn(order.append, "other")])
""",
}


@pytest.mark.parametrize("runtime", WAITS)
def test_a_wait_lets_other_tasks_run(runtime):
    script = f"""
import shmsentinel, shmsentinel.testing, textwrap
order = []
rule = shmsentinel.Limit(resource="a", rate="1/second", pace=True, max_wait="5s")
with shmsentinel.testing.sandbox([rule], manual_clock=False):
    exec({WAITS[runtime]!r})
print(*order)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "paced other paced\n", done.stderr


def test_a_cancelled_wait_frees_its_slot():
    async def main():
        async def paced():
            async with entry("a"):
                pass

        await paced()
        waiting = asyncio.create_task(paced())
        await asyncio.sleep(0)
        assert box.stats("a").in_flight == 1
        waiting.cancel()
        await asyncio.wait([waiting])

    rule = Limit(resource="a", rate="1/minute", pace=True, max_wait="5m")
    with shmsentinel.testing.sandbox([rule], manual_clock=False) as box:
        asyncio.run(main())
        assert box.stats("a").in_flight == 0


def test_a_worker_starts_no_thread_and_imports_nothing_heavy(site):
    site.configure("[[limit]]\nresource = 'a'\nrate = '1/h'")
    script = """
import sys, threading, shmsentinel, shmsentinel.wsgi, shmsentinel.asgi, gunicorn_hooks
print(shmsentinel.allow("a"), shmsentinel.allow("a"), threading.active_count())
print(sys.modules.keys() & {"aiohttp", "rich", "redis", "asyncio", "click", "psutil"})
"""
    run = site.start(sys.executable, "-c", script)
    run.process.wait()
    assert run.log.startswith("True False 1\nset()\n")


def test_a_refund_gives_nothing_to_the_next_period(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="2/second", per="key")])
    assert allow("a", "k")
    sentinel.clock.advance(ms=999)
    with entry("a", "k") as late:
        sentinel.clock.advance(ms=1)
        assert allow("a", "k", count=2)
        late.refund()
    assert not allow("a", "k")


def test_an_entry_that_is_kept_is_never_used_again(sentinel):
    kept = [entry("a", key) for key in "xyz"]
    assert [each.key for each in kept] == ["x", "y", "z"]


def test_nothing_carries_over_from_the_entry_before(sentinel):
    for options in ({"ignore": OSError}, {"errors": KeyError}, {}):
        with pytest.raises(OSError), entry("a", **options):
            raise OSError
    assert admitted("a", args=[1])
    assert entry("a").args is None
    assert sentinel.stats("a").totals.exception == 1


def test_entries_that_exit_out_of_order_leave_no_false_parent(sentinel):
    first, second = entry("first").enter(), entry("second").enter()
    first.exit()
    second.exit()
    assert admitted("later")
    reader = Reader(sentinel.region)
    parents = dict(zip(reader.names, reader.labels["parent"].tolist(), strict=True))
    assert parents["second"] == reader.names.index("first") + 2
    assert parents["later"] == parents["first"] == 1
