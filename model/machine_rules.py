"""Machines that cannot boot their distribution, or are smaller than it asks for."""

from collections.abc import Iterator

from kubewright.model.errors import Mistake
from kubewright.model.plan import Node, Plan
from kubewright.model.specs import Size

# Proxmox's CPU types that fall short of each level.
_32_BIT = {"486", "athlon", "coreduo", "kvm32", "pentium", "pentium2", "pentium3", "qemu32"}
_FIRST_64_BIT = {"Conroe", "Opteron_G1", "Opteron_G2", "Opteron_G3", "Penryn", "core2duo", "kvm64", "phenom", "qemu64"}
_BELOW = {"x86-64": _32_BIT, "x86-64-v2": _32_BIT | _FIRST_64_BIT}


def _sizes(plan: Plan) -> Iterator[tuple[Node, Size, int]]:
    for node in plan.nodes:
        given = {"cpu": node.cpu, "memory": node.memory_mib, "disk": node.disk_gib}
        for size in plan.distribution_spec.sizes:
            if size.role in (None, node.role):
                yield node, size, given[size.key]


def mistakes(plan: Plan) -> Iterator[Mistake]:
    spec = plan.distribution_spec
    for node in plan.nodes:
        if plan.proxmox and spec.cpu_level and (cpu := plan.vm(node).cpu_type) in _BELOW[spec.cpu_level]:
            key = "proxmox.vm.cpuType" if cpu == plan.proxmox.cpu_type else plan.key(node, "vm.cpuType")
            problem = f"cannot run {spec.title}, which needs an {spec.cpu_level} CPU; use x86-64-v2-AES or host"
            yield Mistake(f"{key}: {cpu} {problem}", (key, cpu))
    for node, size, given in _sizes(plan):
        if given < size.least:
            yield Mistake(
                f"{plan.key(node, size.key)}: {given}{size.unit} is too little for a {spec.title} "
                f"{size.role or 'node'}; give at least {size.advised}{size.unit}",
                (node.pool, size.key, given),
            )


def tight(plan: Plan) -> list[str]:
    """Warnings of machines that do boot."""
    found = (
        f"{plan.key(node, size.key)}: {given}{size.unit} is less than {plan.distribution_spec.title} asks for a "
        f"{size.role or 'node'}; give {size.advised}{size.unit}"
        for node, size, given in _sizes(plan)
        if size.least <= given < size.advised
    )
    return list(dict.fromkeys(found))
