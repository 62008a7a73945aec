"""`kubewright step VERB`: what Pulumi's Command resources run."""

import sys
from pkgutil import resolve_name

import click
from pydantic import ValidationError

from kubewright.model.errors import KubewrightError
from kubewright.model.run import Job, Watch, unpacked

_VERBS = ["prepare", "bootstrap", "take-out", "rejoin", "rollout", "join", "retire", "healthy", "guard"]


@click.command("step", hidden=True)
@click.argument("verb", type=click.Choice(_VERBS))
@click.argument("wave", type=int, required=False)
def command(verb: str, wave: int | None) -> None:
    """Run one step of `pulumi up`, which passes its input on standard input."""
    from kubewright.model.screens import failure
    from kubewright.operations.reporting.progress import latest, nodes_left, redact
    from kubewright.operations.reporting.status_line import showing
    from kubewright.operations.steps.live import Live

    text = sys.stdin.read()
    if verb == "take-out" and not wave:
        return  # of a finished run from before there were waves
    try:
        given = Watch.model_validate_json(text) if verb == "guard" else Live(Job.model_validate_json(unpacked(text)))
    except ValidationError:
        raise KubewrightError(
            "the `kubewright` on PATH cannot read this step's input; it must be the version that the Pulumi "
            "program imports, so activate the project's virtual environment"
        ) from None
    name = verb.replace("-", "_")
    step = resolve_name(f"kubewright.operations.steps.{name}:{name}")
    if isinstance(given, Watch):
        step(given)
        return
    waves = given.run.waves[wave - 1 :] if wave else ()
    try:
        with nodes_left(waves, "waiting for the new machine" if verb == "rejoin" else "checking"), showing(latest):
            said = step(given, *([wave] if wave else []))
    except KubewrightError as error:
        raise KubewrightError(failure(redact(str(error)), verb)) from None
    if said:
        click.echo(said)  # the state keeps it for the next run
