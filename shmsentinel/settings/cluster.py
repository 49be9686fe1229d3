"""The [cluster] table."""

from shmsentinel.settings.section import Section


class Cluster(Section, frozen=True, kw_only=True):
    server: str | None = None
    listen: str | None = None
