"""Where the server will not send. A cloud's metadata service hands the machine's credentials to whoever asks."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_METADATA_NAMES = ("metadata.google.internal", "metadata.goog")
# Most clouds use a link-local address. These are of AWS and Google over IPv6, Alibaba, Azure and Oracle.
_METADATA_NETWORKS = [
    ip_network(network)
    for network in ("fd00:ec2::/32", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192")
]
_NAT64 = ip_network("64:ff9b::/96")


class ForbiddenAddress(ValueError):
    def __init__(self) -> None:
        super().__init__("Nothing is sent to a link-local or cloud metadata address.")


def resolve(host: str) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


def require_allowed(host: str) -> None:
    """`host` is an address or a name. What a name resolves to has to be checked as well."""
    if host.rstrip(".") in _METADATA_NAMES:
        raise ForbiddenAddress
    if (address := _address_in(host)) and (
        address.is_link_local or any(address in network for network in _METADATA_NETWORKS)
    ):
        raise ForbiddenAddress


def _address_in(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
            return IPv4Address(address.packed[-4:])
        return address
    return None
