"""`python -m tests.replay DIR`: replays traces recorded from Sentinel through the real engine."""

import contextlib
import json
import logging
import sys
from pathlib import Path

import shmsentinel
from shmsentinel.report import Reader
from shmsentinel.rules import sentinel_json
from shmsentinel.shm.layout import NodeKind
from shmsentinel.slots.cluster_builder import INBOUND
from shmsentinel.slots.place import DEFAULT_CONTEXT
from shmsentinel.testing import sandbox

MS = 1_000_000


class Replay:
    def __init__(self, box):
        self.box = box
        self.lists = {}
        self.entries = {}
        self.contexts = {}
        self.moves = []
        shmsentinel.on_breaker_change(lambda change: self.moves.append(change.new))

    def rules(self, event):
        for kind, rules in event["rules"].items():
            self.lists[kind] = sentinel_json.convert(rules, kind, "trace")
        shmsentinel.load_rules([rule for rules in self.lists.values() for rule in rules])
        return {}, {}

    def host(self, event):
        for reading in event.keys() & {"load", "cpu"}:
            self.box.region.segment.set(f"{reading}_ppm", round(event[reading] * 1e6))
        return {}, {}

    def entry(self, event):
        own = (event.get("context", DEFAULT_CONTEXT), event.get("origin", ""))
        name, origin = self.contexts[event["id"]] = self.contexts.get(event.get("parent"), own)
        entry = self.entries[event["id"]] = shmsentinel.entry(
            event["resource"],
            count=event.get("count", 1),
            args=event.get("args", []),
            inbound=event.get("type") == "IN",
            prioritized=event.get("prioritized", False),
        )
        named = name != DEFAULT_CONTEXT
        try:
            with shmsentinel.context(name, origin) if named else contextlib.nullcontext():
                entry.enter()
            got = ("pass", None, entry.wait_ns)
        except shmsentinel.BlockedError as error:
            kind = error.rule.kind.removesuffix("Flow")
            got = (kind, error.reason if kind == "system" else None, 0)
        return got, (event["expect"], event.get("reason"), round(event.get("wait_ms", 0) * MS))

    def exit(self, event):
        self.entries.pop(event["id"]).exit(RuntimeError() if event.get("error") else None)
        return {}, {}

    def stats(self, event):
        region = self.box.region
        reader = Reader(region)
        if event.get("inbound"):
            terms = [(1, region.find_node(NodeKind.INBOUND, INBOUND))]
        else:
            cluster = region.find_node(NodeKind.CLUSTER, event["resource"])
            terms = [(1, cluster)]
            if "origin" in event:
                terms = [(1, region.find_node(NodeKind.ORIGIN, event["origin"], cluster))]
            elif event.get("context") == DEFAULT_CONTEXT:
                named = reader.indexes(NodeKind.DEFAULT)
                terms += [(-1, each) for each in named if reader.labels["owner"][each] == cluster]
            elif "context" in event:
                terms = [(1, region.find_node(NodeKind.DEFAULT, event["context"], cluster))]

        def total(table):
            return sum((sign * table[i] for sign, i in terms if i is not None), 0 * table[0])

        got = {"threads": int(total(reader.in_flight))}
        for window in ("second", "minute"):
            counts = total(getattr(reader, window)).tolist()
            got[window] = dict(zip(("pass", "block", "success", "exception"), counts, strict=False))
            got[window]["rt"] = counts[4] / 1000
        return got, event["expect"]


def first_difference(trace):
    with sandbox() as box:
        box.clock.set(trace["start"] * MS)
        replay = Replay(box)
        replay.rules(trace)
        for number, event in enumerate(trace["events"], 1):
            box.clock.set(event["t"] * MS)
            replay.moves.clear()
            got, expected = getattr(replay, event["op"])(event)
            if (got, replay.moves) != (expected, event.get("breaker", [])):
                return f"event {number} {json.dumps(event)}\n  got {got}, breaker {replay.moves}"
        if faults := box.region.segment.get("faults"):
            return f"{faults} internal faults"
    return None


def main(folder):
    logging.getLogger("shmsentinel").setLevel(logging.ERROR)
    files = sorted(Path(folder).glob("*.json"))
    if not files:
        sys.exit(f"no traces in {folder}")
    failed = 0
    for file in files:
        if difference := first_difference(json.loads(file.read_text())):
            failed += 1
            print(f"{file.name}: {difference}")
    print(f"traces: {len(files) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
