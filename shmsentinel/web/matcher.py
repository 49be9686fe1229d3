"""Finds the resources that a request belongs to. See rules/patterns.py for what matches."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Iterable

from shmsentinel.rules import patterns
from shmsentinel.rules.model import MAX_NAME


class Branch:
    """A node of the tree of path segments. Its lists hold (method, resource) pairs."""

    def __init__(self) -> None:
        self.literals: dict[str, Branch] = {}
        self.parameter: Branch | None = None
        self.partials: dict[re.Pattern[str], Branch] = {}  # segments such as "{name}.csv"
        self.here: list[tuple[str, str]] = []
        self.below: list[tuple[str, str]] = []

    def child(self, segment: str) -> "Branch":
        if segment == "{}":
            self.parameter = self.parameter or Branch()
            return self.parameter
        if "{}" in segment:
            wildcards = glob.escape(segment).replace("{}", "*")
            return self.partials.setdefault(re.compile(fnmatch.translate(wildcards)), Branch())
        return self.literals.setdefault(segment, Branch())

    def collect(self, method: str, segments: list[str], depth: int, found: list[str]) -> None:
        if self.below:
            _add(self.below, method, found)
        while depth < len(segments) and not segments[depth]:
            depth += 1
        if depth == len(segments):
            _add(self.here, method, found)
            return
        branch = self.literals.get(segments[depth])
        if branch is not None:
            branch.collect(method, segments, depth + 1, found)
        if self.parameter is not None:
            self.parameter.collect(method, segments, depth + 1, found)
        if self.partials:
            for regex, branch in self.partials.items():
                if regex.match(segments[depth]):
                    branch.collect(method, segments, depth + 1, found)


class Matcher:
    def __init__(self, resources: Iterable[str], regexes: Iterable[re.Pattern[str]]) -> None:
        self.root = Branch()
        self.regexes = list(dict.fromkeys(regexes))
        for resource in dict.fromkeys(resources):
            if pattern := patterns.parse(resource):
                branch = self.root
                for segment in pattern.segments:
                    branch = branch.child(segment)
                ends = branch.below if pattern.subtree else branch.here
                ends.append((pattern.method, resource))

    def match(self, method: str, prefix: str, path: str) -> tuple[str, ...]:
        """`prefix` is where the app is mounted; a rule may be written with it or without."""
        found: list[str] = []
        self._collect(method, path, found)
        if prefix:
            self._collect(method, prefix + path, found)
        return tuple(found)

    def _collect(self, method: str, path: str, found: list[str]) -> None:
        if path.endswith("\n"):  # a router's `$` matches before it
            self._collect(method, path.rstrip("\n"), found)
        self.root.collect(method, patterns.fold(path).split("/"), 0, found)
        if "/." in path:  # some servers and apps resolve dot segments, and some do not
            resolved = patterns.fold(posixpath.normpath(path))
            self.root.collect(method, resolved.split("/"), 0, found)
        if self.regexes:
            self._collect_regexes(method, path, found)

    def _collect_regexes(self, method: str, path: str, found: list[str]) -> None:
        """As in Sentinel, each path that a regex matches is a resource of its own."""
        clean = posixpath.normpath("/" + path.lstrip("/"))[:MAX_NAME]
        verb = "GET" if method == "HEAD" else method
        names = [lead + clean + end for lead in ("", f"{verb} ", f"{verb}:") for end in ("", "/")]
        for regex in self.regexes:
            name = next(filter(regex.fullmatch, names), None)
            if name is not None and name not in found:
                found.append(name)


def _add(ends: list[tuple[str, str]], method: str, found: list[str]) -> None:
    for wanted, resource in ends:
        applies = not wanted or wanted == method or (method == "HEAD" and wanted == "GET")
        if applies and resource not in found:
            found.append(resource)
