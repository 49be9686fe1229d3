"""The functions that users call, as methods of one object."""

import operator
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from shmsentinel import config, rulebook
from shmsentinel.engine import Engine
from shmsentinel.entries import Entry, Errors, Types
from shmsentinel.rules import decoding, model
from shmsentinel.rules.plain import PlainRule
from shmsentinel.settings import Settings
from shmsentinel.shm import atomics
from shmsentinel.slots.custom import Slot
from shmsentinel.slots.degrade import Observer

ONE = 1
MAX_BATCH = model.MAX_BATCH


class Sentinel:
    """`shmsentinel.entry` and its siblings are methods of DEFAULT. Tests may make more."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.last_entry, self.last_allow = Entry(), Entry()

    def use(self, engine: Engine) -> Engine:
        """Switch to another engine, and return the one before."""
        before, self.engine = self.engine, engine
        self.last_entry, self.last_allow = Entry(), Entry()
        return before

    def entry(
        self,
        resource: str,
        key: object = None,
        *,
        count: int = 1,
        args: Iterable[object] | None = None,
        inbound: bool = False,
        prioritized: bool = False,
        errors: Errors = None,
        ignore: Types | None = None,
    ) -> Entry:
        """Guard the block of a `with` or `async with`. Entering raises BlockedError if refused.

        `key` is what rules with `per` count by; `args` is what Sentinel's `paramIdx` indexes.
        Any exception counts as an error, unless `errors` (types or a predicate) or `ignore` says
        otherwise. System rules apply to `inbound` calls.
        """
        entry = self.last_entry
        if self.is_free(entry):
            entry.renew(resource, key, _checked(resource, count))
        else:
            entry = self.last_entry = self.new_entry(resource, key, count)
        if args is not None:
            entry.args = tuple(args)
        entry.inbound = inbound
        entry.prioritized = prioritized
        if errors is not None or ignore is not None:
            entry.errors, entry.ignore = errors, ignore
        return entry

    def is_free(self, entry: Entry) -> bool:
        """Say whether only we and our caller's local refer to an entry, so it can be used again.

        Allocating one would be an eighth of a call's cost.
        """
        return entry.engine is self.engine and atomics.references(entry) == 2

    def new_entry(self, resource: str, key: object, count: int) -> Entry:
        entry = Entry.__new__(Entry)
        entry.prepare(self.engine, resource, _checked(resource, count))
        if key is not None:
            entry.key = key
        return entry

    def allow(self, resource: str, key: object = None, *, count: int = 1) -> bool:
        """Make one decision and charge it. There is no exit, and no waiting for a paced turn."""
        entry = self.last_allow
        if self.is_free(entry):
            entry.aim(resource, key, _checked(resource, count))
        else:
            entry = self.last_allow = self.new_entry(resource, key, count)
            entry.momentary = True
        refused = entry.decide() is not None
        while entry.pause_ns:
            time.sleep(entry.pause_s())
            refused = entry.decide() is not None
        return not refused

    def configure(
        self,
        file: str | Path | None = None,
        *,
        rules: Iterable[PlainRule | model.AnyRule] = (),
        **settings: Any,
    ) -> None:
        """Attach now: as `file` says or, with no file, as `rules` and the file's other keys say."""
        source: config.Config | Path = config.find() if file is None else Path(file).absolute()
        expanded = config.expand(rules)
        if settings or expanded:
            if file is not None:
                raise TypeError("give either a file or settings; load_rules adds to a file's rules")
            checked = decoding.convert(settings, Settings, "configure()")
            source = config.Config(settings=checked, rules=expanded)
        engine = Engine(source)
        engine.slots.extend(self.engine.slots)
        engine.observers.extend(self.engine.observers)
        engine.attach()
        self.use(engine)

    def load_rules(self, rules: Iterable[PlainRule | model.AnyRule]) -> None:
        """Replace the rules that came from code, in every process. The file's rules stay."""
        expanded = config.expand(rules)
        member = self.engine.current().member
        with self.engine.lock():
            member.publish(lambda draft: draft.replace(rulebook.CODE, expanded))

    def add_slot(self, slot: Slot) -> None:
        """Add a check of your own to this process's chains."""
        self.engine.slots.append(slot)
        self.engine.rebuild()

    def on_breaker_change(self, observer: Observer) -> Callable[..., object]:
        """Call `observer` in whichever process moves a breaker. Works as a decorator."""
        self.engine.observers.append(observer)
        return observer


def _checked(resource: str, count: int) -> int:
    if not resource:
        raise ValueError("a resource needs a name")
    if count is ONE:
        return 1
    if not 0 <= operator.index(count) <= MAX_BATCH:
        raise ValueError(f"count must be between 0 and {MAX_BATCH}, not {count}")
    return count


DEFAULT = Sentinel(Engine())
