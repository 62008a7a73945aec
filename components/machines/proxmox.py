"""VMs on Proxmox VE. The provider makes and deletes them; every change in between is the rollout's."""

import inspect
from collections import defaultdict
from functools import cached_property

import pulumi_proxmoxve as pve
from pulumi import Output, Resource, ResourceHook, ResourceHookArgs, ResourceHookBinding, ResourceOptions
from pulumi_command import local

from kubewright.components.machines import proxmox_seeds
from kubewright.components.machines.base import Backend
from kubewright.components.machines.proxmox_csi import csi_identity
from kubewright.components.threads import in_thread
from kubewright.model.identity import Identity, Mark
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import hardware, images, pools
from kubewright.operations.machines.proxmox.access import Access
from kubewright.operations.machines.proxmox.api import CA_VARIABLE, Api, token_from
from kubewright.operations.machines.proxmox.deed import Deed
from kubewright.operations.machines.proxmox.vms import Vms


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


# An update by the provider starts a stopped VM, re-plugs network cards, detaches the CSI driver's disks, fails after
# a migration, and happens on all VMs at once; some inputs replace the VM, and some never stop showing a diff. So it
# sees two inputs only: the mark, and whether a refresh found the VM off. A replacement still gets today's values.
IGNORED = [
    _camel(name)
    for name in inspect.signature(pve.VmLegacyArgs).parameters
    if name not in ("__self__", "smbios", "started")
]
# Outputs that the provider plans anew whenever it thinks that the cards differ, ignored or not.
IGNORED += ["ipv4Addresses", "ipv6Addresses", "networkInterfaceNames"]
# People set these, and any difference in `smbios` replaces the VM.
IGNORED += [f"smbios.{field}" for field in ("manufacturer", "product", "serial", "sku")]


class ProxmoxBackend(Backend):
    def __init__(
        self,
        plan: Plan,
        cluster_id: Output[str],
        identity: Output[Identity],
        credentials: Credentials,
        opts: ResourceOptions,
    ) -> None:
        super().__init__(plan, cluster_id, identity, credentials, opts)
        assert plan.proxmox
        self.settings = plan.proxmox
        self._access = Access.of(plan)
        token = token_from(credentials)
        self.provider = pve.Provider(
            f"{plan.name}-proxmox",
            endpoint=self.settings.endpoint,
            insecure=self.settings.insecure,
            api_token=token if credentials.proxmox_token else None,  # else it reads the environment, as we did
            opts=opts.merge(
                ResourceOptions(env_var_mappings={CA_VARIABLE: "SSL_CERT_FILE"} | self._access.as_mapping())
            ),
        )
        self._by_host: dict[str, list[Resource]] = defaultdict(list)
        self._hooks = ResourceHookBinding(before_update=[ResourceHook(f"{plan.name}-start-vm", self._start)])
        if any(plan.vm(node).pool for node in plan.nodes):
            pooling = ResourceHookBinding(before_create=[ResourceHook(f"{plan.name}-provide-pool", self._provide_pool)])
            self._hooks = ResourceHookBinding.merge(self._hooks, pooling)
        if not plan.distribution_spec.own_os:
            discard = ResourceHook(f"{plan.name}-discard-seed", self._discard_seed)
            seeding = ResourceHookBinding(
                before_create=[ResourceHook(f"{plan.name}-upload-seed", self._upload_seed)],
                after_create=[discard],
                after_update=[discard],  # which is how a create that failed to power on is finished
            )
            self._hooks = ResourceHookBinding.merge(self._hooks, seeding)

    @cached_property
    def api(self) -> Api:
        return Api(self.settings, self.credentials)

    def machine(self, node: Node, claim: ResourceHookBinding, opts: ResourceOptions) -> Output[str]:
        assert node.host
        # Many creates at once run into storage locks. Waiting for an earlier VM orders them and, being no input,
        # carries neither a change nor a replacement from that VM to this one.
        earlier = self._by_host[node.host]
        width = self.settings.parallel_creates
        own = ResourceOptions(
            provider=self.provider,
            depends_on=[earlier[-width]] if len(earlier) >= width else [],
            hooks=ResourceHookBinding.merge(claim, self._hooks),
            ignore_changes=IGNORED,
            replace_on_changes=["smbios"],
            delete_before_replace=True,  # otherwise the new VM adopts the old one, which is then deleted
        )
        settings = self.plan.vm(node)
        order = settings.startup_order
        vm = pve.VmLegacy(
            node.name,
            name=node.name,
            node_name=node.host,
            vm_id=node.vm_id,
            description=f"Node of the cluster {self.plan.name}, made by Kubewright. Change it in the stack file.",
            tags=hardware.tags(self.plan, node),
            pool_id=settings.pool,
            # Not in the notes, which people edit. The provider adds a uuid, which is new with each VM.
            smbios=pve.VmLegacySmbiosArgs(family=self.mark(node), version=hardware.binding(node.vm_id)),
            # Without `flags`, the provider stores null and plans an empty list, for ever.
            cpu=pve.VmLegacyCpuArgs(cores=node.cpu, sockets=1, type=settings.cpu_type, flags=[]),
            memory=pve.VmLegacyMemoryArgs(dedicated=node.memory_mib, floating=0),  # a kubelet cannot follow a balloon
            machine=settings.machine,
            bios=settings.bios,
            efi_disk=self._efi_disk(node),
            operating_system=pve.VmLegacyOperatingSystemArgs(type="l26"),
            scsi_hardware="virtio-scsi-pci",
            disks=self._disks(node),
            boot_orders=[hardware.BOOT_SLOT],
            # Left out, this becomes the host's own drive. q35 has only ide0 and ide2.
            cdrom=pve.VmLegacyCdromArgs(file_id="none", interface="ide0"),
            initialization=self._talos_drive(node) if node.talos else None,
            network_devices=[
                pve.VmLegacyNetworkDeviceArgs(
                    model="virtio", bridge=card.bridge, mac_address=card.mac.upper(), vlan_id=card.vlan, mtu=card.mtu
                )
                for card in hardware.cards(self.plan, node)
            ],
            hostpcis=[
                pve.VmLegacyHostpciArgs(
                    device=f"hostpci{number}", mapping=device.mapping, pcie=hardware.is_pcie(settings), rombar=True
                )
                for number, device in enumerate(node.devices)
            ],
            serial_devices=[pve.VmLegacySerialDeviceArgs(device="socket")],  # Debian panics at first boot without
            agent=pve.VmLegacyAgentArgs(
                enabled=hardware.has_agent(self.plan, node),
                wait_for_ip=pve.VmLegacyAgentWaitForIpArgs(disabled=True),  # or each read may take 15 minutes
            ),
            startup=None if order is None else pve.VmLegacyStartupArgs(order=order),
            on_boot=True,
            started=True,
            reboot_after_update=False,
            stop_on_destroy=True,  # a shutdown can hang, and holds the VM's lock while it does
            delete_unreferenced_disks_on_destroy=False,  # it would take any old volume that has this VM's id
            opts=opts.merge(own),
        )
        earlier.append(vm)
        incarnation = vm.smbios.apply(lambda smbios: str(smbios.uuid if smbios else ""))
        self._deed(node, incarnation, opts)
        return incarnation

    def csi_token(self, parent: Resource) -> Output[str]:
        opts = ResourceOptions(parent=parent, provider=self.provider)
        return csi_identity(self.plan.name, self.cluster_id, self.api, opts)

    def _deed(self, node: Node, incarnation: Output[str], opts: ResourceOptions) -> None:
        """The provider deletes whatever has the VM's id by then. This is deleted first, and refuses for a stranger."""
        token = Credentials(proxmox_token=self.credentials.proxmox_token)

        def text(owner: str) -> str:
            mark = Mark(owner, node.name, node.birth)
            deed = Deed(proxmox=self._access.proxmox, credentials=token, vm_id=node.vm_id or 0, mark=mark)
            return deed.model_dump_json(exclude_defaults=True)

        stdin: Output[str] = Output.secret(self.cluster_id.apply(text))
        local.Command(
            f"{node.name}-deed",
            delete="exec kubewright deed",
            stdin=stdin,
            triggers=[incarnation],
            add_previous_output_in_env=False,
            opts=opts.merge(ResourceOptions(delete_before_replace=True)),
        )

    def _disks(self, node: Node) -> list[pve.VmLegacyDiskArgs]:
        assert node.image
        settings = self.plan.vm(node)

        def disk(slot: str, gib: int, serial: str | None, source: str | Output[str] | None) -> pve.VmLegacyDiskArgs:
            return pve.VmLegacyDiskArgs(
                interface=slot,
                datastore_id=node.datastore,
                size=gib,
                serial=serial,
                import_from=source,
                discard="on",
                iothread=True,
                cache=None if slot == hardware.SEED_SLOT else settings.disk_cache,
                backup=None if slot == hardware.SEED_SLOT else settings.disk_backup,
            )

        disks = [
            disk(hardware.BOOT_SLOT, node.disk_gib, None, images.volume_id(self.plan, images.file_name(node.image)))
        ]
        for slot, data in zip(hardware.DATA_SLOTS, node.disks, strict=False):
            disks.append(disk(slot, data.size_gib, data.name, None))
        if not node.talos:
            name = self.cluster_id.apply(lambda owner: proxmox_seeds.file_name(Mark(owner, node.name, node.birth)))
            source = name.apply(lambda name: images.volume_id(self.plan, name))
            disks.append(disk(hardware.SEED_SLOT, 1, "cidata", source))
        return disks

    def _efi_disk(self, node: Node) -> pve.VmLegacyEfiDiskArgs | None:
        if self.plan.vm(node).bios != "ovmf":
            return None
        return pve.VmLegacyEfiDiskArgs(datastore_id=node.datastore, type="4m", pre_enrolled_keys=False)

    def _talos_drive(self, node: Node) -> pve.VmLegacyInitializationArgs:
        """Proxmox's own cloud-init drive. Talos takes its name and addresses from it, and waits for a config."""
        network = self.plan.network
        ipv4 = pve.VmLegacyInitializationIpConfigIpv4Args(
            address=f"{node.address}/{network.prefix}", gateway=network.gateway
        )
        ipv6 = pve.VmLegacyInitializationIpConfigIpv6Args(
            address=f"{node.address6}/{network.prefix6}", gateway=network.gateway6
        )
        dns = pve.VmLegacyInitializationDnsArgs(servers=network.dns or None, domain=network.domain)
        return pve.VmLegacyInitializationArgs(
            datastore_id=node.datastore,
            interface=hardware.CLOUD_INIT_SLOT,
            type="nocloud",
            ip_configs=[pve.VmLegacyInitializationIpConfigArgs(ipv4=ipv4, ipv6=ipv6 if node.address6 else None)],
            dns=dns if network.dns or network.domain else None,
        )

    async def _start(self, args: ResourceHookArgs) -> None:
        """After a create that failed to power on, the provider would try the same config for ever."""
        node, owner = self.plan.node(args.name), await self.cluster_id.future()
        assert node and owner
        await in_thread(Vms(self.api, self.plan, owner).start, node)

    async def _provide_pool(self, args: ResourceHookArgs) -> None:
        if (node := self.plan.node(args.name)) and (pool := self.plan.vm(node).pool):
            await in_thread(pools.provide, self.api, pool)

    async def _upload_seed(self, args: ResourceHookArgs) -> None:
        node, identity = self.plan.node(args.name), await self.identity.future()
        assert node and identity
        await in_thread(proxmox_seeds.upload, self.api, self.plan, node, identity)

    async def _discard_seed(self, args: ResourceHookArgs) -> None:
        """No hook runs after a failed create. The next try uploads over that seed, and discards it."""
        node, identity = self.plan.node(args.name), await self.identity.future()
        assert node and node.host and identity
        await in_thread(proxmox_seeds.discard, self.api, node.host, identity.mark(node))
