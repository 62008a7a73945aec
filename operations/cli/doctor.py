"""`kubewright doctor`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from kubewright.model.config.stack import SECRET_KEYS
from kubewright.model.errors import KubewrightError
from kubewright.operations.cli import options
from kubewright.operations.inspection.doctor import examine, examine_recorded
from kubewright.operations.project import stack_state
from kubewright.operations.project.stack_files import blaming, read_config
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import redact


@click.command()
@options.stack
@options.cluster
@options.as_json
def command(stack: str | None, cluster: str | None, as_json: bool) -> None:
    """Check the tools, the stack file and the hypervisor before a change.

    Changes nothing. Exits 1 if `pulumi up` would be stopped.
    """
    name, unread = stack_state.selected(stack), []
    try:
        settings, state = stack_state.config(name), stack_state.export(name)
    except KubewrightError as error:
        with blaming(file := Path(f"Pulumi.{name}.yaml")):
            # Without Pulumi a secret is only its cipher text.
            settings = {key: value for key, value in read_config(file).items() if key not in SECRET_KEYS}
        state = {}
        unread = [Finding(f"checked as a new cluster: {error}", f"run `kubewright setup --stack {name}`", False)]
    stored = stack_state.cluster_in(state, cluster)
    if stored.history.intent and not stack_state.describes(settings, stored):
        report = examine_recorded(stored.history)
    else:
        report = examine(settings, name, stored.history)
    findings = [Finding(redact(f.problem), redact(f.fix), f.blocking) for f in (*report.findings, *unread)]
    errors = sum(finding.blocking for finding in findings)
    if as_json:
        click.echo(
            json.dumps({"ok": not errors, "tools": report.tools, "findings": list(map(asdict, findings))}, indent=2)
        )
    else:
        click.echo("Tools: " + ", ".join(f"{tool} {version or '(missing)'}" for tool, version in report.tools.items()))
        for finding in findings:
            click.echo(f"\n{'error' if finding.blocking else 'warning'}: {finding.problem}\n  fix: {finding.fix}")
        click.echo(f"\n{name}: " + (f"{errors} to fix before `pulumi up`" if errors else "ready for `pulumi up`"))
    sys.exit(bool(errors))
