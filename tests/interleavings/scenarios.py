"""What is explored, and what must hold. Any one process may die at any step of each scenario."""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple
from unittest import mock

from greenlet import getcurrent, greenlet
from posix_ipc import BusyError

from shmsentinel import Breaker, FlowRule, Limit
from shmsentinel.engine import Engine
from shmsentinel.shm import atomics, key_table, layout, reset_guard
from shmsentinel.slots.check import Call
from shmsentinel.slots.place import DEFAULT_CONTEXT
from shmsentinel.testing import START_NS, sandbox
from tests.interleavings.explorer import Explorer, note, pause

MS = 1_000_000
SECOND = 1000 * MS
PASS = layout.offset(layout.NODE, "pass")
BEGIN_NS = START_NS + 1  # the real clock is almost never on a millisecond


class Admitted(NamedTuple):
    key: object
    before_ns: int
    after_ns: int
    turn_ns: int


class Uncounted:
    """Stands in for the statistics, which no rule here reads and which have their own scenarios."""

    roll = passed = blocked = exited = staticmethod(lambda _: None)


class WordSemaphore:
    """The semaphore as a shared word, so that using it is a step like any other."""

    def __init__(self, at):
        self.at = at

    def acquire(self, timeout):
        if not atomics.cas(self.at, 0, 1):
            raise BusyError

    def release(self):
        atomics.store(self.at, 0)


class Process:
    """A fresh view of the segment from one row of the process table."""

    def __init__(self, engine, counted):
        self.region = engine.generation.member.region
        self.chain = engine.generation.builder.build(("r",), DEFAULT_CONTEXT, "", False)
        if not counted:
            self.chain.tally = Uncounted

    def enter(self, key):
        call = Call()
        call.count, call.key, call.now_ns = 1, key, self.region.clock.now_ns()
        if self.chain.admit(call) is not None:
            return None, None
        after_ns = self.region.clock.now_ns()
        return call, Admitted(key, call.now_ns, after_ns, call.now_ns + call.wait_ns)

    def exit(self, call, failed=False):
        call.exit_ns, call.failed = call.now_ns, failed
        self.chain.exit(call)

    def play(self, script):
        """Each word is a verb and perhaps a key, as in "keep:a refund:b"."""
        for verb, _, key in (word.partition(":") for word in script.split()):
            call, admitted = self.enter(key)
            if call is None:
                note("refused")
            elif verb == "refund":
                for check in self.chain.checks:
                    check.refund(call)
            else:
                note(admitted)
                if verb != "keep":
                    pause()
                    note("left")
                    self.exit(call, failed=verb == "fail")

    def drain(self, keys=("",) * 5):
        return [admitted for key in keys if (admitted := self.enter(key)[1])]


@dataclass
class Scenario:
    """`past` is played first, and `lead_ms` goes by. `ticks_ms` then pass at any moments."""

    rules: list
    scripts: list[str]
    past: str = ""
    lead_ms: int = 0
    ticks_ms: list[int] = field(default_factory=list)
    preemptions: int | None = None  # None: every interleaving
    counted = False

    def always(self, outcome):
        pass

    def at_the_end(self, outcome, survivor, earlier):
        raise NotImplementedError


def admissions(outcome):
    return [fact for facts in outcome.facts for fact in facts if isinstance(fact, Admitted)]


def holders(outcome):
    living = (facts for n, facts in enumerate(outcome.facts) if n != outcome.dead)
    return sum(isinstance(fact, Admitted) - (fact == "left") for each in living for fact in each)


def advance(process, ns):
    atomics.add(process.region.segment.word("manual_ns"), ns)


class Rate(Scenario):
    """Two calls a second. No three are admitted together, and none is lost but the dead one's."""

    def together(self, first_ns, last_ns):
        return last_ns - first_ns < SECOND

    def at_the_end(self, outcome, survivor, earlier):
        admitted = earlier + admissions(outcome) + survivor.drain()
        for calls in combinations(admitted, 3):
            first_ns = min(call.before_ns for call in calls)
            assert not self.together(first_ns, max(call.after_ns for call in calls))
        if not self.ticks_ms:
            assert len(admitted) >= 2 - (outcome.dead is not None)
        if outcome.dead is None and "refund" not in " ".join(self.scripts):
            refused = any("refused" in facts for facts in outcome.facts)
            assert not refused or len(earlier + admissions(outcome)) >= 2
        advance(survivor, 2 * SECOND)
        assert len(survivor.drain()) == 2


class Qps(Rate):
    def together(self, first_ns, last_ns):
        return last_ns // (500 * MS) - first_ns // (500 * MS) < 2


class KeyRate(Rate):
    def together(self, first_ns, last_ns):
        return (last_ns >= BEGIN_NS + SECOND + MS) == (first_ns >= BEGIN_NS + SECOND + MS)


class Keys(Scenario):
    """One call for each key, and `total` for all. The keys compete for three slots."""

    total = 3

    def at_the_end(self, outcome, survivor, earlier):
        keys = [call.key for call in admissions(outcome) + survivor.drain("aabbcc")]
        assert len(keys) == len(set(keys))
        assert self.total - (outcome.dead is not None) <= len(keys) <= self.total


class AllOrNothing(Keys):
    total = 2


class Cap(Scenario):
    """Never more holders than `cap`, and in the end exactly the rest is free."""

    cap = 1

    def always(self, outcome):
        assert holders(outcome) <= self.cap

    def at_the_end(self, outcome, survivor, earlier):
        assert holders(outcome) + len(survivor.drain()) == self.cap


class CapOfTwo(Cap):
    cap = 2


class CapAndRate(Cap):
    """Two calls in all, one at a time."""

    def at_the_end(self, outcome, survivor, earlier):
        admitted = len(admissions(outcome))
        while call := survivor.enter("")[0]:
            admitted += 1
            survivor.exit(call)
        assert 2 - (outcome.dead is not None) <= admitted <= 2
        advance(survivor, 2 * SECOND)
        super().at_the_end(outcome, survivor, earlier)


class Pace(Scenario):
    def at_the_end(self, outcome, survivor, earlier):
        turns = sorted(call.turn_ns for call in admissions(outcome) + survivor.drain())
        assert all(later - turn >= 100 * MS for turn, later in pairwise(turns))
        assert len(turns) >= 5


class Trip(Scenario):
    """Two failures open the breaker, and one process announces it."""

    def always(self, outcome):
        assert sum(facts.count("OPEN") for facts in outcome.facts) <= 1

    def at_the_end(self, outcome, survivor, earlier):
        if outcome.dead is None:
            assert any("OPEN" in facts for facts in outcome.facts)
            assert not survivor.drain()
        advance(survivor, 60 * SECOND)
        survivor.exit(survivor.enter("")[0])
        assert len(survivor.drain()) == 5


class Reset(Scenario):
    """Each pass lies in a bucket that its call overlapped, and none is lost."""

    counted = True

    def at_the_end(self, outcome, survivor, earlier):
        node = survivor.chain.tally.node
        for _ in range(2):
            calls, slack = earlier + admissions(outcome), outcome.dead is not None
            now_ns = survivor.region.clock.now_ns()
            for ring, span in ((node.second, 1), (node.second, 2), (node.minute, 1)):
                start_ns = (now_ns // ring.bucket_ns + 1 - span) * ring.bucket_ns
                least = sum(call.before_ns >= start_ns for call in calls)
                most = sum(call.after_ns >= start_ns for call in calls) + slack
                assert least <= ring.sum(PASS, now_ns, span - 1, 0) <= most
            assert len(calls) <= node.minute.sum(PASS, now_ns, 59, 0) <= len(calls) + slack
            earlier = earlier + survivor.drain([""])


RATE = [Limit(resource="r", rate="2/second")]
QPS = [FlowRule(resource="r", count=2)]
KEY_RATE = [Limit(resource="r", rate="2/second", per="key")]
ONCE = [Limit(resource="r", rate="1/second", per="key")]
ONE = [Limit(resource="r", concurrency=1)]
SEAT = [Limit(resource="r", concurrency=1, per="key")]
BREAKER = [Breaker(resource="r", error_count=2, open_for="1s")]
PACED = {"resource": "r", "rate": "10/second", "pace": True, "max_wait": "2s"}

QUICK = {
    "rate": Rate(RATE, ["keep", "keep", "keep"]),
    "rate-refund": Rate(RATE, ["refund keep", "keep keep"]),
    "rate-expiry": Rate(RATE, ["keep", "keep"], "keep", ticks_ms=[1001]),
    "rate-refund-at-an-edge": Rate(RATE, ["refund", "keep"], "keep", ticks_ms=[40, 970]),
    "rate-bucket-reuse": Rate(RATE, ["refund", "keep"], "keep", ticks_ms=[1067]),
    "qps": Qps(QPS, ["keep", "refund keep", "keep"]),
    "qps-refund-at-an-edge": Qps(QPS, ["refund", "keep keep"], "keep", ticks_ms=[500, 500]),
    "key-refund": KeyRate(KEY_RATE, ["refund", "keep", "keep"], "keep"),
    "key-refill": KeyRate(KEY_RATE, ["refund", "keep keep"], "keep", ticks_ms=[1001]),
    "key-insertion": Keys(ONCE, ["keep:a", "keep:a"]),
    "cap": Cap(ONE, ["exit keep", "exit"]),
    "cap-of-two": CapOfTwo([Limit(resource="r", concurrency=2)], ["exit", "keep", "keep"]),
    "cap-and-rate": CapAndRate(ONE + RATE, ["exit", "exit"]),
    "key-pace": Pace([Limit(**PACED, per="key")], ["keep", "refund keep"], "keep"),
    "trip": Trip(BREAKER, ["fail", "fail", "fail"]),
    "probe": Cap(BREAKER, ["keep", "keep", "refund"], "fail fail", 1000),
    "reset": Reset([], ["keep", "keep"], "keep", 1000),
    "reset-overtaken": Reset([], ["keep"], "keep", 500, [500, 1500]),
    "key-collision": Keys(ONCE, ["keep:a", "keep:a", "keep:b"], "keep:x keep:y", 2000, [], 1),
    "all-or-nothing": AllOrNothing(ONCE + RATE, ["keep:a", "keep:a keep:b"], preemptions=2),
    "seat": Cap(SEAT, ["exit", "exit keep"], "exit"),
    "pace": Pace([Limit(**PACED)], ["keep", "refund keep"], ticks_ms=[150]),
}
ALL = QUICK | {
    "key-collision-long": Keys(ONCE, ["keep:a", "keep:a", "keep:b"], "keep:x keep:y", 2000, [], 2),
    "all-or-nothing-long": AllOrNothing(ONCE + RATE, ["keep:a", "keep:b", "keep:c"], preemptions=2),
    "seat-long": Cap(SEAT, ["exit", "exit", "keep"], "exit"),
    "pace-long": Pace([Limit(**PACED)], ["keep", "refund keep", "keep"], ticks_ms=[150]),
    "reset-overtaken-long": Reset([], ["keep", "keep"], "keep", 500, [2000]),
    "rate-refunds-long": Rate(RATE, ["refund keep", "refund"], "keep", ticks_ms=[40, 970]),
    "rate-expiry-long": Rate(RATE, ["keep", "keep", "keep"], "keep keep", ticks_ms=[1001]),
    "key-collision-of-two-long": Keys(ONCE, ["keep:a", "keep:b"], "keep:x keep:y", 2000, [], 4),
}


def run(name, split_swaps):
    scenario = ALL[name]
    with (
        sandbox(scenario.rules, capacity={"resources": 8, "keys": 16, "processes": 8}) as box,
        mock.patch.object(key_table, "PROBES", 3),
        mock.patch.object(reset_guard, "SPINS", 1),
    ):
        segment = box.region.segment
        clock_at = segment.word("manual_ns")
        box.clock.set(BEGIN_NS)
        own, *engines = (_join(box) for _ in range(len(scenario.scripts) + 1))
        past = greenlet(Process(own, scenario.counted).play)
        past.facts = ()
        past.switch(scenario.past)
        while past:
            past.switch()
        earlier = [fact for fact in past.facts if isinstance(fact, Admitted)]
        box.clock.advance(ms=scenario.lead_ms)

        def actor(engine, script):
            return lambda: partial(Process(engine, scenario.counted).play, script)

        def tick():
            for ms in scenario.ticks_ms:
                atomics.add(clock_at, ms * MS)

        # Dying long before a sweep marks the row is the same as standing still until then.
        rows = [each.generation.member.region.processes.row for each in engines]
        deaths = [("add", (segment.address("processes", row),), (-1,)) for row in rows]
        explorer = Explorer(
            [segment, *(each.generation.member.region.segment for each in (own, *engines))],
            [*map(actor, engines, scenario.scripts), lambda: tick],
            dict(enumerate(deaths)),
            blind=lambda at: at != segment.word("nonce"),
            preemptions=scenario.preemptions,
            split_swaps=split_swaps,
        )
        explorer.run(
            scenario.always,
            lambda outcome: scenario.at_the_end(outcome, Process(own, scenario.counted), earlier),
        )
    bound = f"up to {scenario.preemptions}" if scenario.preemptions else "any number of"
    return f"{explorer.states:,} states, {explorer.endings:,} endings, {bound} preemptions"


def _join(box):
    """Attach once more, which takes a row of its own as another process would."""
    engine = Engine(box.engine.source, master=False)
    engine.observers.append(lambda change: hasattr(getcurrent(), "facts") and note(change.new))
    engine.attach()
    region = engine.generation.member.region
    region.keys.homes = 1
    region.guard.semaphore = WordSemaphore(region.segment.word("stuck_resets"))
    return engine
