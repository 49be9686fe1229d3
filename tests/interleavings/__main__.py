"""`python -m tests.interleavings [NAME ...]` explores scenarios, and prints their sizes.

`stops` and `addresses` name the checks in the modules of those names.
"""

import argparse
import logging

from tests.interleavings.sources import prefer_sources


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--split-swaps", action="store_true", help="break compare-and-swap")
    options = parser.parse_args()
    logging.disable()
    prefer_sources()

    import shmsentinel
    from tests.interleavings import addresses, scenarios, stops

    assert not shmsentinel.compiled
    others = {"stops": stops.run, "addresses": addresses.run}
    for name in options.names or scenarios.ALL:
        result = others[name]() if name in others else scenarios.run(name, options.split_swaps)
        print(f"{name}: {result}", flush=True)


main()
