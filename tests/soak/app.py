"""The application under test. It logs every call that it makes, in one append for each record."""

import contextlib
import itertools
import os
import random
import signal
import time
from pathlib import Path

import shmsentinel
from shmsentinel.api import DEFAULT
from shmsentinel.wsgi import SentinelMiddleware
from tests.soak import terms
from tests.soak.terms import ADMITTED, FIELDS, RECORD, REFUSED, RESOURCES

WORKER = time.monotonic_ns()  # unlike a pid, never used again
IS_WITNESS = "SOAK_WITNESS" in os.environ
LOG = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
SCHEDULING = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
SERIALS = itertools.count()
Path("workers", f"{os.getpid()}-{WORKER}").touch()


def asleep_ns():
    """Read a clock that runs only while this thread neither runs nor waits for a core."""

    def queued_ns():
        return int(os.pread(SCHEDULING, 99, 0).split()[1])

    while IS_WITNESS:
        before_ns = queued_ns()
        idle_ns = time.monotonic_ns() - time.thread_time_ns()
        if queued_ns() == before_ns:
            return idle_ns - before_ns
    return 0


def call(resource, key=0, client=0, inside=None):
    record = dict.fromkeys(FIELDS, 0)

    def log(**fields):
        record.update(fields)
        os.write(LOG, RECORD.pack(*record.values()))

    secret = f"{terms.KEY_PREFIX}{key}"
    entry = shmsentinel.entry(resource, secret, args=[secret, f"{secret}-{client}"])
    member = DEFAULT.engine.generation.member
    identity = {"worker": WORKER, "serial": next(SERIALS), "resource": RESOURCES.index(resource)}
    log(**identity, key=key, client=client, began=time.monotonic_ns())
    slept_before = asleep_ns()

    def log_decision(outcome):
        decided, slept = time.monotonic_ns(), asleep_ns() - slept_before
        stayed = DEFAULT.engine.generation.member is member
        segment = os.fstat(member.region.segment.fd).st_ino & 0xFFFFFFFF if stayed else 0
        log(outcome=outcome, decided=decided, slept=slept, segment=segment)

    try:
        with entry:
            log_decision(ADMITTED)
            if inside is None:
                return
            inside(entry)
            record["leaving"] = time.monotonic_ns()
    except shmsentinel.BlockedError:
        log_decision(REFUSED)
    else:
        log(left=time.monotonic_ns())


def work():
    round_ = time.monotonic_ns() // terms.ROUND_NS
    for resource in ("rate", "qps", "edited", "lifetime"):
        call(resource)
    call("keyed", round_ * 4 + random.randrange(4))
    call("both", round_, random.choice([0] * 5 + [*range(terms.CLIENTS)]))  # client 0 is greedy
    call("broken", inside=lambda entry: entry.fail())
    for resource in ("capped", "seated"):
        call(resource, inside=lambda _: time.sleep(random.random() / 150))


def die_holding_a_place():
    resource = random.choice(["capped", "seated"])
    for _ in range(50):
        call(resource, inside=lambda _: os.kill(os.getpid(), signal.SIGKILL))
        time.sleep(0.002)


def view(environ, start_response):
    match environ["PATH_INFO"]:
        case "/work":
            work()
        case "/die":
            die_holding_a_place()
        case "/load":
            rate = f"{random.randrange(1, 99)}/second"
            with contextlib.suppress(TimeoutError):  # a stopped process may be changing the rules
                shmsentinel.load_rules([shmsentinel.Limit(resource="from code", rate=rate)])
    start_response("200 OK", [])
    return [b""]


app = SentinelMiddleware(view)
