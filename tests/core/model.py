"""The rules written naively, with lists of past calls and no care for speed or races.

`verdict` is True, False, or None where the rule promises neither. Times are in milliseconds.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from shmsentinel import (
    Authority,
    Breaker,
    DegradeRule,
    FlowRule,
    Limit,
    ParamFlowRule,
    System,
)


@dataclass(eq=False)
class Call:
    time: int
    resource: str
    origin: str
    key: str
    count: int
    inbound: bool
    open: bool = True
    refunded: bool = False
    wait: int = 0


class Model:
    """Keeps the admitted calls of each group, which is a resource and perhaps a key or origin."""

    def __init__(self, random, resource):
        self.resource = resource
        self.limit = random.randint(1, 12)
        self.period = random.choice([100, 1000, 3000])
        self.rate = f"{self.limit}/{self.period}ms"
        self.origin = None
        self.groups = defaultdict(list)
        self.rule = self.make_rule(random)

    def group(self, call):
        return self.groups[call.origin if self.origin else None]

    def applies(self, call):
        if self.origin == "other":
            return call.resource == self.resource and bool(call.origin)
        return call.resource == self.resource

    def admit(self, call):
        self.group(call).append(call)

    def exit(self, call, now, failed):
        pass


class KeyedModel(Model):
    def group(self, call):
        return self.groups[call.key]


class Rate(Model):
    def make_rule(self, random):
        self.origin = random.choice([None, "other"])
        return Limit(resource=self.resource, rate=self.rate, origin=self.origin)

    def verdict(self, call):
        def used(span, *, net):
            recent = [each for each in self.group(call) if each.time > call.time - span]
            return sum(each.count for each in recent if not (net and each.refunded))

        if used(self.period, net=True) + call.count > self.limit:
            return False
        # Tokens may come back a thirtieth of a period late.
        return used(self.period * 31 / 30 + 2, net=True) + call.count <= self.limit or None


class Qps(Model):
    def make_rule(self, random):
        self.origin = random.choice([None, "other"])
        return FlowRule(
            resource=self.resource, count=self.limit, limit_app=self.origin or "default"
        )

    def verdict(self, call):
        recent = [each for each in self.group(call) if each.time // 500 >= call.time // 500 - 1]
        return sum(each.count for each in recent if not each.refunded) + call.count <= self.limit


class SystemQps(Qps):
    def make_rule(self, random):
        return System(rate=f"{self.limit}/second")

    def applies(self, call):
        return call.inbound


class Concurrency(Model):
    def make_rule(self, random):
        self.origin = random.choice([None, "other"])
        return Limit(resource=self.resource, concurrency=self.limit, origin=self.origin)

    def verdict(self, call):
        return sum(each.open for each in self.group(call)) + call.count <= self.limit


class Seats(KeyedModel):
    def make_rule(self, random):
        self.limit = random.randint(1, 3)
        return Limit(resource=self.resource, concurrency=self.limit, per="key")

    def verdict(self, call):
        return sum(each.open for each in self.group(call)) < self.limit


class SystemThreads(Model):
    verdict = Seats.verdict

    def make_rule(self, random):
        return System(concurrency=self.limit)

    def applies(self, call):
        return call.inbound


class KeyRate(KeyedModel):
    def make_rule(self, random):
        self.starts = {}
        return Limit(resource=self.resource, rate=self.rate, per="key")

    def used(self, call):
        start = self.starts.get(call.key, -math.inf)
        if call.time >= start + self.period:
            return 0
        return sum(e.count for e in self.group(call) if e.time >= start and not e.refunded)

    def verdict(self, call):
        return self.used(call) + call.count <= self.limit

    def admit(self, call):
        if not self.used(call):
            self.starts[call.key] = call.time
        super().admit(call)


class TokenBucket(Model):
    def make_rule(self, random):
        self.cap = self.limit + random.randint(0, 5)
        self.buckets = {}
        return ParamFlowRule(
            resource=self.resource, param_idx=0, count=self.limit, burst_count=self.cap - self.limit
        )

    def refilled(self, call):
        tokens, at = self.buckets.get(call.key, (self.cap, call.time))
        if call.time - at > 1000:
            return min(self.cap, tokens + (call.time - at) * self.limit // 1000), call.time
        return tokens, at

    def verdict(self, call):
        return self.refilled(call)[0] >= call.count

    def admit(self, call):
        tokens, at = self.refilled(call)
        self.buckets[call.key] = tokens - call.count, at


class Pace(Model):
    def make_rule(self, random):
        self.gap, self.last = random.choice([10, 50, 200]), -math.inf
        rate = f"{1000 // self.gap}/second"
        return Limit(resource=self.resource, rate=rate, pace=True, max_wait=f"{self.period}ms")

    def turn(self, call):
        return max(call.time, self.last + self.gap * call.count)

    def verdict(self, call):
        return self.turn(call) - call.time <= self.period

    def admit(self, call):
        self.last = self.turn(call)
        call.wait = max(call.wait, self.last - call.time)


class Origins(Model):
    def make_rule(self, random):
        self.allows = random.random() < 0.3
        return Authority(resource=self.resource, **{"allow" if self.allows else "deny": "x"})

    def verdict(self, call):
        return (call.origin == "x") == self.allows


class Circuit(Model):
    def make_rule(self, random):
        self.state, self.until, self.exits, self.probes = "CLOSED", 0, [], []
        self.trigger = random.choice(["count", "ratio", "slow", "sentinel"])
        if self.trigger == "sentinel":
            return DegradeRule(
                resource=self.resource,
                grade=1,
                count=0.5,
                time_window=1,
                min_request_amount=3,
                stat_interval_ms=self.period,
                probe_timeout_ms=2000,
            )
        trigger = {
            "count": {"error_count": 2},
            "ratio": {"error_ratio": 0.5},
            "slow": {"slower_than": "100ms"},
        }[self.trigger]
        times = {"open_for": "1s", "window": f"{self.period}ms", "probe_timeout": "2s"}
        return Breaker(resource=self.resource, min_calls=3, **times, **trigger)

    def verdict(self, call):
        return self.state == "CLOSED" or call.time >= self.until

    def admit(self, call):
        if self.state == "OPEN":
            self.probes = []
        if self.state != "CLOSED":
            self.state, self.until = "HALF_OPEN", call.time + 2000
            self.probes.append(call)

    def exit(self, call, now, failed):
        is_bad = now - call.time > 100 if self.trigger == "slow" else failed
        self.exits.append((now // self.period, is_bad))
        recent = [bad for bucket, bad in self.exits if bucket == now // self.period]
        bad, total = sum(recent), len(recent)
        trips = {"count": bad >= 2, "sentinel": 2 * bad > total}.get(self.trigger, 2 * bad >= total)
        if call not in self.probes or self.state != "HALF_OPEN":
            if self.state == "CLOSED" and total >= 3 and trips:
                self.state, self.until = "OPEN", now + 1000
        elif is_bad:
            self.state, self.until = "OPEN", now + 1000
        else:
            self.state, self.exits = "CLOSED", []


KINDS = [
    Rate,
    Qps,
    SystemQps,
    Concurrency,
    Seats,
    SystemThreads,
    KeyRate,
    TokenBucket,
    Pace,
    Origins,
    Circuit,
]
