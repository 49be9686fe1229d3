"""Lets some calls past a check uncharged: exempt clients, and all that a dry run would refuse."""

from shmsentinel.shm import atomics
from shmsentinel.slots.check import Call, Check


class Waiver(Check):
    """Wraps `inner`, which never hears of a waived call. `networks` may be None."""

    def __init__(self, inner: Check, networks: object, dry_run: bool) -> None:
        super().__init__(takes=inner.takes, holds=inner.holds, leads=inner.leads)
        self.inner = inner
        self.networks = networks
        self.dry_run = dry_run

    def _is_exempt(self, call: Call) -> bool:
        if self.networks is None or call.caller is None:
            return False
        return call.caller.is_within(self.networks)

    def acquire(self, call: Call, take: bool) -> bool:
        if call.receipt(self) is not None:
            return True
        if not self._is_exempt(call):
            if not self.dry_run:
                return self.inner.acquire(call, take)
            wait_ns, borrowed = call.wait_ns, call.borrowed
            passes = self.inner.acquire(call, take)
            if not (passes or call.pause_ns):
                atomics.add(self.blocked_at, call.count)
            call.wait_ns, call.borrowed, call.pause_ns = wait_ns, borrowed, 0
            if passes:
                return True
        call.keep(self, True)
        return True

    def refund(self, call: Call) -> None:
        if call.receipt(self) is None:
            self.inner.refund(call)

    def release(self, call: Call) -> None:
        if call.receipt(self) is None:
            self.inner.release(call)

    def retry_ns(self, call: Call) -> int:
        return 0 if self.dry_run or self._is_exempt(call) else self.inner.retry_ns(call)

    def quota(self, call: Call) -> tuple[int, int, int] | None:
        return None if self.dry_run or self._is_exempt(call) else self.inner.quota(call)
