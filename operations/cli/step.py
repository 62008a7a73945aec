"""`kubewright step VERB`: what Pulumi's Command resources run."""

import sys
from pkgutil import resolve_name

import click
from pydantic import ValidationError

from kubewright.model.errors import KubewrightError
from kubewright.model.run import Job, Watch

_VERBS = ["prepare", "take-out", "bootstrap", "rollout", "join", "retire", "healthy", "guard"]


@click.command("step", hidden=True)
@click.argument("verb", type=click.Choice(_VERBS))
def command(verb: str) -> None:
    """Run one step of `pulumi up`, which passes its input on standard input."""
    from kubewright.operations.steps.live import Live

    text = sys.stdin.read()
    try:
        given = Watch.model_validate_json(text) if verb == "guard" else Live(Job.model_validate_json(text))
    except ValidationError:
        raise KubewrightError(
            "the `kubewright` on PATH cannot read this step's input; it must be the version that the Pulumi "
            "program imports, so activate the project's virtual environment"
        ) from None
    name = verb.replace("-", "_")
    resolve_name(f"kubewright.operations.steps.{name}:{name}")(given)
