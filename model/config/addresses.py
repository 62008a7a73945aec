"""Readers for addresses, ranges and URLs."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface
from typing import Annotated, Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from kubewright.model.config.values import Kind, PrivateError, matching, text, whole

AnyAddress = IPv4Address | IPv6Address
AnyNetwork = IPv4Network | IPv6Network
_EXAMPLE = {None: "192.0.2.11", 4: "192.0.2.11", 6: "2001:db8::11"}
_EXAMPLE_RANGE = {None: "10.244.0.0/16", 4: "192.0.2.0/24", 6: "2001:db8::/64"}
_HOST = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?(?:\.[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*"


class Span(NamedTuple):
    """Consecutive addresses, and how the Plan spells them."""

    first: AnyAddress
    last: AnyAddress
    text: str

    @classmethod
    def of(cls, network: AnyNetwork) -> "Span":
        return cls(network.network_address, network.broadcast_address, str(network))

    def overlaps(self, other: "Span") -> bool:
        same_family = self.first.version == other.first.version
        return same_family and int(self.first) <= int(other.last) and int(other.first) <= int(self.last)


def _static(value: Any) -> None:
    if isinstance(value, str) and value.lower() in ("dhcp", "dhcp4", "dhcp6", "auto", "slaac"):
        raise ValueError(
            "is not possible, as etcd and the certificates need static addresses; give one outside the DHCP range "
            "(list that under network.reserved), or one that has a reservation on the DHCP server for the node's `mac`"
        )


def _address(value: Any, family: int | None = None) -> AnyAddress:
    _static(value)
    what = f"an IPv{family} address" if family else "an IP address"
    if isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F.:]+/[0-9]+", value):
        raise ValueError(f"has a prefix length; write just {value.partition('/')[0]}")
    try:
        address = ip_address(value if isinstance(value, str) and "%" not in value else "")
    except ValueError:
        address = None
    if address is None or family not in (None, address.version):
        raise ValueError(f"is not {what}; write it like {_EXAMPLE[family]}")
    return address


def _network(value: Any, family: int | None = None) -> AnyNetwork:
    try:
        card = ip_interface(value if isinstance(value, str) and "/" in value and "%" not in value else "")
    except ValueError:
        card = None
    if card is None or family not in (None, card.version):
        what = f"an IPv{family} range" if family else "a range"
        raise ValueError(f"is not {what} in CIDR form; write it like {_EXAMPLE_RANGE[family]}")
    if card.ip != card.network.network_address:
        raise ValueError(f"is not the start of its range; write {card.network}")
    if card.network.prefixlen < 8 or card.ip.is_multicast or card.ip.is_loopback or card.ip.is_unspecified:
        raise ValueError(f"is not a range that machines can use; pick one like {_EXAMPLE_RANGE[card.version]}")
    return card.network


def _span(value: Any) -> Span:
    if isinstance(value, str) and "/" in value:
        return Span.of(_network(value))
    try:
        ends = [_address(end.strip()) for end in value.split("-")] if isinstance(value, str) else []
    except ValueError:
        ends = []
    if not 1 <= len(ends) <= 2 or ends[0].version != ends[-1].version:
        raise ValueError("is not a range; write it like 192.0.2.200-192.0.2.220 or 192.0.2.192/27")
    if int(ends[0]) > int(ends[-1]):
        raise ValueError(f"ends before it starts; write {ends[-1]}-{ends[0]}")
    return Span(ends[0], ends[-1], f"{ends[0]}-{ends[-1]}")


def _card_address(value: Any) -> IPv4Interface:
    _static(value)
    try:
        return IPv4Interface(value if isinstance(value, str) and "/" in value else "")
    except ValueError:
        raise ValueError("is not an IPv4 address with a prefix length; write it like 198.51.100.11/24") from None


def _name_or_address(value: Any) -> str:
    name = text(value).lower().removesuffix(".")
    if ":" in name or not re.search(r"[a-z]", name):
        with suppress(ValueError):
            return str(ip_address(name))
    elif len(name) <= 253 and re.fullmatch(rf"(\*\.)?{_HOST}", name):
        return name
    raise ValueError("is not a host name or an address; write it like k8s.example.org, with no scheme or port")


def _mac(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}", value):
        raise ValueError('is not a MAC address; write it like "02:00:5E:00:53:01"')
    if int(value[:2], 16) & 1 or not value.strip("0:-"):
        raise ValueError("is a multicast or empty address; pick one that starts with 02")
    return value.upper().replace("-", ":")


def _split(url: str, schemes: tuple[str, ...], example: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        usable = parts.port != 0 and (re.fullmatch(_HOST, host) or ip_address(host))
    except ValueError:
        usable = False
    if not usable or re.search(r"[\x00-\x20\x7f]", url):
        raise ValueError(f"is not a URL; write it like {example}")
    if parts.scheme not in schemes:
        raise ValueError(
            f"does not start with {' or '.join(f'{each}://' for each in schemes)}; write it like {example}"
        )
    return parts


def url(*schemes: str, example: str) -> Kind:
    def read(value: Any) -> str:
        _split(text(value), schemes, example)
        return str(value)

    return Kind("URL", read, may_be_sealed=True)


def server(port: int, example: str, paths: tuple[str, ...] = ()) -> Kind:
    """An API's `https://host:port`. A bare host gets the API's own port; a URL without one means 443."""

    def read(value: Any) -> str:
        bare = "://" not in text(value)
        parts = _split(f"https://{value}" if bare else value, ("https",), example)
        if "@" in parts.netloc:
            raise PrivateError(f"holds a user name or password; write it like {example}")
        if parts.path.rstrip("/") not in ("", *paths) or parts.query:
            raise ValueError(f"has a path; write just https://{parts.netloc}")
        host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
        return f"https://{host}:{parts.port or (port if bare else 443)}"

    return Kind("URL", read, may_be_sealed=True)


Address = Annotated[AnyAddress, Kind("address", _address)]
Address4 = Annotated[IPv4Address, Kind("IPv4 address", lambda value: _address(value, 4))]
Address6 = Annotated[IPv6Address, Kind("IPv6 address", lambda value: _address(value, 6))]
Cidr = Annotated[AnyNetwork, Kind("CIDR", _network)]
Cidr4 = Annotated[IPv4Network, Kind("IPv4 CIDR", lambda value: _network(value, 4))]
Cidr6 = Annotated[IPv6Network, Kind("IPv6 CIDR", lambda value: _network(value, 6))]
Range = Annotated[Span, Kind("range", _span)]
CardAddress = Annotated[IPv4Interface, Kind("address/prefix", _card_address)]
NameOrAddress = Annotated[str, Kind("name or address", _name_or_address)]
Mac = Annotated[str, Kind("MAC address", _mac)]
Domain = Annotated[
    str, matching("domain", _HOST, "is not a domain name; write it like example.org", may_be_sealed=True)
]
HostName = Annotated[str, matching("name", _HOST, "is not a host's name; use letters, digits and hyphens, like pve1")]
Bridge = Annotated[
    str,
    matching("name", r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", "is not a bridge's name; use up to 15 characters, like vmbr0"),
]
Vlan = Annotated[int, whole(1, 4094)]
Mtu = Annotated[int, whole(1280, 65520)]
