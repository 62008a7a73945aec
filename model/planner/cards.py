"""A node's MAC addresses, and which of its extra cards is which after an edit: the file gives them no names."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import count

from kubewright.model.config.settings import NicConfig
from kubewright.model.plan import Nic

# A listed card is the running one that is most like it.
_LIKENESS: tuple[Callable[[Nic], object], ...] = (
    lambda card: (card.bridge, card.vlan, card.address, card.mtu),
    lambda card: (card.bridge, card.vlan, card.address),
    lambda card: (card.bridge, card.vlan),
    lambda card: card.address or card.bridge,
    lambda card: card.bridge,
    lambda card: None,
)


def mac(cluster_name: str, node: str, card: int = 0) -> str:
    digest = hashlib.sha256(f"{cluster_name}/{node}/{card}".encode()).digest()
    return (b"\x02" + digest[:5]).hex(":").upper()  # 02: unicast, locally administered


def build(cluster_name: str, node: str, given: Sequence[NicConfig], step: int, had: Sequence[Nic]) -> tuple[Nic, ...]:
    """Running cards keep their MAC address and their order. New ones follow."""
    new = []
    for nic in given:
        first = nic.first_address
        address = f"{first.ip + step}/{first.network.prefixlen}" if first else None
        new.append(Nic(bridge=nic.bridge, mac="", vlan=nic.vlan, mtu=nic.mtu, address=address))
    kept: dict[str, Nic] = {}
    for likeness in _LIKENESS:
        for was in had:
            if was.mac not in kept and (card := next((it for it in new if likeness(it) == likeness(was)), None)):
                new.remove(card)
                kept[was.mac] = card
    free = (each for number in count(1) if (each := mac(cluster_name, node, number)) not in kept)
    cards = [*((was.mac, kept[was.mac]) for was in had if was.mac in kept), *zip(free, new, strict=False)]
    return tuple(card.model_copy(update={"mac": each}) for each, card in cards)
