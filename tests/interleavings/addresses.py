"""Extreme rules, names and keys, with every access checked to lie in the segment and fit a word."""

from random import Random

from shmsentinel import Breaker, FlowRule, Limit, ParamFlowRule, System
from shmsentinel.rules.model import MAX_BATCH, MAX_KEY_COUNT
from shmsentinel.testing import sandbox
from tests.core.calls import hold, origin
from tests.interleavings.explorer import REAL, WIDTHS, intercept

KEYS = ["", "k", "é" * 5000, b"\0", None, -1, 2**64, float("nan"), ("a", "b"), "\udc80"]


def _rules(random):
    pick = random.choice
    common = {"resource": pick(["r", "r.*"]), "regex": True, "dry_run": random.random() < 0.2}
    period = pick(["100ms", "second", "day", "365 days"])
    cost = pick([1, 1, MAX_BATCH])
    makers = [
        lambda: Limit(rate=f"{pick([0, cost, 10**15 - 1])}/{period}", cost=cost, **common),
        lambda: Limit(rate=f"{pick([cost, 10**15 - 1])}/{period}", pace=True, cost=cost, **common),
        lambda: Limit(
            rate=f"{pick([cost, MAX_KEY_COUNT])}/{period}",
            per="key",
            cost=cost,
            **pick([{"pace": True}, {"burst": MAX_KEY_COUNT}, {}]),
            **common,
        ),
        lambda: Limit(concurrency=pick([1, 10**9]), per=pick([None, "key"]), **common),
        lambda: FlowRule(
            count=pick([0, 1e-9, 2.5, MAX_BATCH]),
            control_behavior=random.randrange(4),
            warm_up_period_sec=pick([1, 86_400]),
            limit_app=pick(["default", "other"]),
            **common,
        ),
        lambda: ParamFlowRule(count=MAX_KEY_COUNT, param_idx=pick([-255, 0, 255]), **common),
        lambda: Breaker(error_count=1, open_for=pick(["1ms", "365 days"]), window="1ms", **common),
        lambda: System(rate=f"{MAX_BATCH}/second", concurrency=10**9, max_load=0),
    ]
    return [make() for make in random.sample(makers, 2)]


def run():
    checked = sum(_run(Random(seed)) for seed in range(60))
    return f"{checked:,} accesses"


def _run(random):
    with sandbox(_rules(random), capacity={"resources": 8, "keys": 16, "processes": 2}) as box:
        segment, member = box.region.segment, box.engine.generation.member
        start = segment.address("header")
        accesses = []

        def operate(name, at, *operands):
            inside = start <= at <= start + segment.size - WIDTHS[name] and at % WIDTHS[name] == 0
            accesses.append(inside or at in (member.seen_at, member.own_at))
            assert accesses[-1]
            return REAL[name](at, *operands)  # raises for an operand that is no 64-bit number

        pick = random.choice
        with intercept(operate):
            for _ in range(60):
                box.clock.advance(pick([0, 0, 0.4, 61, 86_400]))
                with origin(pick(["", "a", str(random.random())])):
                    resource = pick(["r", "r", "r" * 300, f"r{random.random()}"])
                    count = pick([0, 1, 1, MAX_BATCH])
                    entry = hold(resource, pick(KEYS), count=count, inbound=True, prioritized=True)
                if entry and random.random() < 0.3:
                    entry.refund()
                if entry and random.random() < 0.8:
                    entry.exit(pick([None, OSError()]))
        assert all(accesses)
        assert not segment.get("faults"), segment.tables["header"]["last_fault"]
        return len(accesses)
