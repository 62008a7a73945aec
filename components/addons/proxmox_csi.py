"""The Proxmox CSI driver, with its StorageClasses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from pulumi import ComponentResource, Input, Output, Resource, ResourceOptions

from kubewright.components.addons import sources
from kubewright.components.addons.arguments import Arguments, ReleaseArgs
from kubewright.components.addons.installer import Installer
from kubewright.model.addons import csi
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Plan, Proxmox
from kubewright.operations.machines.proxmox.api import TOKEN_FORM

KEYS = {
    "endpoint": "proxmox.endpoint",
    "insecure": "proxmox.insecure",
    "ca_file": "proxmox.caFile",
    "region": "proxmox.region",
}


class StorageClassArgs(TypedDict):
    """As under `addons.csi.storageClasses`."""

    storage: Input[str]
    default: NotRequired[Input[bool]]
    fstype: NotRequired[Input[str]]
    reclaimPolicy: NotRequired[Input[str]]
    parameters: NotRequired[Input[Mapping[str, Input[str | int | bool]]]]


@dataclass(kw_only=True, repr=False)
class ProxmoxCsiArgs(ReleaseArgs):
    endpoint: Input[str]
    """The URL of Proxmox's API."""
    token: Input[str]
    """The driver's, as `user@realm!name=secret`."""
    region: Input[str]
    """The nodes' label `topology.kubernetes.io/region`. Their zone label must name their Proxmox host."""
    storage_classes: Input[Mapping[str, Input[StorageClassArgs]]]
    ca_file: Input[str] | None = None
    insecure: Input[bool] | None = None


class ProxmoxCsi(ComponentResource):
    """Installs the driver into the cluster of a kubeconfig.

    `Cluster` gives its Installer in place of the arguments, and calls `install` when its nodes are Ready.
    """

    namespace: Output[str]
    version: Output[str]
    """The chart's."""
    storage_classes: dict[str, Output[str]]
    """Each class's name. A claim that takes it from here comes after the class."""

    def __init__(self, name: str, args: ProxmoxCsiArgs | Installer, opts: ResourceOptions | None = None) -> None:
        if isinstance(args, Installer):
            self._read_files(args.plan)
            super().__init__("kubewright:index:ProxmoxCsi", name, None, opts)
            self._installer = args.lent_to(self)
            return
        arguments = Arguments(name, "proxmox-csi", args, KEYS)
        with arguments.checking():
            self._read_files(plan := _plan(arguments))
        super().__init__("kubewright:index:ProxmoxCsi", name, None, opts)
        self._installer = arguments.installer(self, plan, opts)
        self.install(arguments.given["token"], [])

    def _read_files(self, plan: Plan) -> None:
        assert plan.addons.csi and plan.proxmox
        self._chart, self._proxmox = plan.addons.csi, plan.proxmox
        self._source, self._authority = sources.locate("proxmox-csi", self._chart), read_authority(plan.proxmox)

    def install(self, token: Input[str], after: Sequence[Resource]) -> list[Resource]:
        installer, chart, authority = self._installer, self._chart, self._authority
        after = installer.namespace(chart.namespace, after)
        if authority:
            after.append(installer.apply(csi.authority_config_map(chart, authority), after))
        secret: Output[str] = Output.secret(token)
        values = secret.apply(lambda text: csi.values(self._proxmox, chart, text, authority))
        release = installer.release("proxmox-csi", chart, self._source, values, after)
        # Replacing a class leaves its volumes alone.
        immutable = ResourceOptions(replace_on_changes=["parameters", "provisioner", "reclaimPolicy"])
        classes = {
            it["metadata"]["name"]: installer.apply(it, [release], immutable) for it in csi.storage_classes(chart)
        }
        self.namespace, self.version = release.namespace.apply(str), release.version.apply(str)
        self.storage_classes = {name: made.id for name, made in classes.items()}
        self.register_outputs(
            {"namespace": self.namespace, "version": self.version, "storageClasses": self.storage_classes}
        )
        return [release, *classes.values()]


def _plan(arguments: Arguments) -> Plan:
    draft = arguments.read({"cluster": {"distribution": "kubeadm"}, "network": {"cni": "none"}, "proxmox": {}})
    given, token = draft.config.proxmox, arguments.given["token"]
    assert given
    problems = []
    if not (isinstance(token, str) and TOKEN_FORM.fullmatch(token.strip())):
        problems.append("token: is not of the form USER@REALM!NAME=SECRET; give the token's id and its secret")
    if len(given.endpoint) > 1:
        problems.append("endpoint: the driver takes one URL; give one")
    if not given.region:
        problems.append("region: is missing; give the value of the nodes' label topology.kubernetes.io/region")
    if given.insecure and given.ca_file:
        problems.append("ca_file: has no effect with insecure; remove one of the two")
    if problems:
        raise ConfigError(problems)
    return arguments.plan(
        draft, {}, {}, proxmox=Proxmox(endpoint=given.endpoint[0], insecure=given.insecure, ca_file=given.ca_file)
    )


def read_authority(proxmox: Proxmox) -> str | None:
    """The certificates of `proxmox.caFile`, and no key that the file may hold beside them."""
    if not (file := csi.authority_file(proxmox)):
        return None
    try:
        certificates = x509.load_pem_x509_certificates(Path(file).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        problem = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "holds no PEM certificate"
        fix = "use a copy of the host's /etc/pve/pve-root-ca.pem"
        raise ConfigError([f"proxmox.caFile: {file} {problem}; {fix}"]) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
