"""Everything that would stop or endanger `pulumi up`, found without changing anything."""

import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from kubewright.model.config.stack import StackConfig
from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.history import History
from kubewright.model.intent import decide
from kubewright.model.load import parse, warnings
from kubewright.model.plan import Plan
from kubewright.model.run import Credentials, Job
from kubewright.model.supplied import Supplied, read_supplied
from kubewright.model.talos_patches import edits as patch_edits
from kubewright.model.versions import order
from kubewright.operations.clients import plugins
from kubewright.operations.clients.certificates import throwaway_identity
from kubewright.operations.clients.process import run
from kubewright.operations.project.stack_state import at_rest
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.steps.live import Live
from kubewright.tools.setup import forwarding, versions
from kubewright.tools.setup.needs import EVERY_STACKS_PLUGINS
from kubewright.tools.setup.versions import PULUMI

_SET_UP = "run `make setup` and `. ./activate`, or `kubewright setup`"
_VERSION_ARGUMENTS = {
    "pulumi": ["version"],
    "kubewright": ["--version"],
    "kubectl": ["version", "--client"],
    "talosctl": ["version", "--client", "--short"],
    "docker": ["--version"],
    "virsh": ["--version"],
}


@dataclass(frozen=True)
class Report:
    tools: dict[str, str | None]  # each version, or None for one that is missing
    findings: list[Finding]


def _version(program: str) -> str | None:
    if not shutil.which(program):
        return None
    found = re.search(r"\d+\.\d+\.\d+", run([program, *_VERSION_ARGUMENTS[program]]).stdout.decode(errors="replace"))
    return found[0] if found else None


def _tools(plan: Plan | None) -> dict[str, str | None]:
    wanted = ["pulumi", "kubewright"]
    if plan:
        wanted += [*plan.distribution_spec.programs, *plan.backend_spec.programs]
    return {program: _version(program) for program in wanted}


def _tool_findings(tools: Mapping[str, str | None]) -> Iterator[Finding]:
    """Hypervisors and distributions report on their own programs."""
    for program in ("pulumi", "kubewright", "kubectl"):
        if tools.get(program, "") is None:
            yield Finding(f"{program} is not on PATH, or does not run", _SET_UP, blocking=program != "kubectl")
    if (engine := tools["pulumi"]) and order(engine) < order(PULUMI):
        yield Finding(f"Pulumi {engine} is older than {PULUMI}", _SET_UP)


def _plugin_findings(plan: Plan) -> Iterator[Finding]:
    in_cluster = plan.addons.releases()
    for name in (*EVERY_STACKS_PLUGINS, *plan.backend_spec.plugins, *(["kubernetes"] if in_cluster else [])):
        if not plugins.is_installed(name):
            problem = f"Pulumi's {name} plugin {versions.plugin(name)} is not installed"
            yield Finding(problem, _SET_UP, blocking=not plugins.may_be_downloaded())


def _firewall_findings(plan: Plan) -> Iterator[Finding]:
    """Never blocking: a rule that we cannot judge may let the frames pass."""
    if plan.backend_spec.local and (
        harm := forwarding.found() or (plan.backend_spec.containers and forwarding.foreseen())
    ):
        yield Finding(*harm, blocking=False)


def _finding(text: str, blocking: bool = True) -> Finding:
    problem, _, fix = text.partition("; ")
    return Finding(problem, fix or "see docs/troubleshooting.md", blocking)


def _findings(
    plan: Plan, past: History, credentials: Credentials, supplied: Supplied, digest: str | None
) -> Iterator[Finding]:
    # Proxmox reports a host that holds the quorum by itself, from where the VMs really are.
    yield from (_finding(text, False) for text in warnings(plan) if not text.startswith("proxmox.hosts:"))
    yield from _plugin_findings(plan)
    yield from _firewall_findings(plan)
    if past.established and (running := past.standing):
        yield from map(_finding, dict.fromkeys(patch_edits.refusals(running, plan)))
        yield from (_finding(text, False) for text in dict.fromkeys(patch_edits.warnings(running, plan)))
    try:
        intent = decide(plan, past, date.today(), digest)
    except ConfigError as error:
        yield from map(_finding, error.problems)
        intent = decide(plan, History(machines=past.machines), date.today())
    identity = past.job.identity if past.job else throwaway_identity(supplied.authorities)
    # With nothing to do, the run is the last one, whose nodes have long since come and gone.
    coming = at_rest(intent.run, plan, past.finished) if intent.run is past.intent else intent.run
    live = Live(Job(run=coming, identity=identity, credentials=credentials))
    creating = [node for node in plan.nodes if node.name in coming.creating]
    yield from live.distribution.findings()
    try:
        yield from live.hypervisor.findings(creating)
        yield from live.hypervisor.remains()
    except KubewrightError as error:
        yield _finding(str(error))


def examine(settings: Mapping[str, Any], stack: str, past: History) -> Report:
    if not any(key.rpartition(":")[2] in StackConfig.known_keys() for key in settings):
        problem = "neither the stack's config nor its state describes a cluster"
        return _report(
            None, [Finding(problem, "write the stack file, or check your own program with `pulumi preview`")]
        )
    plan = None
    found: list[Finding] = []
    try:
        plan = parse(settings, stack, past.standing)
        supplied = read_supplied(settings.get("kubewright:identity"))
        found += _findings(plan, past, Credentials.from_config(settings), supplied, supplied.digest)
    except ConfigError as error:
        found += map(_finding, error.problems)
    return _report(plan, found)


def examine_recorded(past: History) -> Report:
    """For settings that only the user's own program has."""
    assert past.intent
    plan, credentials = past.intent.plan, past.job.credentials if past.job else Credentials()
    note = Finding("checked as of the last `pulumi up`", "`pulumi preview` checks later edits to your program", False)
    return _report(plan, [*_findings(plan, past, credentials, Supplied(), past.intent.supplied_identity), note])


def _report(plan: Plan | None, found: list[Finding]) -> Report:
    tools = _tools(plan)
    return Report(tools, sorted([*_tool_findings(tools), *found], key=lambda finding: not finding.blocking))
