"""Machines on libvirt. Its provider is deprecated upstream, so no other module imports it."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import pulumi
import pulumi_libvirt as libvirt
from pulumi import Output, ResourceHook, ResourceHookArgs, ResourceHookBinding, ResourceOptions
from pulumi.resource import StateMigration
from pulumi.resource_hooks import ErrorHook, ErrorHookArgs

from kubewright.components.machines import libvirt_lost, libvirt_seeds, libvirt_xslt
from kubewright.components.machines.base import Backend
from kubewright.components.machines.libvirt_leftovers import vacate_network, vacate_volume
from kubewright.components.threads import in_thread
from kubewright.model import cloud_init
from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Identity, Mark
from kubewright.model.plan import Disk, Node, Plan
from kubewright.model.run import Credentials
from kubewright.operations.machines.libvirt import image_source, names
from kubewright.operations.machines.libvirt.host import Host, reachable
from kubewright.operations.machines.libvirt.pool import GIB, Pool

# The provider answers a change of any of these by deleting the thing and making a new one. They only seed a new
# machine; the rollout changes an existing one. So the names and the description alone, which hold the mark, replace.
VOLUME_SEEDS = ["pool", "size", "format", "baseVolumeName"]
CLOUD_INIT_SEEDS = ["pool", "userData", "metaData", "networkConfig"]
DOMAIN_SEEDS = ["type", "machine", "vcpu", "memory", "disks", "networkInterfaces", "xml"]
NETWORK_SEEDS = ["mode", "addresses", "mtu", "xml"]


def _during_up(question: Callable[[], str], fallback: str) -> Output[str]:
    """A seed that takes asking a host or reading an image, neither of which a preview does."""
    if pulumi.runtime.is_dry_run():
        return cast(Output[str], Output.from_input(pulumi.UNKNOWN))

    async def ask() -> str:
        try:
            return await in_thread(question)
        except KubewrightError:
            return fallback  # existing machines need no answer, and the claim of a new one reports the same error

    return Output.from_input(ask())


def _tied(value: Output[str], *resources: pulumi.Resource) -> Output[str]:
    """The same value, as an input that makes the engine delete its resource before it replaces one of these."""
    return Output.all(value, *(resource.urn for resource in resources)).apply(lambda values: str(values[0]))


def _vacating(name: str, vacate: Callable[[str], None]) -> ResourceHook:
    async def hook(args: ResourceHookArgs) -> None:
        await in_thread(vacate, (args.new_inputs or {})["name"])

    return ResourceHook(name, hook)


class _Site:
    """What the machines of one host share."""

    def __init__(self, backend: "LibvirtBackend", host: Host) -> None:
        plan, net, settings = backend.plan, backend.plan.network, backend.settings
        prefix = libvirt_lost.provider_name(plan, host.name)
        self.provider = libvirt.Provider(prefix, uri=host.uri, opts=backend.opts)
        self.domain_type = _during_up(lambda: host.domain_type(settings.virtualization), fallback="kvm")
        self.pool = Pool(host, settings.pool)
        self.vacate_volume = _vacating(f"{prefix}-vacate-volume", partial(vacate_volume, self.pool))
        self.network: libvirt.Network | None = None
        if not net.bridge:
            vacate = _vacating(f"{prefix}-vacate-network", partial(vacate_network, host))
            self.network = libvirt.Network(
                prefix,
                name=backend.cluster_id.apply(lambda owner: names.network(plan, owner)),
                mode="nat",
                addresses=[net.subnet, *([net.subnet6] if net.subnet6 and net.gateway6 else [])],
                mtu=net.mtu,
                autostart=True,
                xml=libvirt.NetworkXmlArgs(xslt=libvirt_xslt.nat_network(net)),
                opts=self.options(backend.opts, NETWORK_SEEDS, [vacate]),
            )

    def options(self, opts: ResourceOptions, seeds: list[str], before_create: list[Any]) -> ResourceOptions:
        own = ResourceOptions(
            provider=self.provider,
            ignore_changes=seeds,
            delete_before_replace=True,
            hooks=ResourceHookBinding(before_create=before_create),
        )
        return ResourceOptions.merge(opts, own)


class LibvirtBackend(Backend):
    def __init__(
        self,
        plan: Plan,
        cluster_id: Output[str],
        identity: Output[Identity],
        credentials: Credentials,
        opts: ResourceOptions,
    ) -> None:
        super().__init__(plan, cluster_id, identity, credentials, opts)
        assert plan.libvirt
        self.settings = plan.libvirt
        used = {node.host for node in plan.nodes}
        self._sites = {name: _Site(self, host) for name, host in reachable(plan).items() if name in used}
        self._redirected = [
            libvirt.Provider(libvirt_lost.provider_name(plan, lost), uri=site.pool.host.uri, opts=opts)
            for lost in plan.lost_hosts
            for site in list(self._sites.values())[:1]
        ]
        # `destroy` runs no program, and where it cannot delete a machine the engine shows this name for the error.
        hint = "if a machine cannot be deleted, `pulumi destroy --run-program` says why"
        self._unseed = ErrorHook(f"{plan.name}: {hint}", self._empty_seed)
        self._bases = {
            image: _during_up(partial(image_source.volume_name, image), fallback=image.name)
            for image in {node.image for node in plan.nodes if node.image}
        }

    @classmethod
    def migrations(cls, plan: Plan) -> list[StateMigration]:
        return [partial(libvirt_lost.forget_domains, plan)] if plan.lost_hosts else []

    async def _seed(self, write: Callable[[Pool, Plan, Node, Identity], None], name: str) -> None:
        node, identity = self.plan.node(name), await self.identity.future()
        assert node and node.host and identity, "hooks run only in `up`, where the identity is known"
        await in_thread(write, self._sites[node.host].pool, self.plan, node, identity)

    async def _empty_seed(self, args: ErrorHookArgs) -> bool:
        if args.failed_operation == "create":
            try:
                await self._seed(libvirt_seeds.empty, args.name)
            except KubewrightError as error:  # or it would take the place of the create's own
                pulumi.warn(f"{args.name}: its first-boot data stays on the host until `up` or `destroy`: {error}")
        return False

    def machine(self, node: Node, claim: ResourceHookBinding, opts: ResourceOptions) -> Output[str]:
        assert node.host and node.image
        site, plan, pool = self._sites[node.host], self.plan, self.settings.pool

        def named(name: Callable[[Mark], str], *after: pulumi.Resource) -> Output[str]:
            return _tied(self.cluster_id, *after).apply(lambda owner: name(Mark(owner, node.name, node.birth)))

        claims = list(claim.before_create or [])
        # Replacing the boot disk deletes the old machine, through a provider that must be redirected by then.
        opts = ResourceOptions.merge(opts, ResourceOptions(depends_on=[*self._redirected]))

        boot = libvirt.Volume(
            libvirt_lost.boot_name(node.name),
            name=named(names.boot_volume),
            pool=pool,
            format="qcow2",
            size=node.disk_gib * GIB,
            base_volume_name=self._bases[node.image],
            opts=site.options(opts, VOLUME_SEEDS, [*claims, site.vacate_volume]),
        )

        def data_volume(disk: Disk) -> libvirt.Volume:
            return libvirt.Volume(
                f"{node.name}.{disk.name}",
                name=named(lambda mark: names.data_volume(mark, disk), boot),
                pool=pool,
                format="qcow2",
                size=disk.size_gib * GIB,
                opts=site.options(opts, VOLUME_SEEDS, [site.vacate_volume]),
            )

        data = [data_volume(disk) for disk in node.disks]
        user_data: Output[str] = Output.secret(libvirt_seeds.KEYLESS)  # a refresh reads the key into it
        seed = libvirt.CloudInitDisk(
            f"{node.name}-seed",
            name=named(names.seed_volume, boot),
            pool=pool,
            user_data=user_data,
            meta_data=cloud_init.meta_data(node),
            network_config=cloud_init.network_config(plan, node),
            opts=ResourceOptions.merge(
                site.options(opts, CLOUD_INIT_SEEDS, [site.vacate_volume]),
                ResourceOptions(additional_secret_outputs=["userData"]),
            ),
        )

        # A volume's id is its path. A cloud-init disk's has a random suffix.
        paths = [boot.id, *(volume.id for volume in data), seed.id.apply(lambda key: key.split(";")[0])]
        stylesheet = Output.all(site.domain_type, *paths).apply(
            lambda values: libvirt_xslt.domain(node, plan.network, values[0], values[1:])
        )
        shared = [site.network] if site.network else []
        # Claimed again: a create that fails to power on leaves the domain defined, and its volumes in the state.
        domain_opts = site.options(opts, DOMAIN_SEEDS, claims)
        if not plan.distribution_spec.own_os:
            fill = ResourceHook(f"seed-{node.name}", lambda _: self._seed(libvirt_seeds.fill, node.name))
            domain_opts.hooks = ResourceHookBinding(before_create=[*claims, fill], on_error=[self._unseed])
        domain = libvirt.Domain(
            node.name,
            name=node.name,
            description=_tied(self.mark(node), boot, seed, *data, *shared),
            type=site.domain_type,
            machine="q35",
            vcpu=node.cpu,
            memory=node.memory_mib,
            disks=[libvirt.DomainDiskArgs(volume_id=path) for path in paths],
            network_interfaces=self._interfaces(node, site),
            xml=libvirt.DomainXmlArgs(xslt=stylesheet),
            autostart=True,
            running=True,
            opts=domain_opts,
        )
        return domain.id

    def _interfaces(self, node: Node, site: _Site) -> list[libvirt.DomainNetworkInterfaceArgs]:
        card = libvirt.DomainNetworkInterfaceArgs
        if site.network:
            first = card(mac=node.mac, network_name=site.network.name)
        else:
            first = card(mac=node.mac, bridge=self.plan.network.bridge)
        return [first, *(card(mac=nic.mac, bridge=nic.bridge) for nic in node.nics)]
