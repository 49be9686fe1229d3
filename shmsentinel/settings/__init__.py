"""The part of the configuration that is not rules."""

import msgspec

from shmsentinel.errors import ConfigError
from shmsentinel.rules.addresses import Networks
from shmsentinel.settings.cluster import Cluster
from shmsentinel.settings.command_center import CommandCenter
from shmsentinel.settings.section import Section
from shmsentinel.shm.layout import Capacity
from shmsentinel.shm.objects import NAME


class Settings(Section, frozen=True, kw_only=True):
    name: str
    trusted_proxies: tuple[str, ...] = ()
    origin_header: str | None = None
    rate_limit_headers: bool = True
    capacity: Capacity = msgspec.field(default_factory=Capacity)
    cluster: Cluster | None = None
    command_center: CommandCenter | None = None

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ConfigError(
                "`name` is 1 to 100 ASCII letters, digits, dots, dashes and underscores"
            )
        Networks("trusted_proxies", self.trusted_proxies)
