"""Random valid edits of the dev and lab stacks, for the property tests and the soak."""

import copy

# What only the live cluster can refuse, after a run that did not finish.
REFUSED_LATE = "etcd has two members|would downgrade .*, which already serves"
_ANYWHERE = ("count", "count", "memory", "labels", "generation", "version", "pool", "pool", "address", "batch")
_OWN = ("named", "named", "patches", "patches")
_ON_PROXMOX = ("vlan", "host", "maintenance", "datastore", "disks")
_NAMED = {"athos": 231, "porthos": 232, "aramis": 233}  # past the pools' blocks and the lab's load balancers


def random_edit(config, rng, versions=("1.34.0", "1.34.3")):
    """One to three changes at once. Some combinations are refused, which is part of what is tested."""
    config = copy.deepcopy(config)
    for _ in range(rng.choice([1, 1, 2, 3])):
        name = rng.choice(["control", "work"])
        pool = config["pools"][name]
        kind = rng.choice([*_ANYWHERE, *_OWN, *(_ON_PROXMOX if "proxmox" in config else ())])
        if kind == "count":
            pool["count"] = rng.choice([1, 3] if name == "control" else [1, 2, 3])
            nodes = pool.get("nodes", {})
            pool["nodes"] = {key: node for key, node in nodes.items() if int(key.rpartition("-")[2]) <= pool["count"]}
        elif kind == "memory":
            pool["memory"] = rng.choice(["2Gi", "3Gi"])
        elif kind == "labels":
            pool["labels"] = rng.choice([{}, {"tier": "a"}, {"tier": "b", "zone": "c"}])
        elif kind == "generation":
            _raise_generation(_own_section(config, name, rng.randint(1, pool["count"])))
        elif kind == "pool":
            _raise_generation(pool)
        elif kind == "address":
            # To a block of ten that the pool has not had in the last two edits, and that no other pool ever has.
            network, _, host = pool["firstAddress"].rpartition(".")
            pool["firstAddress"] = f"{network}.{(int(host) + 40) % 200}"
        elif kind == "batch":
            config.setdefault("rollout", {})["batch"] = rng.choice([1, 2])
        elif kind == "named":
            _edit_named(config, rng)
        elif kind == "patches":
            _edit_patches(config, name, rng)
        elif kind in _ON_PROXMOX:
            _edit_proxmox(config, kind, name, rng)
        else:
            config["cluster"]["kubernetesVersion"] = versions[-1]
    return config


def _counted(config, pool, number):
    return f"{config['cluster'].get('name', 'dev')}-{pool}-{number}"


def _own_section(config, pool, number):
    return config["pools"][pool].setdefault("nodes", {}).setdefault(_counted(config, pool, number), {})


def _raise_generation(section):
    section["generation"] = section.get("generation", 1) + 1


def _edit_named(config, rng):
    """A pool of up to two listed workers, which come, go, are renamed and have settings of their own."""
    network = config["network"]["gateway"].rpartition(".")[0]
    before = config["pools"].pop("own", {}).get("nodes", {})
    names = rng.sample(sorted(_NAMED), rng.choice([0, 1, 1, 2]))
    nodes = {name: before.get(name, {"address": f"{network}.{_NAMED[name]}"}) for name in names}
    for node in (nodes[name] for name in names if name in before):
        if rng.random() < 0.5:
            _raise_generation(node)
        else:
            node |= rng.choice([{"memory": "2Gi"}, {"memory": "3Gi"}, {"labels": {"rack": rng.choice("ab")}}])
    if nodes:
        config["pools"]["own"] = {"role": "worker", "profile": "small", "nodes": nodes}


def _edit_patches(config, name, rng):
    """For the pool's kubelets, or for the API servers."""
    distribution, value = config["cluster"]["distribution"], rng.choice([None, 50, 60])
    of_api = name == "control" and rng.random() < 0.5
    flags = {"apiServer": {"extraArgs": {"event-ttl": f"{value}m"}}}
    if distribution == "talos":
        patch = {"cluster": flags} if of_api else {"machine": {"kubelet": {"extraArgs": {"max-pods": str(value)}}}}
    else:
        patch = (
            {"kind": "ClusterConfiguration"} | flags if of_api else {"kind": "KubeletConfiguration", "maxPods": value}
        )
    section = config["cluster"] if of_api and distribution == "kubeadm" else config["pools"][name]
    section.setdefault(distribution, {})["patches"] = [patch] if value else []


def _edit_proxmox(config, kind, name, rng):
    pool, hosts = config["pools"][name], config["proxmox"]["hosts"]
    if kind == "vlan":
        config["network"]["vlan"] = rng.choice([7, 8, 9])
    elif kind == "host":
        _own_section(config, name, 1)["host"] = rng.choice(hosts)
    elif kind == "maintenance":
        config["proxmox"]["maintenance"] = rng.sample(hosts, rng.choice([0, 1]))
    elif kind == "datastore":
        pool["datastore"] = rng.choice(["local-zfs", "local-lvm"])
    else:
        pool["disks"] = {disk: {"size": "9Gi"} for disk in rng.sample(["a", "b"], rng.randrange(3))}
        names = [_counted(config, each, number) for each in ("control", "work") for number in (1, 2, 3)]
        config.setdefault("rollout", {})["allowDataLoss"] = names
