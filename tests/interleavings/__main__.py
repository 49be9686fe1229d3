"""`python -m tests.interleavings [NAME ...]` explores scenarios, and prints their sizes.

`stops` and `addresses` name the checks in the modules of those names.
"""

import argparse
import logging
import sys
from importlib import machinery


def prefer_sources():
    # atomics.py stays compiled: interpreted, it has no instructions to call.
    class Finder(machinery.PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            if not name.startswith("shmsentinel.") or name == "shmsentinel.shm.atomics":
                return None
            sources = (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES)
            return machinery.FileFinder(next(iter(path)), sources).find_spec(name)

    sys.meta_path.insert(0, Finder)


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
