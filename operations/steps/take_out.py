"""Removes the members whose machines Pulumi replaces next. New machines exist by now, so etcd can grow first."""

from kubewright.operations.steps.disruption import remove
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.membership import working_and_dead


def take_out(live: Live) -> None:
    doomed = live.doomed(live.hypervisor.inventory())
    live.keep_records(doomed)
    remove(live, *working_and_dead(live, doomed))
