"""Random valid edits of the dev stack, for the property tests and the soak."""

import copy

_ON_PROXMOX = ("vlan", "host", "maintenance", "datastore", "disks")


def random_edit(config, rng, versions=("1.34.0", "1.34.3")):
    """One to three changes at once. Some combinations are refused, which is part of what is tested."""
    config = copy.deepcopy(config)
    for _ in range(rng.choice([1, 1, 2, 3])):
        name = rng.choice(["control", "work"])
        pool = config["pools"][name]
        kind = rng.choice(
            [
                *(_ON_PROXMOX if "proxmox" in config else ()),
                "count",
                "count",
                "memory",
                "labels",
                "generation",
                "version",
                "pool",
                "pool",
                "address",
                "batch",
            ]
        )
        if kind == "count":
            pool["count"] = rng.choice([1, 3] if name == "control" else [1, 2, 3])
            nodes = pool.get("nodes", {})
            pool["nodes"] = {key: node for key, node in nodes.items() if int(key.rpartition("-")[2]) <= pool["count"]}
        elif kind == "memory":
            pool["memory"] = rng.choice(["2Gi", "3Gi"])
        elif kind == "labels":
            pool["labels"] = rng.choice([{}, {"tier": "a"}, {"tier": "b", "zone": "c"}])
        elif kind == "generation":
            node = pool.setdefault("nodes", {}).setdefault(f"dev-{name}-{rng.randint(1, pool['count'])}", {})
            node["generation"] = node.get("generation", 1) + 1
        elif kind == "pool":
            pool["generation"] = pool.get("generation", 1) + 1
        elif kind == "address":
            # To a block of ten that the pool has not had in the last two edits, and that no other pool ever has.
            network, _, host = pool["firstAddress"].rpartition(".")
            pool["firstAddress"] = f"{network}.{(int(host) + 40) % 200}"
        elif kind == "batch":
            config.setdefault("rollout", {})["batch"] = rng.choice([1, 2])
        elif kind in _ON_PROXMOX:
            _edit_proxmox(config, kind, name, rng)
        else:
            config["cluster"]["kubernetesVersion"] = versions[-1]
    return config


def _edit_proxmox(config, kind, name, rng):
    pool, hosts = config["pools"][name], config["proxmox"]["hosts"]
    if kind == "vlan":
        config["network"]["vlan"] = rng.choice([7, 8, 9])
    elif kind == "host":
        pool.setdefault("nodes", {}).setdefault(f"dev-{name}-1", {})["host"] = rng.choice(hosts)
    elif kind == "maintenance":
        config["proxmox"]["maintenance"] = rng.sample(hosts, rng.choice([0, 1]))
    elif kind == "datastore":
        pool["datastore"] = rng.choice(["tank", "fast"])
    else:
        pool["disks"] = {disk: {"size": "9Gi"} for disk in rng.sample(["a", "b"], rng.randrange(3))}
        names = [f"dev-{each}-{n}" for each in config["pools"] for n in (1, 2, 3)]
        config.setdefault("rollout", {})["allowDataLoss"] = names
