"""Which of Cilium's objects holds each load-balancer address, from one Plan to the next."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from kubewright.model.plan.network import Network, PoolObject

_V6 = 2**128  # added to IPv6 addresses, so that one number line holds both families


def _number(address: Any) -> int:
    return int(address) + (_V6 if address.version == 6 else 0)


def _addresses(text: str, network: Network) -> range:
    """Without the subnet's own two, which no Service can use."""
    ends = (ip_network(text)[0], ip_network(text)[-1]) if "/" in text else map(ip_address, text.split("-"))
    numbers = list(map(_number, ends))
    subnets = network.subnets
    first = numbers[0] + any(numbers[0] == _number(each[0]) for each in subnets)
    return range(first, numbers[-1] + (numbers[-1] != _number(subnets[0][-1])))


def _meet(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _without(whole: range, taken: list[range]) -> list[range]:
    parts = [whole]
    for each in (it for it in taken if _meet(it, whole)):
        cut = [(range(it.start, min(it.stop, each.start)), range(max(it.start, each.stop), it.stop)) for it in parts]
        parts = [part for pair in cut for part in pair if part]
    return parts


def _text(part: range) -> str:
    kind = IPv6Address if part.start >= _V6 else IPv4Address
    return f"{kind(part.start % _V6)}-{kind((part.stop - 1) % _V6)}"


def following(network: Network, previous: Network) -> Network:
    """With every block that is still wanted left as it is, in the object that has it.

    Cilium takes its address from each Service in a block that is resized, split or moved to another object, and
    gives it the next free one. So a renamed pool keeps its object, and a widened range becomes two blocks.
    """
    if not (network.pools or previous.pools or previous.pool_objects):
        return network  # a list stays the list of its object's blocks

    def read(texts: tuple[str, ...]) -> list[range]:
        return [_addresses(each, network) for each in texts]

    def holds(old: PoolObject, parts: list[range]) -> bool:
        return any(_meet(block, part) for block in read(old.blocks) for part in parts)

    pools, earlier = network.address_pools, previous.objects_of_pools
    blocks: dict[str, list[str]] = {}
    selectors: dict[str, dict[str, str]] = {}
    for name, old in earlier.items():
        if heirs := [pool for pool in pools.values() if holds(old, read(pool.ranges))]:
            selectors[name] = heirs[0].selector  # an heir with another one is refused
            wanted = [part for pool in heirs if pool.selector == selectors[name] for part in read(pool.ranges)]
            blocks[name] = [each for each in old.blocks if not _without(_addresses(each, network), wanted)]
    kept = [part for each in blocks.values() for part in read(tuple(each))]
    inherited = {name: earlier[name] for name in blocks}
    for name, pool in pools.items():
        own = [it for it, old in inherited.items() if selectors[it] == pool.selector and holds(old, read(pool.ranges))]
        while not own and (name in blocks or (name in pools and pools[name] is not pool)):
            name += "-2"
        for text, whole in zip(pool.ranges, read(pool.ranges), strict=True):
            for part in _without(whole, kept):
                home = next((it for it in own if holds(inherited[it], [part])), own[0] if own else name)
                blocks.setdefault(home, []).append(text if part == whole else _text(part))
                selectors[home] = pool.selector
    objects = {
        name: PoolObject(blocks=tuple(blocks[name]), selector=selectors[name])
        for name in sorted(blocks)
        if blocks[name]
    }
    plain = {name: set(each.blocks) for name, each in network.objects_of_pools.items()}
    same = plain == {name: set(each.blocks) for name, each in objects.items()}
    return network if same else network.model_copy(update={"pool_objects": objects})


def moved(old: Network, new: Network) -> list[str]:
    """The new blocks whose addresses leave an object that goes on with another selector."""
    now = new.objects_of_pools
    staying = [(now[name], it) for name, pool in old.objects_of_pools.items() if name in now for it in pool.blocks]
    return [
        block
        for pool in now.values()
        for block in pool.blocks
        if any(
            other.selector != pool.selector and _meet(_addresses(it, new), _addresses(block, new))
            for other, it in staying
        )
    ]
