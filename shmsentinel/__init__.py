"""Rate limits, circuit breakers and load shedding, shared by all workers of a server."""

import sys

if sys.platform != "linux":
    raise ImportError("shmsentinel runs on Linux only. Elsewhere, run it in a Linux container.")

from shmsentinel import limits_hook as _limits_hook  # noqa: F401
from shmsentinel.api import DEFAULT as _DEFAULT
from shmsentinel.blocked import BlockedError
from shmsentinel.contexts import context
from shmsentinel.decorator import guard
from shmsentinel.entries import Entry
from shmsentinel.errors import ConfigError, SegmentError
from shmsentinel.rules.model import AuthorityRule, DegradeRule, FlowRule, ParamFlowRule, SystemRule
from shmsentinel.rules.plain import Authority, Breaker, Limit, System
from shmsentinel.slots.check import Call
from shmsentinel.slots.custom import Slot
from shmsentinel.slots.degrade import BreakerChange

entry = _DEFAULT.entry
allow = _DEFAULT.allow
configure = _DEFAULT.configure
load_rules = _DEFAULT.load_rules
add_slot = _DEFAULT.add_slot
on_breaker_change = _DEFAULT.on_breaker_change

compiled = not str(sys.modules["shmsentinel.api"].__file__).endswith(".py")

__all__ = [
    "Authority",
    "AuthorityRule",
    "BlockedError",
    "Breaker",
    "BreakerChange",
    "Call",
    "ConfigError",
    "DegradeRule",
    "Entry",
    "FlowRule",
    "Limit",
    "ParamFlowRule",
    "SegmentError",
    "Slot",
    "System",
    "SystemRule",
    "add_slot",
    "allow",
    "compiled",
    "configure",
    "context",
    "entry",
    "guard",
    "load_rules",
    "on_breaker_change",
]
