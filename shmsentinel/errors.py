"""The errors that stop start-up or refuse a change."""


class ConfigError(ValueError):
    """A configuration or a rule is wrong. The message names the place and the fix."""


class SegmentError(RuntimeError):
    """The shared segment cannot be used. The message names the cause and the fix."""


class ForeignSegmentError(SegmentError):
    """The segment belongs to another user."""
