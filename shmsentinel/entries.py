"""An entry: one call's way through a chain, from the decision to the exit."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

from shmsentinel.blocked import BlockedError
from shmsentinel.contexts import CONTEXTS as SHARED_CONTEXTS
from shmsentinel.engine import Engine, Generation
from shmsentinel.shm import atomics
from shmsentinel.slots.chain import Chain
from shmsentinel.slots.check import Call, Check

Types = type[BaseException] | tuple[type[BaseException], ...]
Errors = Types | Callable[[BaseException], bool] | None

CONTEXTS = SHARED_CONTEXTS
REFUNDED = object()
NEW = 0
OPEN = 1
CLOSED = 2
INTERPRETED = hasattr(Call(), "__dict__")


class Mark:
    """An open call, for the call tree. Calls may end in any order, so an ended one says so."""

    def __init__(self, segment_id: int, node: int, outer: "Mark | None") -> None:
        self.segment_id = segment_id  # 0 once the call has ended
        self.node = node
        self.outer = outer


# Only a chain's first few calls read or set it.
innermost: ContextVar[Mark | None] = ContextVar("shmsentinel.innermost", default=None)


class Entry(Call):
    """Use it with `with` or `async with`. Entering decides, and raises BlockedError."""

    def __init__(self) -> None:
        super().__init__()
        self.engine: Engine = None  # type: ignore[assignment]  # set by `prepare`
        self.generation: Generation = None  # type: ignore[assignment]  # set by `decide`
        self.chain: Chain | None = None  # None after admission: there is nothing to exit
        self.resource = ""
        self.inbound = False
        self.errors: Errors = None
        self.ignore: Types | None = None
        self.state = NEW
        self.mark: Mark | None = None

    def prepare(self, engine: Engine, resource: str, count: int) -> None:
        """Finish an object from `__new__`, which is much cheaper than calling the class."""
        if INTERPRETED:
            self.__init__()  # type: ignore[misc]
        self.engine = engine
        self.resource = resource
        self.count = count

    def aim(self, resource: str, key: object, count: int) -> None:
        """Make a used entry ready for another decision. Unchanged references are left alone."""
        if self.resource is not resource:
            self.resource = resource
        if self.key is not key:
            self.key = key
        if self.receipts is not None:
            self.receipts = None
        self.count = count
        self.began_ns = 0

    def renew(self, resource: str, key: object, count: int) -> None:
        """Make a used entry ready for another whole call."""
        self.aim(resource, key, count)
        if self.args is not None or self.errors is not None or self.ignore is not None:
            self.args = self.errors = self.ignore = None
        self.borrowed = self.failed = self.abandoned = False
        self.state = NEW
        self.exit_ns = 0

    def find_chain(self) -> Chain | None:
        context = CONTEXTS.current()
        chain = self.generation.chain(self.resource, context, self.inbound)
        return None if chain.is_route and self.resource in context.charged else chain

    def decide(self) -> Check | None:
        """Make one attempt. Return the check that refuses, or None."""
        self.now_ns = self.engine.now_ns()
        if self.generation is not self.engine.generation:
            self.generation = self.engine.generation
        self.pause_ns = self.wait_ns = 0
        try:
            self.chain = self.find_chain()
            return None if self.chain is None else self.chain.admit(self)
        except Exception as error:
            self.chain = None
            self.pause_ns = self.wait_ns = 0
            self.generation.report_fault(error)
            return None

    def pause_s(self) -> float:
        self.began_ns = self.began_ns or self.now_ns
        self.receipts = None
        return self.pause_ns / 1e9

    def step(self) -> float:
        """Return the seconds to sleep before the next step, or 0 when the call may go ahead."""
        if self.state != NEW:
            return 0
        refuser = self.decide()
        if refuser is not None:
            if self.pause_ns:
                return self.pause_s()
            self.state = CLOSED
            raise self.blocked(refuser)
        self.state = OPEN
        if self.chain is not None and self.chain.untraced:
            self.trace(self.chain)
        return self.wait_ns / 1e9 if self.wait_ns and not self.generation.clock.is_manual() else 0

    def blocked(self, refuser: Check) -> BlockedError:
        assert self.chain is not None
        retry_ns = self.chain.retry_ns(self, refuser)
        retry_after = None if retry_ns < 0 else retry_ns / 1e9
        return BlockedError(refuser.resource, refuser.rule, refuser.reason, retry_after)

    def trace(self, chain: Chain) -> None:
        chain.untraced -= 1
        if chain.tree_node >= 0:
            region = self.generation.member.region
            segment_id = region.segment.get("secret0")
            outer = innermost.get()
            while outer is not None and outer.segment_id != segment_id:
                outer = outer.outer
            region.set_parent(chain.tree_node, -1 if outer is None else outer.node)
            self.mark = Mark(segment_id, chain.tree_node, outer)
            innermost.set(self.mark)

    def enter(self) -> Self:
        """Decide, and sleep if a rule paces the call. Pair it with `exit`."""
        self.check_unused()
        if seconds := self.step():
            self.sleep(seconds)
        return self

    def sleep(self, seconds: float) -> None:
        try:
            while seconds:
                time.sleep(seconds)
                seconds = self.step()
        except BaseException:
            self.abandon()
            raise

    async def wait(self, seconds: float) -> None:
        """Take the remaining steps without blocking the event loop."""
        import asyncio  # here, so that sync workers never load it

        try:
            while seconds:
                await asyncio.sleep(seconds)
                seconds = self.step()
        except BaseException:
            self.abandon()
            raise

    async def __aenter__(self) -> Self:
        self.check_unused()
        if seconds := self.step():
            await self.wait(seconds)
        return self

    def check_unused(self) -> None:
        if self.state != NEW or self.engine is None:
            raise RuntimeError("an entry is good for one call; get one from shmsentinel.entry()")

    def is_open(self) -> bool:
        return self.state == OPEN and self.chain is not None

    def fail(self) -> None:
        """Count the call as an error though it raises nothing."""
        self.failed = True

    def refund(self) -> None:
        """Give back the quota that this open entry took from rate limits."""
        if self.is_open():
            assert self.chain is not None
            for check in self.chain.checks:
                if check.takes and not check.holds:
                    self.give_back(check)

    def give_back(self, check: Check) -> None:
        if self.receipt(check) is not REFUNDED:
            check.refund(self)
            self.keep(check, REFUNDED)

    def abandon(self) -> None:
        self.abandoned = True
        self.exit(None)

    def exit(self, error: BaseException | None = None) -> None:
        """End the call. A second exit does nothing, nor does one in a forked child."""
        if self.state != OPEN:
            return
        self.state = CLOSED
        if self.mark is not None:
            self.mark.segment_id, self.mark = 0, None
        if self.chain is None or not atomics.load(self.generation.own_at):
            return
        self.exit_ns = self.generation.clock.now_ns()
        try:
            try:
                if error is not None:
                    self.judge(error)
            finally:
                self.leave(self.chain)
        except Exception as fault:
            self.generation.report_fault(fault)

    def leave(self, chain: Chain) -> None:
        chain.exit(self)

    def judge(self, error: BaseException) -> None:
        """Decide what an exception says about the resource."""
        errors: Any = self.errors
        if isinstance(error, (BlockedError, GeneratorExit, KeyboardInterrupt)) or (
            type(error).__name__ in ("CancelledError", "Cancelled", "GreenletExit")
        ):
            self.abandoned = True
        elif self.ignore is not None and isinstance(error, self.ignore):
            pass
        elif errors is None:
            self.failed = True
        elif isinstance(errors, (type, tuple)):
            self.failed |= isinstance(error, errors)
        else:
            self.failed |= bool(errors(error))

    def __enter__(self) -> Self:
        return self.enter()

    def __exit__(self, kind: object, error: BaseException | None, trace: object, /) -> None:
        self.exit(error)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object, /) -> None:
        self.exit(error)
