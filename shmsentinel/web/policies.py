"""The RateLimit and RateLimit-Policy headers of the IETF draft."""

from shmsentinel.slots.check import Call, Check

SECOND_NS = 1_000_000_000


class Policy:
    """One rule with a period, as the headers name it."""

    def __init__(self, check: Check, name: str) -> None:
        self.check = check
        self.name = name
        self.window_s = -(-check.rule.period_ms // 1000)
        self.descriptions: dict[int, str] = {}  # by limit, since a key may have its own

    def describe(self, limit: int) -> str:
        text = self.descriptions.get(limit)
        if text is None:
            text = self.descriptions[limit] = f'"{self.name}";q={limit};w={self.window_s}'
        return text


def policies_of(checks: list[Check]) -> list[Policy]:
    named: dict[str, Policy] = {}
    for check in checks:
        if getattr(check.rule, "period_ms", None):
            name = check.rule.name or "default"
            unique = f"{name}-{len(named) + 1}" if name in named else name
            named[unique] = Policy(check, unique)
    return list(named.values())


def quota_headers(policies: list[Policy], call: Call, retry_s: int) -> list[tuple[str, str]]:
    """List every policy, and the state of the one that is nearest its end.

    `retry_s` is a refusal's Retry-After, which must not be earlier than `t`, or else 0.
    """
    described = ""
    nearest = None
    least = latest_ns = 0
    for policy in policies:
        quota = policy.check.quota(call)
        if quota is None:
            continue
        limit, left, reset_ns = quota
        description = policy.describe(limit)
        described = f"{described},{description}" if described else description
        if nearest is None or left < least or (left == least and reset_ns > latest_ns):
            nearest, least, latest_ns = policy, left, reset_ns
    if nearest is None:
        return []
    reset_s = (latest_ns + SECOND_NS - 1) // SECOND_NS
    if retry_s:
        reset_s = min(reset_s, retry_s)
    state = f'"{nearest.name}";r={least};t={reset_s}'
    return [("RateLimit-Policy", described), ("RateLimit", state)]
