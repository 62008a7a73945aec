"""Edits that would cost a running Slurm cluster its queue or its users' files."""

from collections.abc import Iterator

from kubewright.model.plan import Node, Plan


def refusals(old: Plan, new: Plan) -> Iterator[str]:
    if not (old.slurm and new.slurm):
        return
    for name, user in new.slurm.users.items():
        key = f"cluster.slurm.users.{name}.uid"
        if (was := old.slurm.users.get(name)) and was.uid != user.uid:
            yield f"{key}: cannot change from {was.uid} to {user.uid}, since files and jobs have it; put it back"
        elif not was and (owner := next((n for n, it in old.slurm.users.items() if it.uid == user.uid), None)):
            yield f"{key}: {user.uid} stays with {owner}, whose account and files are kept; choose another"
    for node in old.control_planes:
        if (lost := losses(old, new, node)) and node.name not in new.rollout.allow_data_loss:
            yield (
                f"rollout.allowDataLoss: rebuilding or replacing {node.name}, the first controller, loses {lost}; "
                "save what you need, then list the node under rollout.allowDataLoss"
            )


def losses(old: Plan, new: Plan, was: Node) -> str:
    """What the cluster loses with this node, in words. In containers it all lies in a volume that outlives them."""
    if not (old.slurm and new.slurm) or new.backend_spec.containers or old.control_planes[:1] != (was,):
        return ""
    if (was.name, was.birth) == (new.control_planes[0].name, new.control_planes[0].birth):
        return ""
    lost = [] if old.slurm.state_share else ["the queue, with every running job"]
    return " and ".join([*lost, *([f"the files in {old.slurm.shared}"] if old.slurm.shared else [])])
