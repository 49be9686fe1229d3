"""Client addresses and lists of networks."""

import ipaddress
import re
from collections.abc import Iterable

from shmsentinel.errors import ConfigError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_WITH_PORT = re.compile(r"\[([^\]]*)\](?::[0-9]+)?|([0-9.]+):[0-9]+")


def parse_address(text: str) -> Address | None:
    """Read an address as sockets and proxies write it, with or without a port."""
    text = text.strip()
    if match := _WITH_PORT.fullmatch(text):
        text = match[1] or match[2] or ""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return (address.version == 6 and address.ipv4_mapped) or address


def client_key(address: Address) -> str:
    """An IPv6 client owns a whole /64, so that is its key."""
    return str(address if address.version == 4 else ipaddress.IPv6Address(int(address) >> 64 << 64))


class Networks:
    def __init__(self, field: str, networks: Iterable[str]) -> None:
        try:
            self._networks = [ipaddress.ip_network(each.strip(), strict=False) for each in networks]
        except ValueError as error:
            raise ConfigError(f'`{field}`: {error}. Write it like "10.0.0.0/8"') from None

    def __contains__(self, address: Address | None) -> bool:
        return address is not None and any(address in network for network in self._networks)
