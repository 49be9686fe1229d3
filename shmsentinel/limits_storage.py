"""A storage for the `limits` library: `storage_uri="shm://shop"` in Flask-Limiter or slowapi."""

import time
from urllib.parse import urlsplit

from limits.storage import MovingWindowSupport, SlidingWindowCounterSupport, Storage

from shmsentinel import config
from shmsentinel.api import DEFAULT
from shmsentinel.engine import Engine
from shmsentinel.errors import SegmentError
from shmsentinel.rules import decoding
from shmsentinel.settings import Settings
from shmsentinel.shm.counters import KeyCounters


class SharedMemoryStorage(Storage, MovingWindowSupport, SlidingWindowCounterSupport):
    """Needs no configuration file. If there is one with the same name, it applies."""

    STORAGE_SCHEME = ["shm"]  # noqa: RUF012 - the library's own declaration

    def __init__(self, uri: str | None = None, wrap_exceptions: bool = False, **_: object) -> None:
        super().__init__(uri, wrap_exceptions)
        self._engine = _engine_for(urlsplit(uri or "").netloc)
        self._counters = KeyCounters(self._engine.current().member.region)

    @property
    def base_exceptions(self) -> type[Exception]:
        return SegmentError

    def _current(self) -> KeyCounters:
        region = self._engine.current().member.region
        if self._counters.region is not region:  # after a fork
            self._counters = KeyCounters(region)
        return self._counters

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        return self._current().add_fixed(key, _limit_in(key), 1000 * expiry, amount)

    def get(self, key: str) -> int:
        return self._current().fixed(key)[0]

    def get_expiry(self, key: str) -> float:
        return time.time() + self._current().fixed(key)[1] / 1000

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self._current().take_moving(key, limit, 1000 * expiry, amount)

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        used, frees_ms = self._current().moving(key, limit)
        return time.time() + (frees_ms / 1000 - expiry if used else 0), used

    def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        return self._current().take_weighted(key, limit, 1000 * expiry, amount)

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        previous, current, left_ms = self._current().weighted(key, 1000 * expiry)
        return previous, left_ms / 1000 if previous else 0.0, current, left_ms / 1000 + expiry

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        self.clear(key)

    def clear(self, key: str) -> None:
        self._current().forget(key)

    def reset(self) -> int | None:
        self._current().forget_all()
        return None

    def check(self) -> bool:
        return not self._current().region.segment.unlinked


def _engine_for(name: str) -> Engine:
    """Share the application's engine when it is for this name, so that its rules stay."""
    engine = DEFAULT.engine
    configured = engine.source is not None or config.find().exists()
    if configured and name in ("", engine.current().book.settings.name):
        return engine
    settings = decoding.convert({"name": name}, Settings, f"shm://{name}")
    return Engine(config.Config(settings=settings))


def _limit_in(key: str) -> int:
    """The library tells `incr` no limit, but its keys end in "/amount/multiple/unit"."""
    parts = key.rsplit("/", 3)
    return int(parts[1]) if len(parts) == 4 and parts[1].isdecimal() else 1
