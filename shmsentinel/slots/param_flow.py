"""ParamFlowSlot: limits for each key."""

from collections.abc import Iterator

from shmsentinel.rules.model import Grade, ParamFlowRule
from shmsentinel.shm.hashing import mix
from shmsentinel.slots import cluster
from shmsentinel.slots.check import Check
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.param_checks import BucketCheck, KeyedCheck, KeyPaceCheck, SeatCheck
from shmsentinel.slots.place import Place


def checks(place: Place) -> Iterator[Check]:
    for rule, listed in place.rules_of(ParamFlowRule):
        local = keyed_check(place, rule, listed)
        shared = rule.cluster_mode and rule.grade == Grade.QPS
        if check := cluster.check(place, listed, local) if shared else local:
            yield place.bind(check, listed)


def keyed_check(place: Place, rule: ParamFlowRule, listed: Listed) -> KeyedCheck:
    hasher = place.region.hasher
    overrides = {
        item.value() if item.class_type == "digest" else hasher.digest(item.value()): item.count
        for item in rule.param_flow_item_list
    }
    # The key table has room for any number of resources, so each has its own salt.
    salt = mix(hasher.digest(place.resource), listed.state)
    kind: type[KeyedCheck] = KeyPaceCheck if rule.paces else BucketCheck
    if rule.grade == Grade.CONCURRENCY:
        kind = SeatCheck
    return kind(place.region.keys, hasher, rule, salt, overrides)
