"""Edits of a pool's generation, of a node's own addresses and id, and of the reserved ranges."""

from tests.keys.walk import Case

CASES = {
    "pools.NAME.generation": Case(2),
    "pools.NAME.nodes.NAME.address": Case("192.0.2.40"),
    "pools.NAME.nodes.NAME.address6": Case("2001:db8::99", {"network.subnet6": "2001:db8::/64"}),
    "pools.NAME.nodes.NAME.vmId": Case(500),
    "network.reserved": Case(["192.0.2.20-192.0.2.29"], fixed=True),  # all that it does is to refuse
}
