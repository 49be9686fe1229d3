"""StatisticSlot: writes each outcome to the nodes that the call belongs to."""

from shmsentinel.shm.node import Node
from shmsentinel.slots.check import Call

NO_CAP = 0xFFFFFFFF


class Tally:
    """One node of a chain, linked to the next. A `gated` node's gauge is kept by a check."""

    def __init__(self, node: Node, gated: bool, rest: "Tally | None") -> None:
        self.node = node
        self.gated = gated
        self.rest = rest

    def roll(self, now_ns: int) -> None:
        self.node.roll(now_ns)
        if self.rest is not None:
            self.rest.roll(now_ns)

    def passed(self, call: Call) -> None:
        self.node.add_pass(call.count, call.borrowed)
        if not (call.momentary or self.gated):
            self.node.gauge.enter(NO_CAP)
        if self.rest is not None:
            self.rest.passed(call)

    def blocked(self, call: Call) -> None:
        self.node.add_block(call.count)
        if self.rest is not None:
            self.rest.blocked(call)

    def exited(self, call: Call) -> None:
        if not self.gated:
            self.node.gauge.leave()
        self.node.roll(call.exit_ns)
        rt_us = max(0, call.exit_ns - call.now_ns) // 1000
        self.node.add_exit(call.exit_ns, call.count, rt_us, call.failed)
        if self.rest is not None:
            self.rest.exited(call)
