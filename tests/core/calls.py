"""Short ways to make calls and see what became of them."""

import contextlib

import shmsentinel
from shmsentinel import BlockedError
from tests.forks import admitted

MS = 1_000_000


def passes(times, resource="r", key=None, **options):
    """Make the calls one after another, and count those admitted."""
    return sum(admitted(resource, key, **options) for _ in range(times))


def hold(resource="r", key=None, **options):
    """Return an open entry, or None if it is refused."""
    try:
        return shmsentinel.entry(resource, key, **options).enter()
    except BlockedError:
        return None


def hold_all(times, resource="r", key=None, **options):
    return [entry for _ in range(times) if (entry := hold(resource, key, **options))]


def refusal(resource="r", key=None, **options):
    try:
        shmsentinel.entry(resource, key, **options).enter().exit()
    except BlockedError as error:
        return error
    raise AssertionError("the call was admitted")


def fail(resource="r", times=1):
    for _ in range(times):
        with contextlib.suppress(OSError), shmsentinel.entry(resource):
            raise OSError


def turns(times, resource="r", key=None, **options):
    """Return the wait in nanoseconds that each admitted call was given."""
    entries = hold_all(times, resource, key, **options)
    for entry in entries:
        entry.exit()
    return [entry.wait_ns for entry in entries]


def origin(name):
    return shmsentinel.context("web", name)


def blocks(sentinel):
    """Return the calls that each rule has refused, or would have, in the order listed."""
    region = sentinel.region
    rows = (region.cells.find((each.state, ())) for each in sentinel.engine.current().book.rules)
    return [int(region.segment.tables["cells"]["blocked"][row]) for row in rows]


def events(sentinel, name):
    return sentinel.region.segment.get(name)
