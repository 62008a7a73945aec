"""A machine that Pulumi is about to make, although the run took it for standing.

`--replace` does that, once the guard has seen the node leave. So does `up --refresh --run-program`, which refreshes
a machine only after the run is decided: `prepare` has then not taken the dead member out.
"""

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.steps.live import Live


def require_departed(job: str, node: Node) -> None:
    try:
        if Live(Job.model_validate_json(job)).kube.find(f"/api/v1/nodes/{node.name}") is None:
            return
        doubt = "it is still a member"
    except KubewrightError as error:
        doubt = f"it may still be a member ({error})"
    raise KubewrightError(
        f"{node.name}: its machine is gone, which this run learned too late, and {doubt}; run `pulumi up` again"
    )
