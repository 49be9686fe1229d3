"""A warm-up rule in a dry run, warmed only by the calls that it would have admitted."""

from shmsentinel.shm.node import Node
from shmsentinel.slots.check import Call, Check


class DryWarmUp(Check):
    """Makes one check of the rule's, so a call counts as refused once. They read `passes`."""

    def __init__(self, checks: list[Check], passes: Node, cost: int) -> None:
        super().__init__()
        self.checks = checks
        self.passes = passes
        for check in checks:
            check.cost = cost

    def acquire(self, call: Call, take: bool) -> bool:
        self.passes.roll(call.now_ns)
        for place, check in enumerate(self.checks):
            if not check.acquire(call, take):
                for taken in self.checks[:place] if take else ():
                    taken.refund(call)
                return False
        if take:
            self.passes.add_pass(call.count, False)
        return True

    def refund(self, call: Call) -> None:
        for check in self.checks:
            check.refund(call)
