"""Whether what a backup holds can serve a Plan. `run` is the backup's."""

from kubewright.model.plan import Plan
from kubewright.model.refusals import other_cluster
from kubewright.model.run import Run
from kubewright.model.versions import minor


def misfits(run: Run, plan: Plan, supplied_identity: str | None) -> list[str]:
    found = other_cluster(run.plan, plan)
    if supplied_identity != run.supplied_identity:
        found.append("identity: is not what it was at the backup; put it back")
    return found


def other_minor(run: Run, plan: Plan) -> list[str]:
    """Only a snapshot minds this; machines that are adopted do not."""
    was, now = run.plan.kubernetes_version, plan.kubernetes_version
    if was and now and minor(was) != minor(now):
        return [f"cluster.kubernetesVersion: is {now}; restore at the backup's {was}, and then upgrade"]
    return []
