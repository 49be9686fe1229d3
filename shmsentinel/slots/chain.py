"""Runs one call through its checks, all or nothing.

Every check is asked, in Sentinel's order, before any is charged, so a refusal normally costs
nothing. If a racer takes the last token in between, what was already charged is refunded.
"""

from itertools import pairwise

from shmsentinel.shm import atomics
from shmsentinel.slots.check import Call, Check
from shmsentinel.slots.statistic import Tally

TRACED_CALLS = 64


class Chain:
    """The checks and nodes for one set of resources, context and origin."""

    def __init__(
        self, resources: tuple[str, ...], checks: list[Check], tally: Tally, tree_node: int
    ) -> None:
        self.resources = resources
        self.checks = checks
        self.tally = tally
        self.tree_node = tree_node
        self.untraced = TRACED_CALLS  # the call tree is learned from the first calls alone
        self.is_route = False
        asked = [check for check in checks if not check.leads]
        taken = [check for check in checks if check.leads]
        if not taken and asked and asked[-1].takes:
            taken = [asked.pop()]  # asking it and then taking would be the same test twice
        taken += [check for check in asked if check.takes]
        held = [check for check in checks if check.holds]
        self._link(asked, taken, held)

    def _link(self, asked: list[Check], taken: list[Check], held: list[Check]) -> None:
        # Linked lists, because a compiled loop over them needs no type checks.
        for check, following in pairwise(asked):
            check.next_asked = following
        for check, following in pairwise(taken):
            check.next_taken = following
        for check, following in pairwise(held):
            check.next_held = following
        self.first_asked = asked[0] if asked else None
        self.first_taken = taken[0] if taken else None
        self.first_held = held[0] if held else None

    def admit(self, call: Call) -> Check | None:
        """Return the check that refuses the call, or None once it is admitted and counted."""
        self.tally.roll(call.now_ns)
        check = self.first_asked
        while check is not None and check.acquire(call, False):
            check = check.next_asked
        if check is None and self.first_taken is not None:
            check = self._take(call)
        if check is None:
            self.tally.passed(call)
        elif not call.pause_ns:
            self.tally.blocked(call)
            atomics.add(check.blocked_at, call.count)
        return check

    def _take(self, call: Call) -> Check | None:
        check = self.first_taken
        try:
            while check is not None and check.acquire(call, True):
                check = check.next_taken
        finally:
            if check is not None and check is not self.first_taken:  # it refused, or raised
                self._refund(call, check)
        return check

    def _refund(self, call: Call, until: Check | None) -> None:
        check = self.first_taken
        while check is not None and check is not until:
            check.refund(call)
            check = check.next_taken

    def exit(self, call: Call) -> None:
        self.tally.exited(call)
        if self.first_held is not None:
            self._release(call, self.first_held)

    def _release(self, call: Call, check: Check) -> None:
        try:
            check.release(call)
        finally:
            if check.next_held is not None:
                self._release(call, check.next_held)

    def retry_ns(self, call: Call, refuser: Check) -> int:
        """Return how long until every check would pass the call, or -1 if nobody can say."""
        longest_ns = refuser.retry_ns(call)
        for check in self.checks:
            if check is not refuser:
                wait_ns = check.retry_ns(call)
                if wait_ns > 0:
                    longest_ns = max(longest_ns, wait_ns)
        return longest_ns
