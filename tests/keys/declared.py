"""What the components hand to providers, caught at the SDK's door, so that no engine has to run."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

from pulumi import ComponentResource, Resource, ResourceHookBinding, ResourceOptions

from kubewright.components.addons import addons, gateway, installer, sources
from kubewright.components.machines import proxmox
from kubewright.stacks import addons as composition


class Declared(Resource):
    def __init__(self, name, /, opts, **inputs):
        self.name, self.opts, self.inputs = name, opts, inputs
        self.smbios = SimpleNamespace(apply=lambda read: "")

    @property
    def after(self):
        return [each.name for each in self.opts.depends_on or ()]


@contextmanager
def addons_of(plan):
    """The add-ons' component, whose releases are `Declared`."""
    with (
        patch.multiple(ComponentResource, __init__=lambda *_: None, register_outputs=lambda *_: None),
        patch.multiple(installer, Release=Declared, RepositoryOptsArgs=dict),
        patch.multiple(installer.Installer, _hook=lambda *_: None, namespace=lambda *_: []),
    ):
        component = addons.Addons("lab", plan, None, False, ResourceOptions())
        component.installer._provider = None
        yield component


def releases(job):
    """Each Helm release, but for the values and objects, which `render_addon` gives."""
    plan = job.plan
    with addons_of(plan) as component:
        own = component.installer
        for name, chart in plan.addons.releases().items():
            if name not in plan.addons.charts:
                own.release(name, chart, sources.locate(name, chart), {}, [])
        component.charts([])
    crds = plan.addons.cilium and gateway.chart(plan.addons.cilium)
    return crds, {name: (it.inputs, it.opts.ignore_changes, it.after) for name, it in own.releases.items()}


def csi_token(job):
    context, backend = MagicMock(plan=job.plan, credentials=job.credentials), MagicMock()
    backend.csi_token.return_value = "one that is made for it"
    with patch.multiple(composition, ClusterAddons=lambda *given: given[4], Output=SimpleNamespace(secret=str)):
        return composition.addons_for(context, backend, None)


def _proxmox(job):
    sdk = MagicMock(VmLegacy=Declared)
    sdk.Provider.return_value = None
    with patch.multiple(proxmox, pve=sdk, local=MagicMock(), Output=MagicMock(), ResourceHook=MagicMock()):
        backend = proxmox.ProxmoxBackend(job.plan, MagicMock(), MagicMock(), job.credentials, ResourceOptions())
        for node in job.plan.nodes:
            backend.machine(node, ResourceHookBinding(), ResourceOptions())
    return sdk.Provider.call_args.kwargs, [vm for on_host in backend._by_host.values() for vm in on_host]


def proxmox_provider(job):
    return job.plan.proxmox and _proxmox(job)[0] | {"opts": None}


def order_of_creation(job):
    return {vm.name: vm.after for vm in _proxmox(job)[1]}
