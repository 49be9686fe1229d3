"""What the application, the campaign and the checker agree on. It imports no shmsentinel."""

import struct

import numpy as np

MS = 1_000_000
SECOND = 1000 * MS

RESOURCES = ("rate", "qps", "edited", "keyed", "both", "lifetime", "capped", "seated", "broken")
RATE, RATE_PERIOD_MS = 10, 200
QPS = 40
EDITED = (20, 30)  # a second; the limit alternates between them
KEY_QUOTA = 5
ROUND_QUOTA, CLIENT_QUOTA, CLIENTS = 6, 2, 3  # "both" has a quota for a round and for each client
LIFETIME = 100
CAP, SEATS = 2, 1
ROUND_NS = 2 * SECOND  # keys change this often
KEY_PREFIX = "sk-confidential-"

UNKNOWN, ADMITTED, REFUSED = range(3)

# A call is logged when it begins, when it is decided and, if it holds a place, when it has left.
FIELDS = {
    "worker": "q",
    "serial": "I",
    "resource": "B",
    "outcome": "B",
    "client": "H",
    "key": "I",
    "segment": "I",  # its inode, or 0 if the worker changed segments during the call
    "began": "q",  # times are monotonic nanoseconds
    "decided": "q",
    "leaving": "q",
    "left": "q",
    "slept": "q",  # of the decision: time neither running nor waiting for a core
}
RECORD = struct.Struct("=" + "".join(FIELDS.values()))
DTYPE = np.dtype(list(FIELDS.items()))


def configuration(name, edit):
    """Return the file's text. Each `edit` changes one limit and the number of rules."""
    limits = [
        f'"rate"\nrate = "{RATE}/{RATE_PERIOD_MS}ms"',
        f'"edited"\nrate = "{EDITED[edit % 2]}/second"',
        f'"keyed"\nrate = "{KEY_QUOTA}/minute"\nper = "key"',
        f'"lifetime"\nrate = "{LIFETIME}/day"',
        f'"capped"\nconcurrency = {CAP}',
        f'"seated"\nconcurrency = {SEATS}\nper = "key"',
        *(f'"idle{number}"\nrate = "{edit + 1}/hour"' for number in range(edit % 3)),
    ]
    return "\n".join(
        [
            f'name = "{name}"',
            "[capacity]\nresources = 64\nkeys = 5000\nprocesses = 64",
            '[rule_files]\nflow = "flow.json"\nparam_flow = "param.json"',
            '[[breaker]]\nresource = "broken"\nerror_count = 1\nopen_for = "1 day"',
            *(f"[[limit]]\nresource = {limit}" for limit in limits),
        ]
    )


RULE_FILES = {
    "flow.json": [{"resource": "qps", "count": QPS}],
    "param.json": [
        {"resource": "both", "paramIdx": index, "count": count, "durationInSec": 60}
        for index, count in enumerate((ROUND_QUOTA, CLIENT_QUOTA))
    ],
}
