"""Stack config in, Plan out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kubewright.model import (
    birth,
    charts,
    corrections,
    machine_rules,
    misreadings,
    placement_rules,
    rules,
    unused_rules,
    variables,
    version_rules,
)
from kubewright.model.addons.cilium_rules import unannounced
from kubewright.model.changes import missed
from kubewright.model.compare import is_sealed
from kubewright.model.config.problems import SealedProblem
from kubewright.model.config.stack import read_config
from kubewright.model.errors import ConfigError
from kubewright.model.plan import API_PORT, Docker, Origins, Plan, Rollout
from kubewright.model.planner import (
    addons,
    cluster,
    kubeadm,
    libvirt,
    network,
    nodes,
    placement,
    pools,
    proxmox,
    site,
    slurm,
)
from kubewright.model.planner.draft import Draft
from kubewright.model.stack_file import TypedConfig, beside, read_stack_file
from kubewright.model.words import some

__all__ = ["SealedConfigError", "parse", "read_stack_file", "warnings"]


class SealedConfigError(ConfigError):
    """Nothing was found wrong, but values that the Plan needs are encrypted."""


def parse(config: Mapping[str, Any], stack: str, previous: Plan | None = None) -> Plan:
    """The Plan for a stack's config, keyed by full names such as `kubewright:cluster`.

    From `previous`, nodes keep their hosts, held nodes their whole record, and built-in charts their versions.
    Raises ConfigError with every problem.
    """
    with beside(config):
        return _as_typed(config, stack, previous)


def _as_typed(config: Mapping[str, Any], stack: str, previous: Plan | None) -> Plan:
    found = misreadings.among(config.respelt, config) if isinstance(config, TypedConfig) else []
    try:
        plan = _parse(config, stack, previous)
    except ConfigError as error:
        raise type(error)(misreadings.explained(error.problems, found)) from None
    if not found:
        return plan
    misread = misreadings.judge(found, config, plan, previous, lambda other: _parse(other, stack, previous))
    return plan.model_copy(update={"origins": replace(plan.origins, misread=misread)})


def _parse(config: Mapping[str, Any], stack: str, previous: Plan | None) -> Plan:
    sound, problems = read_config(config)
    draft = Draft(sound, stack, previous)
    for subject in (cluster, proxmox, libvirt, site, network, pools, kubeadm, slurm, addons):
        problems += subject.problems(draft)
    if problems:
        only_sealed = all(isinstance(problem, SealedProblem) for problem in problems)
        raise (SealedConfigError if only_sealed else ConfigError)(dict.fromkeys(problems))
    plan = _build(draft)
    if problems := list(nodes.clashes(draft, plan)):
        raise ConfigError(problems)
    if previous:
        plan = plan.model_copy(update={"rollout": plan.rollout.model_copy(update={"missed": missed(previous, plan)})})
    return placement.as_stored(corrections.apply(libvirt.with_dropped(plan, previous), previous), previous)


def _build(draft: Draft) -> Plan:
    given, rollout = draft.config.cluster, draft.config.rollout
    net, machines = network.build(draft), nodes.build(draft)
    kubernetes = draft.distribution.kubernetes
    endpoint = given.endpoint or f"https://{net.vip or machines[0].address}:{API_PORT}" if kubernetes else None
    names = {"hold": sorted(set(rollout.hold)), "allow_data_loss": sorted(set(rollout.allow_data_loss))}
    plan = Plan(
        name=draft.name,
        distribution=given.distribution,
        kubernetes_version=given.kubernetes_version if kubernetes else None,
        endpoint=endpoint,
        first_endpoint=_first_endpoint(endpoint, draft.previous),
        registry_mirrors=dict(sorted(given.registry_mirrors.items())),
        kubernetes_downloads=given.kubernetes_downloads.rstrip("/"),
        ssh_keys=tuple(dict.fromkeys(given.ssh_keys)),
        cloud_init=given.cloud_init,
        proxmox=proxmox.build(draft),
        libvirt=libvirt.build(draft),
        docker=Docker() if draft.config.docker else None,
        lost_hosts=tuple(sorted(set(placement.lost(draft)))),
        host_choices=placement.choices(draft, machines) or None,
        api_names=tuple(sorted(set(given.api_names))),
        site=site.build(draft),
        slurm=slurm.build(draft),
        network=net,
        nodes=machines,
        rollout=Rollout(**dict(rollout) | names),
        addons=addons.build(draft),
        talos_factory=given.talos.factory.rstrip("/") if given.talos else Plan.model_fields["talos_factory"].default,
        origins=Origins(nodes.owners(draft), unused_rules.dropped(draft)),
    )
    return birth.settled(plan, draft.previous)


def _first_endpoint(endpoint: str | None, previous: Plan | None) -> str | None:
    first = previous.first_endpoint or previous.endpoint if previous else None
    return first if first != endpoint and not (is_sealed(first) or is_sealed(endpoint)) else None


def warnings(plan: Plan) -> list[str]:
    """What is allowed, and may still be regretted."""
    found = []
    members = plan.control_planes if plan.has_kubernetes else ()
    if members and len(members) % 2 == 0:
        found.append(
            f"pools.{members[0].pool}.count: {len(members)} control planes survive no more failures than "
            f"{len(members) - 1}; raise the count, or bring the absent node back"
        )
    found += placement_rules.warnings(plan)
    if plan.proxmox and plan.proxmox.insecure:
        found.append(
            "proxmox.insecure: the API's certificate is not checked, so the token can be intercepted; "
            "set proxmox.caFile instead"
        )
    if not plan.distribution_spec.own_os:
        unverified = {plan.key(n, "image") for n in plan.nodes if n.image and n.image.url and not n.image.sha256}
        problem = "is not set, so the download is not verified; add the checksum"
        found += (f"{key}.sha256: {problem}" for key in sorted(unverified))
    found += [*rules.mistakes(plan), *corrections.pending(plan), *charts.unsupported(plan)]
    found += [*machine_rules.tight(plan), *unannounced(plan), *unused_rules.leftovers(plan)]
    found += [*version_rules.unknown(plan), *variables.warnings(plan)]
    if plan.rollout.hold:
        found.append(f"rollout.hold: no change reaches {some(plan.rollout.hold)}; release them when you are done")
    if standing := [node.name for node in plan.nodes if node.name in plan.rollout.allow_data_loss]:
        found.append(f"rollout.allowDataLoss: any rebuild may wipe {some(standing)}; remove them when you are done")
    return found
