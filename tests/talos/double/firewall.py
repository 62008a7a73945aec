"""The ingress firewall, as rules in the node's own network namespace."""

import subprocess


def enforce(machine):
    """The namespace outlasts a reboot, so a file says whether it has rules."""
    config, marker = machine.config, machine.disk.folder / "firewall"
    rules = config.of_kind("NetworkRuleConfig") if config else []
    blocks = bool(config) and any(each["ingress"] == "block" for each in config.of_kind("NetworkDefaultActionConfig"))
    if not (rules or blocks or marker.exists()):
        return
    marker.touch()
    # Open connections stay. Not by conntrack, which would start only now and so cut etcd's streams to its peers.
    lines = ["-i lo -j ACCEPT", "-p tcp ! --syn -j ACCEPT", "-p icmp -j ACCEPT"]
    closed = []
    for rule in rules:
        selector = rule["portSelector"]
        for ports in selector["ports"]:
            match = f"-p {selector['protocol']} --dport {str(ports).replace('-', ':')}"
            lines += [f"{match} -s {each['subnet']} -j ACCEPT" for each in rule["ingress"] if "." in each["subnet"]]
            closed.append(f"{match} -j DROP")
    chain = "".join(f"-A INPUT {line}\n" for line in lines + closed)
    table = f"*filter\n:INPUT {'DROP' if blocks else 'ACCEPT'}\n{chain}COMMIT\n"
    subprocess.run(["iptables-restore"], input=table, text=True, check=True)
