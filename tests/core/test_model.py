"""The engine against a naive model, on seeded random rules and traffic."""

import contextlib
from collections import Counter
from random import Random

import msgspec
import pytest

from shmsentinel import Limit
from tests.core import model
from tests.core.calls import MS, hold, origin


@pytest.mark.parametrize("seed", range(40))
def test_the_engine_decides_as_the_model_does(sentinel, seed):
    random = Random(seed)
    kinds = [model.KINDS[seed % len(model.KINDS)], *random.sample(model.KINDS, seed % 4)]
    models = [kind(random, random.choice("aab")) for kind in dict.fromkeys(kinds)]
    rules = [each.rule for each in models]
    rules.append(msgspec.structs.replace(random.choice(kinds)(random, "a").rule, dry_run=True))
    sentinel.load_rules(rules)
    refunds = not {model.Pace, model.TokenBucket} & {*kinds}
    pending, history = [], []

    for step in range(1200):
        sentinel.clock.advance(ms=random.choice([0] * 9 + [1, 1, 7, 7, 30, 99, 500]))
        now = sentinel.clock.now_ns // MS
        if step % 97 == 0:  # a change to other rules must change nothing
            sentinel.load_rules([*rules, Limit(resource="unused", rate=f"{step + 1}/second")])
        if pending and random.random() < len(pending) / (len(pending) + 8):
            call, entry = pending.pop(random.randrange(len(pending)))
            if refunds and random.random() < 0.2:
                entry.refund()
                call.refunded = True
            failed, call.open = random.random() < 0.4, False
            entry.exit(OSError() if failed else None)
            for each in models:
                if each.applies(call):
                    each.exit(call, now, failed)
            history.append((now, call.resource, "success", call.count))
            history.append((now, call.resource, "exception", call.count * failed))
            continue

        pick = random.choice
        call = model.Call(
            now, pick("aab"), pick(["", "x", "y"]), pick("kl"), pick([1, 1, 1, 2]), step % 3 > 0
        )
        applying = [each for each in models if each.applies(call)]
        verdicts = {each.verdict(call) for each in applying}
        with origin(call.origin) if call.origin else contextlib.nullcontext():
            entry = hold(call.resource, call.key, count=call.count, inbound=call.inbound)
        if False in verdicts or None not in verdicts:
            assert (entry is None) == (False in verdicts), (step, call, rules)
        history.append((now, call.resource, "passed" if entry else "blocked", call.count))
        if entry:
            for each in applying:
                each.admit(call)
            assert entry.wait_ns == call.wait * MS
            pending.append((call, entry))
        if step % 50 == 0:
            assert_statistics(sentinel, call.resource, now, history, pending)


def assert_statistics(sentinel, resource, now, history, pending):
    stats = sentinel.stats(resource)
    assert stats.in_flight == sum(call.resource == resource for call, _ in pending)
    starts = {"second": (now // 500 - 1) * 500, "minute": (now // 1000 - 59) * 1000, "totals": 0}
    for window, start in starts.items():
        expected = Counter()
        for time, name, counter, count in history:
            expected[counter] += count * (name == resource and time >= start)
        for counter, count in expected.items():
            assert getattr(getattr(stats, window), counter) == count, (window, counter)
