"""A private segment and a manual clock, for tests. The pytest fixture is `sentinel`."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from shmsentinel import config, report
from shmsentinel.api import DEFAULT
from shmsentinel.engine import Engine
from shmsentinel.rules import decoding
from shmsentinel.rules.model import AnyRule
from shmsentinel.rules.plain import PlainRule
from shmsentinel.settings import Settings
from shmsentinel.shm import atomics, objects
from shmsentinel.shm.region import Region

START_NS = 1_800_000_000 * 10**9


class ManualClock:
    """The time in every process on the segment. Paced calls record their wait and do not sleep."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._at = region.segment.word("manual_ns")

    @property
    def now_ns(self) -> int:
        return self._region.clock.now_ns()

    def set(self, now_ns: int) -> None:
        atomics.store(self._at, now_ns)

    def advance(self, seconds: float = 0, *, ms: float = 0, ns: int = 0) -> None:
        self.set(self.now_ns + round(seconds * 1e9) + round(ms * 1e6) + ns)


class Sandbox:
    """While it is open, `shmsentinel.entry`, guards and middleware all use it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.region = engine.generation.member.region
        self.name = self.region.segment.name
        self.clock = ManualClock(self.region)

    def load_rules(self, rules: Iterable[PlainRule | AnyRule]) -> None:
        DEFAULT.load_rules(rules)

    def load_file(self, file: str | Path) -> None:
        """Apply a configuration file, but for its `name` and [capacity]."""
        loaded = config.load(Path(file).absolute())
        own = {"name": self.name, "capacity": self.region.segment.capacity}
        settings = msgspec.structs.replace(loaded.settings, **own)
        self.engine.source = msgspec.structs.replace(loaded, settings=settings, files=[])
        self.engine.attach()

    def stats(self, resource: str) -> report.NodeReport:
        """Return a resource's `totals`, its `second` and `minute` windows, and `in_flight`."""
        return report.Reader(self.region).resource(resource)


@contextlib.contextmanager
def sandbox(
    rules: Iterable[PlainRule | AnyRule] = (), *, manual_clock: bool = True, **settings: Any
) -> Iterator[Sandbox]:
    """Open a segment that no server shares, with no master. `settings` are the file's keys."""
    name = f"test-{secrets.token_hex(8)}"
    checked = decoding.convert(settings | {"name": name}, Settings, "sandbox()")
    engine = Engine(config.Config(settings=checked), master=False)
    before = DEFAULT.use(engine)
    try:
        engine.attach()
        box = Sandbox(engine)
        if manual_clock:
            box.clock.set(START_NS)
        box.load_rules(rules)
        yield box
    finally:
        DEFAULT.use(before)
        objects.unlink(name)
