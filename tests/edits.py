"""Random valid edits of the dev stack, for the property tests and the soak."""

import copy


def random_edit(config, rng, versions=("1.34.0", "1.34.3")):
    """One to three changes at once. Some combinations are refused, which is part of what is tested."""
    config = copy.deepcopy(config)
    for _ in range(rng.choice([1, 1, 2, 3])):
        name = rng.choice(["control", "work"])
        pool = config["pools"][name]
        kind = rng.choice(["count", "count", "memory", "labels", "generation", "version"])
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
        else:
            config["cluster"]["kubernetesVersion"] = versions[-1]
    return config
