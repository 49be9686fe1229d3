"""Rules in force, indexed by the resource they apply to."""

import re
from collections import defaultdict

import msgspec

from shmsentinel.rules.model import AnyRule, DegradeRule, SystemRule


class Listed(msgspec.Struct, frozen=True, array_like=True):
    """A published rule. `state` names its shared state, and outlives edits that can keep it."""

    rule: AnyRule
    source: str
    state: int
    born: int  # the generation that added it


class RuleIndex:
    def __init__(self, rules: list[Listed]) -> None:
        self.exact: defaultdict[str, list[Listed]] = defaultdict(list)
        self.regexes: list[tuple[re.Pattern[str], Listed]] = []
        self.system: list[Listed] = []
        self.default_breakers: list[Listed] = []
        for listed in rules:
            rule = listed.rule
            if isinstance(rule, SystemRule):
                self.system.append(listed)
            elif isinstance(rule, DegradeRule) and rule.is_default:
                self.default_breakers.append(listed)
            elif rule.regex:
                self.regexes.append((re.compile(rule.resource), listed))
            else:
                self.exact[rule.resource].append(listed)

    def rules_for(self, resource: str) -> list[Listed]:
        """Return the exact rules, then those of each matching pattern, in the order listed."""
        matching = [listed for regex, listed in self.regexes if regex.fullmatch(resource)]
        return self.exact.get(resource, []) + matching
