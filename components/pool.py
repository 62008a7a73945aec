"""The machines of one pool, on any back end."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, overload

import pulumi
from pulumi import ComponentResource, Input, Output, Resource, ResourceOptions
from pulumi.resource_hooks import ResourceHook, ResourceHookArgs, ResourceHookBinding

from kubewright.components.context import ClusterContext
from kubewright.components.identity import steady_private_file
from kubewright.components.inputs import resolve, within, without_traceback
from kubewright.components.machines.base import Backend
from kubewright.components.planned import Planned
from kubewright.components.settings import STAND_INS, Settings, read_settings
from kubewright.components.steps import Steps
from kubewright.components.threads import in_thread
from kubewright.components.waves import in_waves
from kubewright.model.errors import ConfigError
from kubewright.model.history import POOL
from kubewright.model.identity import Identity, public_line
from kubewright.model.plan import Node
from kubewright.model.report import node_summary

__all__ = ["VmPool", "VmPoolArgs"]

Section = Input[Mapping[str, Any]]


@dataclass(kw_only=True, repr=False)
class VmPoolArgs:
    """Each mapping has the keys of the stack file's section of that name. Give exactly one back end."""

    count: Input[int]
    first_address: Input[str]
    cpu: Input[int]
    memory: Input[str]  # such as 4Gi
    disk: Input[str]
    network: Section
    proxmox: Section | None = None
    libvirt: Section | None = None
    docker: Section | None = None
    proxmox_token: Input[str] | None = None  # default: PROXMOX_VE_API_TOKEN
    image: Section | None = None  # required, except on Docker
    ssh_keys: Input[Sequence[Input[str]]] | None = None
    cloud_init: Section | Input[str] | None = None
    name: Input[str] | None = None  # the machines are NAME-vm-1 and so on; default: STACK-RESOURCE
    rollout: Section | None = None
    pool: Section = field(default_factory=dict)  # any other key of a pool, such as `disks`, `hosts` or `nodes`


# Where a stack file has each argument.
_KEYS = {
    "first_address": "pools.vm.firstAddress",
    **{key: f"pools.vm.{key}" for key in ("count", "cpu", "memory", "disk")},
    **{key: key for key in ("network", "proxmox", "libvirt", "docker", "rollout")},
    "proxmox_token": "proxmoxToken",
    "image": "cluster.image",
    "ssh_keys": "cluster.sshKeys",
    "cloud_init": "cluster.cloudInit",
    "name": "cluster.name",
}


def _as_argument(text: str) -> str:
    """Respells the stack file's key that starts the text."""
    for argument, key in (*_KEYS.items(), ("pool", "pools.vm"), ("count", "pools")):
        if re.match(rf"{re.escape(key)}\b", text):
            return argument + text.removeprefix(key)
    return text


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"VmPool {name}: {_as_argument(problem)}" for problem in error.problems) from None


def _settings(name: str, args: VmPoolArgs) -> Settings:
    """The stack of `distribution: none` that has this one pool."""
    if not isinstance(args, VmPoolArgs):
        raise ConfigError([f"args: is of type {type(args).__name__}; give a VmPoolArgs"])
    late = {_as_argument(pattern): stand_in for pattern, stand_in in STAND_INS.items()}
    given = resolve(args, stand_ins=late)
    if shown := [place for place in sorted(given.secrets) if not any(within(place, each) for each in late)]:
        raise ConfigError(
            f"{place}: is secret, and the state shows it in clear; use Output.unsecret" for place in shown
        )
    more = given.value.pool
    if not isinstance(more, dict):
        raise ConfigError(["pool: is not a mapping; give more keys of a pool, such as `disks`"])
    config: dict[str, Any] = {
        "cluster": {"name": f"{pulumi.get_stack()}-{name}", "distribution": "none"},
        "pools": {"vm": {"role": "worker"} | more},
    }
    for argument, key in _KEYS.items():
        *parents, last = key.split(".")
        if key.startswith("pools.") and last in more:
            raise ConfigError([f"pool.{last}: is the argument {argument}; give it only there"])
        section = config
        for parent in parents:
            section = section[parent]
        if (value := getattr(given.value, argument)) is not None:
            section[last] = value
    secret = [_KEYS[place.partition(".")[0]].partition(".")[0] for place in given.secrets]
    return replace(read_settings(config, secret), sources=given.resources)


def _claim(node: Node, job: Output[str], member: bool) -> ResourceHookBinding:
    async def claim(args: ResourceHookArgs) -> None:
        from kubewright.operations.steps.claim import claim_machine  # slow to import, and no preview needs it

        text = await job.future()
        assert text is not None, "hooks run only in `up`, where the identity is known"
        await in_thread(claim_machine, text, node, member)

    return ResourceHookBinding(before_create=[ResourceHook(f"claim-{node.name}", claim)])


class VmPool(Planned):
    """Like machines that answer over SSH. An edit resizes them in place, and no stranger's machine is touched.

    Whatever takes one of the outputs waits until the machines are up. A pool inside a `Cluster` has only
    `incarnations`: the cluster has the Plan, the identity and the steps, and gives each pool its share.
    """

    nodes: Output[list[dict[str, Any]]]  # name, address, address6, host, vmId, cpu, memoryMiB and diskGiB of each
    ssh_private_key: Output[str]  # secret; logs in as root
    host_keys: Output[dict[str, str]]  # each machine's public key, by its name
    known_hosts: Output[str]  # the same by address, as OpenSSH's file

    @overload
    def __init__(self, name: str, args: VmPoolArgs, opts: ResourceOptions | None = None) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        nodes: Sequence[Node],
        backend: Backend,
        job: Output[str],
        after: Resource,
        opts: ResourceOptions | None = None,
        members: Collection[str] = (),
    ) -> None: ...

    def __init__(self, name: str, *given: Any, **named: Any) -> None:
        self.incarnations: dict[str, Output[str]] = {}
        if len(given) > 2 or "job" in named:
            self._in_a_cluster(name, *given, **named)
        else:
            with without_traceback(), _naming(name):
                self._alone(name, *given, **named)

    def _in_a_cluster(
        self,
        name: str,
        nodes: Sequence[Node],
        backend: Backend,
        job: Output[str],
        after: Resource,
        opts: ResourceOptions | None = None,
        members: Collection[str] = (),
    ) -> None:
        """`members` are the nodes of a running cluster whose machines the run expects to keep."""
        ComponentResource.__init__(self, POOL, name, None, opts)
        self._backend, self._job, self._members = backend, job, members
        for node in nodes:
            self.add(node, after)
        self.register_outputs({})

    def _alone(self, name: str, args: VmPoolArgs, opts: ResourceOptions | None = None) -> None:
        context = self._begin(POOL, name, _settings(name, args), opts)
        steps = Steps(context, None, self)
        self._job, self._members = steps.job({}), ()
        prepare = steps.step("prepare", self._job, [steps.intent()])
        self._backend = context.backend(ResourceOptions(parent=self, depends_on=[prepare]))
        for nodes in context.pools.values():
            for node in nodes:
                self.add(node, prepare)
        made = dict(self.incarnations)
        _, rebuilt = in_waves(context, steps, [prepare], made, lambda node, after: (self.add(node, after), ()))
        job = steps.job({node.name: self.incarnations[node.name] for node in context.plan.nodes})
        self._publish(context, steps.step("healthy", job, [steps.step("rollout", job, rebuilt)]))

    def add(self, node: Node, after: Resource) -> Output[str]:
        """Declare one more machine, and return its incarnation."""
        hooks = _claim(node, self._job, node.name in self._members)
        incarnation = self._backend.machine(node, hooks, ResourceOptions(parent=self, depends_on=[after]))
        self.incarnations[node.name] = incarnation
        return incarnation

    def _publish(self, context: ClusterContext, healthy: Resource) -> None:
        nodes = context.plan.nodes
        # A URN carries the dependency, and unlike an id is known in the first preview.
        identity: Output[Identity] = healthy.urn.apply(lambda _: context.identity.identity)
        self.nodes = healthy.urn.apply(lambda _: [node_summary(node) for node in nodes])
        self.ssh_private_key = Output.secret(identity.apply(lambda it: steady_private_file(it.ssh_key)))
        self.host_keys = Output.unsecret(
            identity.apply(lambda it: {n.name: public_line(it.host_key(n)) for n in nodes})
        )
        self.known_hosts = self.host_keys.apply(lambda keys: "".join(f"{n.address} {keys[n.name]}\n" for n in nodes))
        self.register_outputs({"nodes": self.nodes, "hostKeys": self.host_keys})
