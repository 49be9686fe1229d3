"""Works out a request's client address, through trusted proxies only."""

from shmsentinel.rules.addresses import Networks, client_key, parse_address

MAX_HOPS = 32
MAX_KNOWN = 50_000
MAX_ADDRESS = 100


class Hop:
    """An address on the way to us. A Unix socket's peer has none, and is a local proxy."""

    def __init__(self, text: str, proxies: Networks) -> None:
        self.address = parse_address(text)
        self.key = None if self.address is None else client_key(self.address)
        self.trusted = self.address is None or self.address in proxies


class Clients:
    def __init__(self, trusted_proxies: tuple[str, ...]) -> None:
        self.proxies = Networks("trusted_proxies", trusted_proxies)
        self.known: dict[str, Hop] = {}

    def hop(self, text: str) -> Hop:
        hop = self.known.get(text)
        if hop is None:
            if len(self.known) >= MAX_KNOWN:
                self.known.clear()
            text = text[:MAX_ADDRESS]
            hop = self.known[text] = Hop(text, self.proxies)
        return hop

    def behind(self, proxy: Hop, forwarded_for: str) -> Hop:
        """Read X-Forwarded-For from the right: only what trusted proxies appended is true."""
        for text in reversed(forwarded_for.rsplit(",", MAX_HOPS)[-MAX_HOPS:]):
            hop = self.hop(text)
            if hop.address is None:
                break
            if not hop.trusted:
                return hop
            proxy = hop
        return proxy
