"""The exception for a refused call."""

from shmsentinel.rules.describe import describe
from shmsentinel.rules.model import AnyRule


class BlockedError(Exception):
    """A rule refused the call.

    `retry_after` is the seconds until every rule would admit it, or None if no rule can say, as
    with a concurrency limit. `rule` is None when a custom slot refused. `reason` is the rule's
    kind, a system rule's measure (queue, qps, thread, rt, load, cpu), or the slot's class name.
    """

    def __init__(
        self, resource: str, rule: AnyRule | None, reason: str, retry_after: float | None
    ) -> None:
        super().__init__(resource, rule, reason, retry_after)
        self.resource = resource
        self.rule = rule
        self.reason = reason
        self.retry_after = retry_after

    def __str__(self) -> str:
        cause = describe(self.rule) if self.rule else f"refused by {self.reason}"
        retry = "" if self.retry_after is None else f"; retry in {self.retry_after:.3f} s"
        return f"{self.resource!r} is blocked: {cause}{retry}"
