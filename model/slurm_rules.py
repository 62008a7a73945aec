"""Edits that would cost a running Slurm cluster its queue or its users' files."""

from collections.abc import Iterator

from kubewright.model.plan import Plan


def refusals(old: Plan, new: Plan) -> Iterator[str]:
    if not (old.slurm and new.slurm):
        return
    for name, user in new.slurm.users.items():
        key = f"cluster.slurm.users.{name}.uid"
        if (was := old.slurm.users.get(name)) and was.uid != user.uid:
            yield f"{key}: cannot change from {was.uid} to {user.uid}, since files and jobs have it; put it back"
        elif not was and (owner := next((n for n, it in old.slurm.users.items() if it.uid == user.uid), None)):
            yield f"{key}: {user.uid} stays with {owner}, whose account and files are kept; choose another"
    if new.backend_spec.containers or not old.control_planes:  # there both lie in a volume that outlives the nodes
        return
    was_head, head = old.control_planes[0], new.control_planes[0]
    kept = [] if old.slurm.state_share else ["the queue, with every running job"]
    kept += [f"the files in {old.slurm.shared}"] if old.slurm.shared else []
    is_same = (was_head.name, was_head.birth) == (head.name, head.birth)
    if kept and not is_same and was_head.name not in new.rollout.allow_data_loss:
        yield (
            f"rollout.allowDataLoss: rebuilding or replacing {was_head.name}, the first controller, loses "
            f"{' and '.join(kept)}; save what you need, then list the node under rollout.allowDataLoss"
        )
