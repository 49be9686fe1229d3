"""What a segment's bulletin says: the settings, and every rule in force with its source.

Each source replaces only its own rules, and the rules of all sources apply. The one exception is
in `pushes`.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, MutableSet
from pathlib import Path

import msgspec

from shmsentinel import pushes
from shmsentinel.config import Config
from shmsentinel.errors import ConfigError
from shmsentinel.pushes import Pushes
from shmsentinel.rules import model
from shmsentinel.rules.model import AnyRule
from shmsentinel.settings import Settings
from shmsentinel.shm import bulletin
from shmsentinel.shm.region import Region
from shmsentinel.shm.registry import identify
from shmsentinel.shm.segment import Segment
from shmsentinel.slots import cluster_builder, states
from shmsentinel.slots.listing import Listed

FILE = "file"
RULE_FILES = "rule_files"
CODE = "code"
PUSH = "push"


class Rulebook(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    files: list[str] = []
    rules: list[Listed] = []
    filed: list[AnyRule] = []  # all of [rule_files], even where a push stands in for them
    digests: dict[str, str] = {}
    pushes: Pushes = {}
    saved_rules: str | None = None
    problems: dict[str, str] = {}  # what the master cannot do, by topic
    switched_off: bool = False
    suspended: list[Listed] = []  # see `applied`

    def rules_from(self, source: str) -> list[AnyRule]:
        return [each.rule for each in self.rules + self.suspended if each.source == source]

    def applied(self) -> "Rulebook":
        """Return the book as a worker is to see it: with no rules, while they are switched off."""
        if not self.switched_off:
            return self
        return msgspec.structs.replace(self, rules=[], suspended=self.rules)

    def config(self) -> Config:
        """Return the configuration that was last published."""
        return Config(
            settings=self.settings,
            rules=self.rules_from(FILE),
            sentinel_rules=self.filed,
            files=self.files,
            digests=self.digests,
        )


class Draft:
    """The next generation of a rulebook, while it is being edited."""

    def __init__(self, region: Region) -> None:
        self._region = region
        generation, self.book = read(region.segment)
        self._born = generation + 1
        self._is_first = generation == 1
        self._saved: Pushes = {}
        self._unsaved = False

    def set(self, **fields: object) -> None:
        self.book = msgspec.structs.replace(self.book, **fields)

    def configure(self, config: Config) -> None:
        """Apply a configuration, and the pushes that were saved for it."""
        saved_rules = config.saved_rules()
        self.set(
            settings=config.settings,
            files=config.files,
            filed=[self._seal(rule) for rule in config.sentinel_rules],
            digests=config.digests,
            saved_rules=saved_rules and str(saved_rules),
        )
        center = config.settings.command_center
        if not (center and center.switch):
            self.set(switched_off=False)
        self.replace(FILE, config.rules)
        try:
            self._load_pushes()
        except ConfigError:
            if self._is_first:  # later, the book has the pushes and the master reports the file
                raise
        self._combine()

    def edit_pushes(self, edit: Callable[[Pushes], Pushes]) -> None:
        """Change the pushes. They are saved before anyone can see them."""
        self._load_pushes()
        self._combine()
        self.set(pushes=edit(self.book.pushes))
        self._combine()
        self._unsaved = self.book.pushes != self._saved

    def _load_pushes(self) -> None:
        # Every writer reads the file while it holds the lock, so none can undo a later push.
        path = self.book.saved_rules
        saved = pushes.read(Path(path)) if path else {}
        self._saved = saved or {}
        if saved is not None:
            self.set(pushes=saved)

    def _combine(self) -> None:
        standing = pushes.standing(self.book.pushes, self.book.digests)
        kept, pushed = pushes.combine(self.book.filed, standing)
        self._replace({RULE_FILES: kept, PUSH: pushed})

    def replace(self, source: str, rules: Iterable[AnyRule]) -> None:
        """Replace one source's rules. Those that stay keep their state."""
        self._replace({source: rules})

    def _replace(self, sources: dict[str, Iterable[AnyRule]]) -> None:
        """A rule that only moves from one of `sources` to another keeps its state too."""
        wanted = {self._seal(rule): source for source, rules in sources.items() for rule in rules}
        known = {each.rule: each for each in self.book.rules if each.source in sources}
        listed = [each for each in self.book.rules if each.source not in sources]
        taken = {each.state for each in self.book.rules}
        bequeathed: defaultdict[object, list[int]] = defaultdict(list)
        for rule, each in known.items():
            if rule not in wanted and _lineage(rule):
                bequeathed[self._name(rule)].append(each.state)
        for rule, source in wanted.items():
            if old := known.get(rule):
                listed.append(Listed(rule, source, old.state, old.born))
                continue
            name = self._name(rule)
            state = bequeathed[name].pop(0) if bequeathed[name] else self._new_state(name, taken)
            listed.append(Listed(rule, source, state, self._born))
        self.set(rules=sorted(listed, key=lambda each: each.source))

    def renew(self, old: Listed) -> None:
        """Give a rule a state that has never been used."""
        state = self._new_state((old.state, self._born), set())
        new = Listed(old.rule, old.source, state, self._born)
        self.set(rules=[new if each == old else each for each in self.book.rules])

    def _name(self, rule: AnyRule) -> object:
        return (rule.kind, rule.resource, _lineage(rule) or self._born)

    def _new_state(self, name: object, taken: MutableSet[int]) -> int:
        candidates = (identify(self._region.segment, (name, n)) for n in itertools.count())
        state = next(each for each in candidates if each not in taken)
        taken.add(state)
        return state

    def _seal(self, rule: AnyRule) -> AnyRule:
        """Replace the keys in a rule, which may be API keys, by their digests."""
        if not isinstance(rule, model.ParamFlowRule) or rule.per is None:
            return rule
        items = []
        for item in rule.param_flow_item_list:
            if item.class_type == "digest":
                items.append(item)
                continue
            for key in key_spellings(item.object):
                digest = str(self._region.hasher.digest(key))
                items.append(model.ParamItem(object=digest, class_type="digest", count=item.count))
        return msgspec.structs.replace(rule, param_flow_item_list=tuple(items))

    def reserve(self) -> None:
        cluster_builder.reserve(self._region)
        states.reserve(self._region, *(each for each in self.book.rules if each.born == self._born))

    def save(self) -> None:
        if self._unsaved and self.book.saved_rules:
            pushes.save(Path(self.book.saved_rules), self.book.pushes)


def read(segment: Segment) -> tuple[int, Rulebook]:
    generation, message = bulletin.read(segment)
    if not message:
        return generation, Rulebook(settings=Settings(name=segment.name, capacity=segment.capacity))
    return generation, msgspec.msgpack.decode(message, type=Rulebook)


def publish(
    region: Region,
    lock_fd: int,
    edit: Callable[[Draft], object],
    *,
    patience_s: float = 2,
    always: bool = False,
) -> None:
    """Apply `edit` for every process, wholly or, if anything raises, not at all.

    With `always`, workers rebuild their chains even though no rule has changed.
    """
    with bulletin.writing(lock_fd, patience_s):
        draft = Draft(region)
        before = draft.book
        edit(draft)
        message = b""
        if always or draft.book != before or region.segment.get("generation") == 1:
            message = msgspec.msgpack.encode(draft.book)
            bulletin.check_size(region.segment, message)
            draft.reserve()
        draft.save()  # after all else that can fail, so a saved push is one that can be loaded
        if message:
            bulletin.write(region.segment, message)


def key_spellings(text: str) -> list[object]:
    """A key typed in a file or a terminal is text, yet code may pass it as a number."""
    spellings: list[object] = [text]
    with contextlib.suppress(ValueError):
        spellings += [int(text)] if re.fullmatch(r"0|-?[1-9][0-9]*", text) else []
    return spellings


def _lineage(rule: AnyRule) -> object:
    """Return what a quota has in common with its edited self, so an edit grants nothing anew.

    Any other rule returns None, and starts afresh when it is changed.
    """
    if isinstance(rule, model.FlowRule) and not rule.warms_up:
        reads = (rule.limit_app, rule.strategy, rule.ref_resource)
        return (reads, rule.grade, rule.paces, rule.period_ms, rule.regex, rule.dry_run)
    if isinstance(rule, model.ParamFlowRule) and rule.per:
        quota = (rule.grade, rule.paces, rule.period_ms, rule.burst_count)
        return (rule.per, quota, rule.regex, rule.dry_run)
    return (rule.dry_run,) if isinstance(rule, model.SystemRule) else None
