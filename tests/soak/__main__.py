"""`python -m tests.soak --seconds N --seed S`. It exits with 1 if a promise was broken."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter

from tests.servers import Site
from tests.soak import checker, sabotage
from tests.soak.campaign import WEIGHTS, Campaign
from tests.soak.rig import Rig
from tests.soak.terms import ADMITTED, MS

WORKER_CLASSES = ("sync", "gthread", "gevent")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="also chooses the worker class")
    parser.add_argument("--faults", nargs="+", choices=WEIGHTS, default=[*WEIGHTS])
    parser.add_argument("--sabotage", choices=sabotage.KINDS, help="break the server on purpose")
    options = parser.parse_args()
    worker_class = WORKER_CLASSES[options.seed % len(WORKER_CLASSES)]

    with Site(tempfile.mkdtemp(prefix="shmsentinel-soak-")) as site:
        print(f"seed {options.seed}, {worker_class} workers, files in {site.folder}", flush=True)
        rig = Rig(site, worker_class, options.sabotage)
        campaign = Campaign(rig, options.seed, options.faults)
        with rig.loaded():
            campaign.run(options.seconds)
        evidence = rig.finish(wait_for_clean_up=not options.sabotage)
    broken = checker.check(evidence)
    summarize(campaign.struck, evidence, broken)
    if options.sabotage or not broken:
        shutil.rmtree(site.folder)
    sys.exit(bool(broken))


def summarize(struck, evidence, broken):
    calls = evidence.calls
    private = [each[0] / 1e6 for each in evidence.witness]
    print(f"{struck.total():,} faults:", ", ".join(f"{n} {kind}" for kind, n in struck.items()))
    print(
        f"{len(calls):,} calls by {len(evidence.deaths):,} workers in {len(evidence.faults)} "
        f"segments, {(calls['outcome'] == ADMITTED).sum():,} admitted"
    )
    print(
        f"witness: {private[len(private) // 4]:.1f} MB private after a quarter of the run and "
        f"{private[-1]:.1f} MB at its end; longest sleep {calls['slept'].max() / MS:.1f} ms"
    )
    print(f"largest master: {evidence.master_bytes / 1e6:.0f} MB")
    shown = Counter()
    for promise, text in broken:
        shown[promise, text.split(":")[0]] += 1
        if shown[promise, text.split(":")[0]] <= 3:
            print(f"BROKEN {promise}: {text}")
    print(f"{len(broken):,} violations")


main()
