"""Joins the new machines of one wave, and sees them work. The next wave begins only after this."""

from kubewright.model.errors import KubewrightError
from kubewright.operations.reporting.progress import say, together
from kubewright.operations.steps.join import join_nodes
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.membership import next_turn
from kubewright.operations.steps.service import await_working


def rejoin(live: Live, number: int) -> str:
    waves = live.run.waves
    live.keep_records(live.hypervisor.inventory())
    wave = [node for node in live.plan.nodes if node.name in waves[number - 1]]
    try:
        join_nodes(live, wave)
        together(lambda node: await_working(live, node), wave)
    except KubewrightError as error:
        raise KubewrightError(
            f"{error}\nWave {number} of {len(waves)} failed, and no further node is rebuilt. Take the edit back and "
            "run `pulumi up` to get the node back; or correct it, with a higher `generation` for another image."
        ) from None
    for node in wave:
        say(node.name, "rebuilt")
    return next_turn(live, 2 * number, waves[number] if number < len(waves) else ())
