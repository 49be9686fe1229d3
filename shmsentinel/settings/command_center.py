"""The [command_center] table."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from shmsentinel.errors import ConfigError
from shmsentinel.rules.addresses import Networks
from shmsentinel.rules.units import parse_duration
from shmsentinel.settings.section import Section


class CommandCenter(Section, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8719"
    dashboards: tuple[str, ...] = ()
    advertise: str | None = None
    heartbeat: str | float = "10s"
    ca_file: str | None = None
    allow: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    token: str | None = None
    read_only: bool = False
    switch: bool = False
    saved_rules: str | None = None
    commands: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.address()
        self.advertised()
        self.dashboard_urls()
        Networks("allow", self.allow)
        if not 100 <= self.heartbeat_ms() <= 3_600_000:
            raise ConfigError("`heartbeat` must be between 100 ms and 1 hour")
        if self.token is not None and not re.fullmatch(r"[!-~]{16,512}", self.token):
            raise ConfigError("`token` is 16 to 512 ASCII characters, without spaces")
        for module in self.commands:
            if not all(part.isidentifier() for part in module.split(".")):
                raise ConfigError(f'`commands`: {module!r} is not a module like "shop.commands"')
        for host in self.hosts:
            if not re.fullmatch(r"[\w.-]+", host):
                raise ConfigError(f"`hosts`: {host!r} is not a host name without a port")
        for field in ("saved_rules", "ca_file"):
            if (path := getattr(self, field)) is not None and (not path.strip() or "\0" in path):
                raise ConfigError(f"`{field}` must name a file")

    def address(self) -> tuple[str, int]:
        url = _split(f"//{self.listen}")
        if not (url and url.hostname and url.port) or url.path:
            raise ConfigError(f'`listen`: write {self.listen!r} like "127.0.0.1:8719"')
        return url.hostname, url.port

    def advertised(self) -> tuple[str | None, int]:
        """Return where dashboards are told to call. They accept only an IPv4 address."""
        if self.advertise is None:
            return None, self.address()[1]
        url = _split(f"//{self.advertise}")
        try:
            address = ipaddress.IPv4Address(url.hostname if url and not url.path else "")
        except ValueError:
            raise ConfigError('`advertise` is like "10.0.0.5" or "10.0.0.5:8719"') from None
        return str(address), (url and url.port) or self.address()[1]

    def dashboard_urls(self) -> list[SplitResult]:
        urls = []
        for number, each in enumerate(self.dashboards, 1):
            url = _split(each if "://" in each else f"http://{each}")
            if not (url and url.hostname) or url.scheme not in ("http", "https"):
                raise ConfigError(
                    f'`dashboards`: write item {number} like "10.0.0.9:8080" or '
                    '"https://ops.example.com/sentinel"'
                )
            urls.append(url)
        return urls

    def heartbeat_ms(self) -> int:
        return parse_duration("heartbeat", self.heartbeat)


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        return None if url.port == 0 or re.search(r"[\s@?#,]", text) else url
    except ValueError:
        return None
