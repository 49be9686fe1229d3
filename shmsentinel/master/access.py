"""Who may use the command center, and for what."""

import hmac
import socket
from collections.abc import Mapping

from shmsentinel.master.commands.registry import Command, Refusal
from shmsentinel.rules.addresses import Address, Networks, parse_address
from shmsentinel.settings.command_center import CommandCenter


class Access:
    def __init__(self, settings: CommandCenter) -> None:
        self._settings = settings
        self._networks = Networks("allow", settings.allow)
        own = ("localhost", socket.gethostname(), settings.address()[0])
        self._hosts = {each.lower().rstrip(".") for each in (*own, *settings.hosts)}
        # The addresses of each dashboard's host. The heartbeat looks names up.
        self.dashboards: dict[str, set[Address | None]] = {
            url.hostname: {parse_address(url.hostname)}
            for url in settings.dashboard_urls()
            if url.hostname
        }

    def admits(self, peer: Address | None) -> bool:
        return peer is not None and (
            peer.is_loopback or peer in self._networks or self._is_dashboard(peer)
        )

    def _is_dashboard(self, peer: Address | None) -> bool:
        return peer is not None and any(peer in each for each in self.dashboards.values())

    def check_caller(self, peer: Address | None, headers: Mapping[str, str]) -> None:
        from_page = "Origin" in headers or "Referer" in headers
        if from_page or headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal("requests from a browser page are refused", 403)
        # A page can point its own name at us, but never an address.
        host = headers.get("Host", "localhost")
        name = host.partition(":")[0].lower().rstrip(".")
        if name not in self._hosts and parse_address(host) is None:
            raise Refusal("unknown Host. List the name in `hosts` under [command_center]", 403)
        token = self._settings.token
        if token and not self._is_dashboard(peer):
            scheme, _, given = headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
            if scheme.lower() != "bearer" or not matches:
                raise Refusal("send the token as `Authorization: Bearer TOKEN`", 401)

    def check_command(self, command: Command, method: str, headers: Mapping[str, str]) -> None:
        if method not in ("GET", "POST"):
            raise Refusal("use GET or POST", 405)
        if not command.writes:
            return
        if self._settings.read_only:
            raise Refusal("the command center is read-only", 403)
        if method == "GET" and not command.by_get:
            raise Refusal("this command changes something, so it needs POST", 405)
        # Over plain HTTP, a page can make a GET that has none of the headers above.
        if method == "GET" and headers.get("User-Agent", "").startswith("Mozilla/"):
            raise Refusal("a browser may not change anything", 403)
