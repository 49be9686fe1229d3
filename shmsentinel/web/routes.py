"""What the middleware derives from one generation of rules."""

from shmsentinel.contexts import Context
from shmsentinel.engine import Generation
from shmsentinel.rules import patterns
from shmsentinel.slots import cluster_builder
from shmsentinel.slots.place import DEFAULT_CONTEXT
from shmsentinel.slots.statistic import Tally
from shmsentinel.web import templates
from shmsentinel.web.callers import HttpCaller
from shmsentinel.web.clients import Clients
from shmsentinel.web.matcher import Matcher
from shmsentinel.web.policies import policies_of

MAX_KNOWN = 10_000
MAX_RECENT = 2000
MAX_PATH = 200
MAX_ORIGIN = 128


class Route:
    """All that requests with the same resources and origin have in common."""

    def __init__(self, generation: Generation, resources: tuple[str, ...], origin: str) -> None:
        self.context = Context(DEFAULT_CONTEXT, origin, resources)
        self.has_context = bool(resources or origin)
        self.chain = generation.builder.build(resources, DEFAULT_CONTEXT, origin, True)
        checks = self.chain.checks
        self.policies = policies_of(checks) if generation.book.settings.rate_limit_headers else []
        self.refundable = [each for each in checks if getattr(each.rule, "count_statuses", ())]
        # A subtree says little about which route is busy, so the route is counted as well.
        parsed = [patterns.parse(resource) for resource in resources]
        self.is_unnamed = all(pattern and pattern.subtree for pattern in parsed)


class Routes:
    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        settings, index = generation.book.settings, generation.builder.index
        exempt = [
            resource for each in index.system for resource in getattr(each.rule, "excluded", ())
        ]
        self.matcher = Matcher([*index.exact, *exempt], [regex for regex, _ in index.regexes])
        self.clients = Clients(settings.trusted_proxies)
        self.origin_header = (settings.origin_header or "").lower()
        self.known: dict[object, Route] = {}
        self.recent: dict[str, tuple[str, str, str, Route]] = {}  # by path
        self.tallies: dict[tuple[str, str], Tally | None] = {}

    def route(self, caller: HttpCaller) -> Route:
        caller.clients = self.clients
        method, prefix, path = caller.method(), caller.prefix(), caller.path()
        origin = ""
        if self.origin_header:
            origin = caller.header(self.origin_header, "").strip()[:MAX_ORIGIN]
        seen = self.recent.get(path)
        if seen is not None and seen[0] == method and seen[1] == prefix and seen[2] == origin:
            return seen[3]
        route = self._route_of(self.matcher.match(method.upper(), prefix, path), origin)
        if len(path) <= MAX_PATH:
            if len(self.recent) >= MAX_RECENT:
                self.recent.clear()
            self.recent[path] = (method, prefix, origin, route)
        return route

    def _route_of(self, resources: tuple[str, ...], origin: str) -> Route:
        key = (resources, origin) if origin else resources
        route = self.known.get(key)
        if route is None:
            if len(self.known) >= MAX_KNOWN:
                self.known.clear()
            route = self.known[key] = Route(self.generation, resources, origin)
        return route

    def tally(self, caller: HttpCaller, status: int) -> Tally | None:
        """Return the statistics of the route that answered, if there was one."""
        template = templates.find(caller.subject, caller.path(), status)
        if template is None or status == 405:
            return None
        key = (caller.method(), template)
        if key not in self.tallies:
            if len(self.tallies) >= MAX_KNOWN:
                self.tallies.clear()
            self.tallies[key] = self._new_tally(caller.method().upper(), template)
        return self.tallies.get(key)

    def _new_tally(self, method: str, template: str) -> Tally | None:
        name = templates.resource_name("GET" if method == "HEAD" else method, template)
        region = self.generation.builder.region
        # A method may be anything a client types, and a name with a rule is counted already.
        if patterns.parse(name) is None or name in self.generation.builder.index.exact:
            return None
        return Tally(region.node(cluster_builder.cluster_node(region, name, [])), False, None)
