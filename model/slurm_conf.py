"""slurm.conf, from the Plan and from the nodes as the controller knows them.

When slurmctld starts, it kills each job whose node has gone from the file or has another size there. So the file cannot
just follow the Plan: a node keeps its entry in the `Roster` until it has been drained.
"""

from collections.abc import Mapping

from kubewright.model.plan import Frozen, Node, Plan
from kubewright.model.plan.slurm import Slurm

STATE_FOLDER = "/var/spool/slurmctld"
GROUP = "slurm-users"

_FROM_POOLS = "it follows from the pools"
# By name in lower case, as Slurm ignores case: what to do instead.
OWNED = {
    "clustername": "use cluster.name",
    **dict.fromkeys(("slurmctldhost", "slurmctldaddr", "controlmachine", "controladdr"), _FROM_POOLS),
    **dict.fromkeys(("backupcontroller", "backupaddr", "nodename", "nodeset"), _FROM_POOLS),
    "partitionname": "each pool of workers is a partition, with its settings under cluster.slurm.partitions",
    "statesavelocation": "use cluster.slurm.stateShare",
    **dict.fromkeys(("slurmuser", "slurmduser", "slurmctldpidfile", "slurmdpidfile"), "the OS's services rely on it"),
    **dict.fromkeys(("authtype", "credtype"), "the nodes trust each other through munge"),
    **dict.fromkeys(("slurmctldport", "slurmdport", "slurmdspooldir"), "running jobs would not survive a change"),
    "returntoservice": "a restarted node has to come back by itself",
    "downnodes": "drain the node with scontrol",
    "include": "give the file's settings here",
}
OWNED_OF_PARTITIONS = {"partitionname": "it is the pool's name", "nodes": "they are the pool's"}
_LISTS = ("grestypes", "slurmdparameters")  # the user's items are added to ours


class Size(Frozen):
    cpus: int
    memory_mib: int
    gpus: int

    def __str__(self) -> str:
        gpus = f" Gres=gpu:{self.gpus}" if self.gpus else ""
        return f"CPUs={self.cpus} RealMemory={self.memory_mib}{gpus}"


class Host(Frozen):
    name: str
    address: str


class Worker(Host):
    birth: str
    partition: str
    size: Size
    features: tuple[str, ...] = ()

    def __str__(self) -> str:
        features = f" Features={_value(','.join(self.features))}" if self.features else ""
        return f"NodeName={self.name} NodeAddr={self.address} {self.size}{features}"


class Roster(Frozen):
    """Stored beside the controller's state, so fields are only added."""

    controllers: tuple[Host, ...] = ()  # the primary first
    workers: tuple[Worker, ...] = ()

    @property
    def hosts(self) -> tuple[Host, ...]:
        return (*self.controllers, *self.workers)

    @property
    def partitions(self) -> list[str]:
        return sorted({each.partition for each in self.workers})

    def worker(self, name: str) -> Worker | None:
        return next((each for each in self.workers if each.name == name), None)

    def without(self, *names: str) -> "Roster":
        return Roster(
            controllers=tuple(each for each in self.controllers if each.name not in names),
            workers=tuple(each for each in self.workers if each.name not in names),
        )

    def following(self, plan: Plan, idle: str = "") -> "Roster":
        """With all that the Plan adds or changes, but for the size of any node other than the `idle` one."""
        rest, workers = self.without(*(node.name for node in plan.nodes)), []
        known = {(each.name, each.birth): each.size for each in self.workers if each.name != idle}
        for node in plan.workers:
            planned = worker(plan, node)
            workers.append(planned.model_copy(update={"size": known.get((node.name, node.birth), planned.size)}))
        controllers = (Host(name=node.name, address=node.address) for node in plan.control_planes)
        return Roster(controllers=(*controllers, *rest.controllers), workers=(*workers, *rest.workers))


def section(plan: Plan) -> Slurm:
    assert plan.slurm, "the planner gives every Slurm cluster one"
    return plan.slurm


def worker(plan: Plan, node: Node) -> Worker:
    # What the kernel and the daemons need is not the jobs' to have.
    memory = node.memory_mib - min(node.memory_mib // 2, 256 + node.memory_mib // 25)
    gpus = sum((each.mapping or each.address) not in section(plan).other_devices for each in node.devices)
    return Worker(
        name=node.name,
        address=node.address,
        birth=node.birth,
        partition=node.pool,
        size=Size(cpus=node.cpu, memory_mib=memory, gpus=gpus),
        features=tuple(f"{key}={value}" if value else key for key, value in node.labels.items()),
    )


def is_default(options: Mapping[str, str]) -> bool:
    return any(key.lower() == "default" and it.lower() in ("yes", "up", "true", "1") for key, it in options.items())


def _value(text: str) -> str:
    text = text.replace("#", r"\#")
    return f'"{text}"' if " " in text else text


def _merged(own: Mapping[str, object], given: Mapping[str, str]) -> list[str]:
    found = {key.lower(): (key, str(value)) for key, value in own.items()}
    for key, value in given.items():
        if key.lower() in _LISTS:
            value = ",".join(dict.fromkeys([found[key.lower()][1], *value.split(",")]))
        found[key.lower()] = key, value
    return [f"{key}={_value(value)}" for key, value in found.values()]


def _defaults(plan: Plan) -> dict[str, object]:
    # A container's CPUs are a quota and no set of cores, and its cgroups are the engine's.
    confined = not plan.backend_spec.containers
    return {
        "SlurmUser": "slurm",
        "AuthType": "auth/munge",
        "StateSaveLocation": STATE_FOLDER,
        "SlurmdSpoolDir": "/var/spool/slurmd",
        "ReturnToService": 2,
        # A container sees its host's hardware, and a resized VM boots before its entry follows.
        "SlurmdParameters": "config_overrides",
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "ProctrackType": "proctrack/cgroup" if confined else "proctrack/linuxproc",
        "TaskPlugin": "task/cgroup,task/affinity" if confined else "task/none",
        "MailProg": "/bin/true",
    }


def _partition(plan: Plan, roster: Roster, name: str) -> str:
    slurm, workers = section(plan), [each for each in roster.workers if each.partition == name]
    options = slurm.partitions.get(name, {})
    own: dict[str, object] = {"PartitionName": name, "Nodes": ",".join(each.name for each in workers)}
    planned = [node.pool for node in plan.workers]
    if name == min(planned) and not any(is_default(slurm.partitions.get(pool, {})) for pool in planned):
        own["Default"] = "YES"
    # Without a default, a job that names no memory gets all of a node's.
    if not any(key.lower().startswith("defmemper") for key in (*slurm.settings, *options)):
        own["DefMemPerCPU"] = max(1, min(each.size.memory_mib // each.size.cpus for each in workers))
    if slurm.users:
        own["AllowGroups"] = GROUP
    return " ".join(_merged(own, options))


def render(plan: Plan, roster: Roster) -> str:
    lines = [
        "# Written by Kubewright. Edit cluster.slurm in the stack file instead.",
        f"ClusterName={plan.name}",
        *(f"SlurmctldHost={each.name}({each.address})" for each in roster.controllers),
        *_merged(_defaults(plan), section(plan).settings),
        *map(str, roster.workers),
        *(_partition(plan, roster, name) for name in roster.partitions),
    ]
    return "".join(f"{line}\n" for line in lines)


def cgroups(plan: Plan) -> str:
    if plan.backend_spec.containers:
        return "CgroupPlugin=disabled\n"
    return "ConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainDevices=yes\n"
