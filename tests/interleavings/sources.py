"""Runs shmsentinel interpreted, so that its functions can be replaced. Call before importing it."""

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
