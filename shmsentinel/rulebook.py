"""What a segment's bulletin says: the settings, and every rule in force with its source.

Each source replaces only its own rules, and the rules of all sources apply.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable

import msgspec

from shmsentinel.config import Config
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


class Rulebook(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    files: list[str] = []
    rules: list[Listed] = []

    def rules_from(self, source: str) -> list[AnyRule]:
        return [each.rule for each in self.rules if each.source == source]

    def config(self) -> Config:
        """Return the configuration that was last published."""
        return Config(
            settings=self.settings,
            rules=self.rules_from(FILE),
            sentinel_rules=self.rules_from(RULE_FILES),
            files=self.files,
        )


class Draft:
    """The next generation of a rulebook, while it is being edited."""

    def __init__(self, region: Region) -> None:
        self._region = region
        generation, self.book = read(region.segment)
        self._born = generation + 1

    def configure(self, config: Config) -> None:
        self.book = msgspec.structs.replace(self.book, settings=config.settings, files=config.files)
        self.replace(FILE, config.rules)
        self.replace(RULE_FILES, config.sentinel_rules)

    def replace(self, source: str, rules: Iterable[AnyRule]) -> None:
        """Replace one source's rules. Those that stay keep their state."""
        wanted = dict.fromkeys(map(self._seal, rules))
        known = {each.rule: each for each in self.book.rules if each.source == source}
        others = [each for each in self.book.rules if each.source != source]
        taken = {each.state for each in others} | {known[r].state for r in wanted if r in known}
        listed = [known.get(rule) or self._list(rule, source, taken) for rule in wanted]
        ordered = sorted(others + listed, key=lambda each: each.source)
        self.book = msgspec.structs.replace(self.book, rules=ordered)

    def _list(self, rule: AnyRule, source: str, taken: set[int]) -> Listed:
        lineage = _lineage(rule) or self._born
        name = (rule.kind, rule.resource, lineage)
        candidates = (identify(self._region.segment, (name, n)) for n in itertools.count())
        state = next(each for each in candidates if each not in taken)
        taken.add(state)
        return Listed(rule, source, state, self._born)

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
        for listed in self.book.rules:
            if listed.born == self._born:
                states.reserve(self._region, listed)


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
        if always or draft.book != before or region.segment.get("generation") == 1:
            message = msgspec.msgpack.encode(draft.book)
            bulletin.check_size(region.segment, message)
            draft.reserve()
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
