"""Keeps a process's chains in step with the segment.

A call compares one pair of words to learn of new rules, of a fork, or that nothing is attached
yet. All else here happens on those occasions, or a few times a second.
"""

import os
import threading
from pathlib import Path

import numpy as np

from shmsentinel import attachment, config, rulebook
from shmsentinel.attachment import Attachment
from shmsentinel.config import Config
from shmsentinel.contexts import Context
from shmsentinel.rulebook import Rulebook
from shmsentinel.shm import atomics, objects
from shmsentinel.shm.clock import Clock
from shmsentinel.slots.builder import ChainBuilder
from shmsentinel.slots.chain import Chain
from shmsentinel.slots.custom import Slot
from shmsentinel.slots.degrade import Observer

UPKEEP_NS = 200_000_000
MAX_CHAINS = 20_000
UNATTACHED = np.array([0, 1], "i8")  # two words that differ


class Generation:
    """One version of the rules, with the chains built for it so far."""

    def __init__(self, member: Attachment, book: Rulebook, builder: ChainBuilder) -> None:
        self.member = member
        self.own_at = member.own_at
        self.clock: Clock = member.region.clock
        self.book = book
        self.builder = builder
        self.plain: dict[str, Chain] = {}  # outbound calls in the default context
        self.others: dict[object, Chain] = {}

    def chain(self, resource: str, context: Context, inbound: bool) -> Chain:
        if inbound or not context.is_default:
            return self.chain_of((resource,), context, inbound)
        chain = self.plain.get(resource)
        if chain is None:
            if len(self.plain) >= MAX_CHAINS:
                self.plain.clear()
            chain = self.plain[resource] = self.chain_of((resource,), context, False)
        return chain

    def chain_of(self, resources: tuple[str, ...], context: Context, inbound: bool) -> Chain:
        key = (resources, context.name, context.origin, inbound)
        chain = self.others.get(key)
        if chain is None:
            if len(self.others) >= MAX_CHAINS:
                self.others.clear()
            chain = self.others[key] = self.builder.build(*key)
        return chain

    def report_fault(self, error: BaseException) -> None:
        self.member.region.report_fault(error)


class Engine:
    """`source` is a configuration, a file, or None for the file that `config.find` names."""

    def __init__(self, source: Config | Path | None = None, *, master: bool = True) -> None:
        self.source = source
        self.master = master
        self.slots: list[Slot] = []
        self.observers: list[Observer] = []
        self.generation: Generation = None  # type: ignore[assignment]  # set by `now_ns`
        self.published_at = UNATTACHED.ctypes.data
        self.seen_at = self.published_at + 8
        self.upkeep_ns = 0
        self.locks: dict[int, threading.RLock] = {}

    def now_ns(self) -> int:
        """Bring `generation` up to date, attaching if need be, and return the time."""
        if atomics.load(self.published_at) != atomics.load(self.seen_at):
            self.refresh()
        now_ns = self.generation.clock.now_ns()
        if now_ns >= self.upkeep_ns:
            self.upkeep_ns = now_ns + UPKEEP_NS
            self.upkeep()
            return self.generation.clock.now_ns()
        return now_ns

    def current(self) -> Generation:
        self.now_ns()
        return self.generation

    def lock(self) -> threading.RLock:
        # One for each pid, since a fork can copy a lock that another thread holds.
        return self.locks.setdefault(os.getpid(), threading.RLock())

    def attach(self, owner: objects.Owner | None = None, respawned: bool = False) -> None:
        """Join the segment anew. Raises ConfigError or SegmentError rather than not limit."""
        with self.lock():
            source = self.source or config.find()
            member = attachment.attach(source, owner, self.master, respawned)
            if self.generation is not None and self.generation.member.is_inherited:
                self.generation.member.close()
            self.adopt(member)
            self.source = source

    def refresh(self) -> None:
        with self.lock():
            if self.generation is None or self.generation.member.is_inherited:
                self.attach()
            elif (published := atomics.load(self.published_at)) != atomics.load(self.seen_at):
                try:
                    self.adopt(self.generation.member)
                except Exception as error:  # the old rules stay
                    self.generation.report_fault(error)
                    atomics.store(self.seen_at, published)

    def rebuild(self) -> None:
        """Have the next call build its chain anew."""
        if self.generation is not None:
            atomics.store(self.seen_at, -1)

    def adopt(self, member: Attachment) -> None:
        number, book = member.read()
        builder = ChainBuilder(member.region, book.rules, self.slots, self.observers)
        generation = Generation(member, book, builder)
        published_at = member.region.segment.word("generation")
        # Both addresses must stay mapped while any thread may read them, so the old goes last.
        old, self.generation = self.generation, generation
        self.published_at, self.seen_at = published_at, member.seen_at
        atomics.store(self.seen_at, number)
        if old is None or old.member is not member:
            self.upkeep_ns = 0

    def upkeep(self) -> None:
        member = self.generation.member
        try:
            if member.region.segment.unlinked:
                self.rejoin(member)
            else:
                member.upkeep()
        except Exception as error:
            self.generation.report_fault(error)

    def rejoin(self, lost: Attachment) -> None:
        """Move to a new segment, or workers started from now on would have limits of their own."""
        with self.lock():
            if self.generation.member is lost:
                book = rulebook.read(lost.region.segment)[1]  # the file may be broken by now
                member = Attachment(book.config(), None, self.master)
                member.carry_over(book)
                self.adopt(member)
                member.region.report_fault(
                    FileNotFoundError("the segment was removed while in use")
                )
