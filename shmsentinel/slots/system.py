"""SystemSlot: caps on all inbound calls together. Its place is the inbound node."""

from collections.abc import Iterator

from shmsentinel.rules.model import SystemRule
from shmsentinel.slots import flow, states
from shmsentinel.slots.check import Check
from shmsentinel.slots.flow_checks import QpsCheck
from shmsentinel.slots.place import Place
from shmsentinel.slots.system_checks import HostCheck, QueueCheck, ResponseTimeCheck

QUEUE_WORDS = 16  # the first pair of the rule's cell is its QPS window


def checks(place: Place, resources: tuple[str, ...]) -> Iterator[Check]:
    region, index = place.region, place.cluster_node
    inbound, word = region.node(index), region.segment.word
    rules = [
        each for each in place.rules_of(SystemRule) if not set(each[0].excluded) & {*resources}
    ]
    for rule, listed in rules:
        if rule.max_queue_wait_ms >= 0:
            at = states.cell_at(region, listed) + QUEUE_WORDS
            yield place.bind(QueueCheck(at, rule.max_queue_wait_ms), listed, "queue")
    for rule, listed in rules:
        if rule.qps >= 0:
            window = flow.second_window(place, listed, (), None if rule.excluded else index)
            yield place.bind(QpsCheck(window, int(rule.qps), None, False), listed, "qps")
    for rule, listed in sorted(rules, key=lambda each: each[0].max_thread):
        if rule.max_thread >= 0:
            node = None if states.needs_shadow(rule) else index
            for check in flow.concurrency(place, listed, (), node, rule.max_thread, batched=False):
                yield place.bind(check, listed, "thread")
    for rule, listed in rules:
        if rule.avg_rt >= 0:
            yield place.bind(ResponseTimeCheck(inbound, rule.avg_rt), listed, "rt")
    for rule, listed in rules:
        if rule.highest_system_load >= 0:
            load = HostCheck(word("load_ppm"), rule.highest_system_load, inbound)
            yield place.bind(load, listed, "load")
    for rule, listed in rules:
        if rule.highest_cpu_usage >= 0:
            yield place.bind(
                HostCheck(word("cpu_ppm"), rule.highest_cpu_usage, None), listed, "cpu"
            )
