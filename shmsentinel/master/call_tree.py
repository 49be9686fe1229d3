"""The call tree: the root, then contexts, then resources as they were first seen to nest."""

from collections import defaultdict

import msgspec
import numpy as np
from numpy.typing import NDArray

from shmsentinel.report import Counts, NodeReport, Reader
from shmsentinel.shm.layout import COUNTERS, NodeKind
from shmsentinel.slots.place import DEFAULT_CONTEXT

ROOT = "machine-root"
WINDOWS = 3  # the second, the minute and the totals


class Branch(msgspec.Struct):
    """Branches are listed depth first. The root and the contexts sum their children."""

    depth: int
    parent: int | None  # a place in the list
    node: NodeReport


def read(reader: Reader) -> list[Branch]:
    figures = np.hstack([reader.second, reader.minute, reader.totals, reader.in_flight[:, None]])
    owners, parents = reader.labels["owner"].tolist(), (reader.labels["parent"] - 2).tolist()
    parts = reader.indexes(NodeKind.DEFAULT)
    # A cluster node stands for the default context, whose share is what the others leave.
    np.subtract.at(figures, [owners[part] for part in parts], figures[parts])
    np.maximum(figures, 0, out=figures)
    calls = figures[:, 2 * len(COUNTERS) : 2 * len(COUNTERS) + 2].sum(axis=1).tolist()
    contexts = {each: DEFAULT_CONTEXT for each in reader.indexes(NodeKind.CLUSTER) if calls[each]}
    contexts |= {part: reader.names[part] for part in parts}

    children: defaultdict[int | str, list[int]] = defaultdict(list)
    hung: dict[int, int] = {}
    for index, context in contexts.items():
        ancestor = parents[index]
        while ancestor in hung:
            ancestor = hung[ancestor]
        # Two resources may each have been seen inside the other.
        if contexts.get(parents[index]) == context and ancestor != index:
            hung[index] = parents[index]
        children[hung.get(index, context)].append(index)

    tops = [index for key, indexes in children.items() if isinstance(key, str) for index in indexes]
    branches = [Branch(0, None, _report(ROOT, figures[tops].sum(axis=0)))]
    for context in dict.fromkeys([DEFAULT_CONTEXT, *contexts.values()]):
        pending = [(index, len(branches)) for index in reversed(children[context])]
        branches.append(Branch(1, 0, _report(context, figures[children[context]].sum(axis=0))))
        while pending:
            index, parent = pending.pop()
            pending += [(child, len(branches)) for child in reversed(children[index])]
            name = reader.names[index if owners[index] < 0 else owners[index]]
            depth = branches[parent].depth + 1
            branches.append(Branch(depth, parent, _report(name, figures[index])))
    return branches


def _report(name: str, row: NDArray[np.int64]) -> NodeReport:
    values, size = row.tolist(), len(COUNTERS)
    windows = (Counts(*values[size * n : size * (n + 1)]) for n in range(WINDOWS))
    return NodeReport(name, values[-1], *windows)
