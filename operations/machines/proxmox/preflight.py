"""Every reason why a Plan may not work on this Proxmox cluster, read with a few calls per host."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kubewright.model.dropped import of_kind
from kubewright.model.plan import Node
from kubewright.model.quorum import SPREAD, quorum_risks
from kubewright.model.run import Job
from kubewright.operations.machines.proxmox import (
    csi_token,
    guests,
    images,
    leftovers,
    neighbours,
    obstacles,
    privileges,
    reach,
)
from kubewright.operations.machines.proxmox.api import (
    CONNECTIONS,
    OFFLINE,
    Api,
    ProxmoxError,
)
from kubewright.operations.machines.proxmox.hardware import GIB, Config, options
from kubewright.operations.machines.proxmox.vms import destination, dropped_by
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import together

OLDEST = (8, 4)  # the first that imports a disk image for a token
Row = dict[str, Any]


@dataclass(frozen=True)
class Host:
    name: str
    nodes: list[Node]
    storages: dict[str, Row]
    bridges: obstacles.Bridges
    images: set[str]


def _listing(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"


class Preflight:
    def __init__(self, api: Api, job: Job, creating: Sequence[Node]) -> None:
        self.api, self.job, self.plan, self.settings = api, job, job.plan, api.settings
        self.creating = creating
        self.new = {node.name for node in (*creating, *job.run.rebuilding)}  # a VM will be made for each
        self.cluster = {row["node"]: row for row in api.get("/nodes")}
        self.answering = {name for name, row in self.cluster.items() if row["status"] == "online"}
        self.online = self.answering - set(self.plan.lost_hosts)
        self.guests = guests.index(api)
        # A node needs its storage and bridges where it will be, which for one that was moved by hand is where it is.
        self.placed: dict[str, list[Node]] = {}
        self.moving: dict[str, str] = {}  # by node: the host that it leaves
        for node in self.plan.nodes:
            host = str(node.host)
            if node.name not in self.new and (guest := self.guests.get(node.vm_id or 0)):
                held = node.name in self.plan.rollout.hold
                host = guest.host if held else destination(self.plan, node, guest, dropped_by(job.run, node))
                self.moving |= {node.name: guest.host} if host != guest.host else {}
            self.placed.setdefault(host, []).append(node)
        self.arriving = {*self.new, *self.moving}

    def findings(self) -> list[Finding]:
        hosts = together(self._survey, sorted(self.placed.keys() & self.online), CONNECTIONS)
        reachable = {id: guest for id, guest in self.guests.items() if guest.host in self.online}
        checks = (
            reach.of_plugin(self.api, self.job, bool(self.moving)),
            reach.of_endpoints(self.api, self.job, self.cluster),
            self._version(),
            self._privileges(hosts),
            self._hosts(),
            *(self._storage(host) for host in hosts),
            *(self._cards(host) for host in hosts),
            *(obstacles.of_cpu_type(self.api, self.plan, host.name, host.nodes) for host in hosts),
            *(self._memory(host) for host in hosts),
            self._space(hosts),
            self._csi(hosts),
            csi_token.findings(self.job),
            self._mappings(hosts),
            self._local_images(hosts),
            neighbours.clashes(self.api, self.job, self.creating, reachable),
            leftovers.findings(self.api, self.job, self.guests, self.answering),
            self._quorum(),
        )
        found: list[Finding] = []
        for check in checks:
            try:
                found.extend(check)
            except ProxmoxError as error:
                found.append(Finding(error.problem, error.fix))
        return list(dict.fromkeys(found))

    def _survey(self, name: str) -> Host:
        storages = {row["storage"]: row for row in self.api.get(f"/nodes/{name}/storage")}
        bridges = obstacles.bridges_of(self.api, name)
        store = storages.get(self.settings.image_datastore, {})
        usable = store.get("active") and "import" in store.get("content", "").split(",")
        files = set(images.Store(self.api, name).files()) if usable and self.new else set()
        return Host(name, self.placed[name], storages, bridges, files)

    def _guest(self, node: Node, host: Host) -> guests.Guest | None:
        guest = self.guests.get(node.vm_id or 0)
        return guest if guest and guest.host == host.name else None

    def _lacking_image(self, hosts: Sequence[Host]) -> list[Node]:
        return [
            node
            for host in hosts
            for node in host.nodes
            if node.name in self.new and node.image and images.file_name(node.image) not in host.images
        ]

    def _version(self) -> Iterator[Finding]:
        version = self.api.get("/version")["version"]
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
            yield Finding(f"Proxmox VE {version} cannot import a disk image for a token", "upgrade to 8.4 or later")

    def _privileges(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        held = cache(self.api.privileges)
        zones = {name: row["zone"] for host in hosts for name, row in host.bridges.items() if row.get("zone")}
        vnets = {name for host in hosts for name, row in host.bridges.items() if row.get("type") == "vnet"}
        downloading = [node for node in self._lacking_image(hosts) if node.image and node.image.url]
        for path, need in privileges.needs(self.job, downloading, zones, bool(self.moving)):
            if need is privileges.BRIDGE and path.split("/")[4] in vnets - zones.keys():
                continue  # its zone is not ours to see, and it is listed only to those who have a right on it
            missing = [name for name in need.privileges if name not in held(path)]
            if need.path == "/vms":
                missing = [name for name in need.privileges if not held(path).get(name)]
            if missing and not (need.instead and held("/").keys() >= set(need.instead)):
                yield Finding(
                    f"the token {self.api.token_id} lacks {', '.join(missing)} on {path}, for {need.purpose}",
                    f"add that to its role (`pveum role modify ROLE --append 1 --privs {','.join(missing)}`) and "
                    "grant the role on that path, also to the token itself if it has privilege separation",
                )

    def _hosts(self) -> Iterator[Finding]:
        # No VM can be made, moved or deleted on a host that is down. Other work can go on without it.
        busy = {node.host for node in self.plan.nodes if node.name in self.arriving} | set(self.moving.values())
        leaving = (*self.job.run.departing, *self.job.run.rebuilding)
        busy |= {self.guests[node.vm_id].host for node in leaving if node.vm_id in self.guests}
        for name in sorted({*self.placed, *map(str, busy)} - self.online - set(self.plan.lost_hosts)):
            if name in self.cluster:
                yield Finding(f"the host {name} is offline", OFFLINE, blocking=name in busy)
            else:
                fix = f"use one of {_listing(self.cluster)} in proxmox.hosts and in the pools"
                yield Finding(f"there is no host {name} in this Proxmox cluster", fix)
        for node in self.creating:
            if (guest := self.guests.get(node.vm_id or 0)) and guest.host not in self.online:
                error = guests.taken(guest, self.plan, node)
                yield Finding(error.problem, error.fix)

    def _usable(self, host: Host, name: str, content: str, key: str, blocking: bool) -> Iterator[Finding]:
        row = host.storages.get(name)
        if not row:
            fitting = (one for one, row in host.storages.items() if content in row["content"].split(","))
            fix = f"set {key} to one with `{content}` content ({_listing(fitting)}), or let the token see it"
            yield Finding(f"{host.name} has no storage {name}", fix, blocking)
        elif not row.get("active") or not row.get("enabled", 1):
            yield Finding(f"the storage {name} is not active on {host.name}", "enable or repair it", blocking)
        elif content not in row["content"].split(","):
            fix = f"run `pvesm set {name} --content {row['content']},{content}`, or change {key}"
            if content == "import" and row.get("type") not in ("dir", "nfs", "cifs", "cephfs", "btrfs", "glusterfs"):
                fix = f"set {key} to a storage that holds files, such as local"
            yield Finding(f"the storage {name} does not allow `{content}` content", fix, blocking)

    def _storage(self, host: Host) -> Iterator[Finding]:
        new = [node for node in host.nodes if node.name in self.new]
        yield from self._usable(host, self.settings.image_datastore, "import", "proxmox.imageDatastore", bool(new))
        for name in sorted({str(node.datastore) for node in host.nodes}):
            needed = any(node.datastore == name and self._needs_room(node) for node in host.nodes)
            yield from self._usable(host, name, "images", "datastore", needed)

    def _needs_room(self, node: Node) -> bool:
        return node.name in self.arriving or bool(of_kind("datastore", dropped_by(self.job.run, node)))

    def _cards(self, host: Host) -> Iterator[Finding]:
        @cache
        def configs() -> list[Config]:
            there = [guest for node in host.nodes if (guest := self._guest(node, host))]
            return [config for guest in there if (config := guests.config_of(self.api, guest))]

        starting = any(node.name in self.arriving for node in host.nodes)
        yield from obstacles.of_cards(self.plan, host.name, host.nodes, host.bridges, configs, starting)

    def _memory(self, host: Host) -> Iterator[Finding]:
        row = self.cluster[host.name]
        if "maxmem" not in row:
            path = privileges.MEMORY.path.format(host.name)
            yield Finding(f"the free memory of {host.name} is unknown", f"grant Sys.Audit on {path}", blocking=False)
            return
        more = 0
        for node in host.nodes:
            guest = self._guest(node, host)
            more += (node.memory_mib << 20) - (guest.memory if guest and guest.status == "running" else 0)
            if node.cpu > row["maxcpu"]:
                problem = f"{self.plan.key(node, 'cpu')} is {node.cpu}, and {host.name} has {row['maxcpu']}"
                yield Finding(problem, "lower it: Proxmox starts no VM with more CPUs than its host")
        # Memory is taken as it is used, and ZFS gives its cache back, so only the impossible blocks.
        if more > (free := row["maxmem"] - row["mem"]):
            yield Finding(
                f"{host.name} has {free / GIB:.1f} GiB of memory free, and its nodes need {more / GIB:.1f} GiB more",
                "lower `memory` or `count`, or add hosts",
                blocking=any(node.memory_mib << 20 > row["maxmem"] for node in host.nodes),
            )

    def _space(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        wanted: Counter[str] = Counter()
        rows: dict[str, Row] = {}
        for host in hosts:
            for node in host.nodes:
                row = host.storages.get(str(node.datastore))
                copied = node.name in self.moving and row and not row.get("shared")
                # A rebuild first frees its old disks.
                if (node in self.creating or copied) and row and row.get("active"):
                    label = row["storage"] if row.get("shared") else f"{row['storage']} on {host.name}"
                    wanted[label] += (node.disk_gib + sum(disk.size_gib for disk in node.disks)) * GIB
                    rows[label] = row
        for label, size in wanted.items():
            if size > (free := rows[label].get("avail", size)):
                yield Finding(
                    f"the storage {label} has {free / GIB:.0f} GiB free, and the new disks are {size / GIB:.0f} GiB",
                    "lower `disk`, free some space, or change `datastore`",
                    blocking=rows[label].get("type") in ("lvm", "iscsi"),  # the others can be thin
                )

    def _csi(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        classes = self.plan.addons.csi.storage_classes if self.plan.addons.csi and hosts else {}
        for name, kind in classes.items():
            if not any("images" in host.storages.get(kind.storage, {}).get("content", "") for host in hosts):
                yield Finding(
                    f"addons.csi.storageClasses.{name}: no host shows a storage {kind.storage} for disk images",
                    "correct the name, or the claims of that class will stay Pending",
                    blocking=False,
                )

    def _mappings(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        wanted = Counter((host.name, str(one.mapping)) for host in hosts for n in host.nodes for one in n.devices)
        mappings = {row["id"]: row["map"] for row in self.api.get("/cluster/mapping/pci")} if wanted else {}
        for (host, name), count in wanted.items():
            if name not in mappings:
                fix = f"create it under Datacenter > Resource Mappings, or use one of: {_listing(mappings)}"
                yield Finding(f"there is no PCI mapping {name} that the token may use", fix)
            elif (there := sum(options(entry).get("node") == host for entry in mappings[name])) < count:
                yield Finding(
                    f"the PCI mapping {name} has {there} device(s) on {host}, and the nodes there need {count}",
                    "add devices to the mapping, or set the pool's `hosts` to where they are",
                )

    def _local_images(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        for image, key in {(node.image, self.plan.key(node, "image")) for node in self._lacking_image(hosts)}:
            if image and image.path and (error := images.local_problem(image, key)):
                yield Finding(error.problem, error.fix)

    def _quorum(self) -> Iterator[Finding]:
        """The Plan's own warning does not know of migrations."""
        hosts = [name for name, nodes in self.placed.items() for node in nodes if node.is_control_plane]
        for risk in quorum_risks(hosts):
            yield Finding(risk, SPREAD, blocking=False)
