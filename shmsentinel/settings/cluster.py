"""The [cluster] table."""

import importlib.util
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from shmsentinel.errors import ConfigError
from shmsentinel.rules.addresses import Networks
from shmsentinel.rules.units import parse_duration
from shmsentinel.settings.section import Section

DEFAULT_PORT = 18730
MAX_NAMESPACE = 256
MAX_TIMEOUT_MS = 10_000
REDIS_SCHEMES = [
    scheme + kind for kind in ("", "+sentinel", "+cluster") for scheme in ("redis", "rediss")
]

_IPV6 = r"[0-9A-Fa-f:]{2,39}(?:\.\d{1,3}){0,3}"
_NAME = r"(?:[\w-]{1,63}\.){0,20}[\w-]{1,63}\.?"
_ENDPOINT = re.compile(rf"(?:\[({_IPV6})\]|({_NAME}))(?::(\d{{1,5}}))?", re.ASCII)


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def endpoint(field: str, text: str, default_port: int = DEFAULT_PORT) -> Endpoint:
    match = _ENDPOINT.fullmatch(text)
    port = int(match[3] or default_port) if match else 0
    if not match or not 0 < port < 65536:
        # The text is not quoted, since a mistyped URL may hold a password.
        raise ConfigError(f'`{field}` needs a host and a port, like "10.0.0.5:{default_port}"')
    return Endpoint(match[1] or match[2], port)


def redis_nodes(url: str) -> list[Endpoint]:
    scheme, _, rest = url.partition("://")
    hosts = re.split("[/?#]", rest)[0].rpartition("@")[2]
    port = 26379 if scheme.endswith("+sentinel") else 6379
    return [endpoint("server", each, port) for each in hosts.split(",")]


class Cluster(Section, frozen=True, kw_only=True):
    server: str | None = None  # whom to ask; by default, the token server of `listen`
    listen: str | None = None
    allow: tuple[str, ...] | None = None  # None: as [command_center] says
    namespace: str | None = None
    timeout: str | float = "30ms"
    password_env: str | None = None
    max_requests_per_second: int = 200_000

    def __post_init__(self) -> None:
        if self.server is not None and "://" in self.server:
            self._check_redis(self.server)
        elif self.server is not None:
            endpoint("server", self.server)
        if self.listen is not None:
            endpoint("listen", self.listen)
        if self.password_env and not self.uses_redis:
            raise ConfigError("`password_env` needs a Redis `server`: the token protocol has none")
        Networks("allow", self.allow or ())
        name = self.namespace
        if name is not None and not (name.strip() and len(name.encode()) <= MAX_NAMESPACE):
            raise ConfigError(f"`namespace` must be 1 to {MAX_NAMESPACE} bytes, and not blank")
        if not 1 <= self.timeout_ms <= MAX_TIMEOUT_MS:
            raise ConfigError('`timeout` must be between "1ms" and "10s"')
        if not 1 <= self.max_requests_per_second <= 10**9:
            raise ConfigError("`max_requests_per_second` must be between 1 and 1,000,000,000")

    def _check_redis(self, url: str) -> None:
        scheme = url.partition("://")[0]
        if scheme not in REDIS_SCHEMES:
            schemes = ", ".join(f"{each}://" for each in REDIS_SCHEMES)
            raise ConfigError(f'`server` is "host:port", or a URL that starts with {schemes}')
        if len(redis_nodes(url)) > 1 and "+" not in scheme:
            raise ConfigError("`server`: several hosts need redis+sentinel:// or redis+cluster://")
        path, example = r"(/[0-9]{0,5})?", "redis://10.0.0.5:6379/0"
        if scheme.endswith("+sentinel"):
            path, example = rf"/[^/]+{path}", "redis+sentinel://10.0.0.5,10.0.0.6/mymaster/0"
        elif scheme.endswith("+cluster"):
            path, example = "(/0?)?", "redis+cluster://10.0.0.5,10.0.0.6"
        if not re.fullmatch(path, urlsplit(re.sub(r"//[^/?#]*", "//host", url, count=1)).path):
            raise ConfigError(f'`server`: the path is wrong. Write it like "{example}"')
        if importlib.util.find_spec("redis") is None:
            raise ConfigError("a Redis `server` needs `pip install 'shmsentinel[redis]'`")

    @property
    def uses_redis(self) -> bool:
        return "://" in (self.server or "")

    @property
    def timeout_ms(self) -> int:
        return parse_duration("timeout", self.timeout)
