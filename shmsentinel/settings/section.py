"""The base of every table of settings."""

import msgspec


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the configuration file. It validates itself in `__post_init__`."""
