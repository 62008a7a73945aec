import pytest

from kubewright.model import folding
from kubewright.model.change import Change
from kubewright.model.load import parse
from kubewright.model.report import describe
from kubewright.model.screens import failure, usage
from kubewright.operations.reporting.progress import counted, nodes_left, say
from tests.proxmox.bench import LINUX, TALOS


def restart(number, reason, **more):
    return Change(node=f"lab-work-{number}", action="restart", reason=reason, **more)


def test_names_fold_as_a_shell_would_expand_them():
    ends = ["10", "1", "2", "3", "5", "6", "07", "gpu"]
    assert folding.names([f"lab-work-{end}" for end in ends]) == "lab-work-{1..3,5,6,10,07,gpu}"


def test_only_like_changes_share_a_line():
    found = [restart(n, "memory 2Gi -> 8Gi" if n == 7 else "memory 2Gi -> 4Gi", data_loss=n == 9) for n in range(1, 41)]
    assert [" ".join(line.split()) for line in describe(found, 20).splitlines()] == [
        "Changes, in order (40 to restart):",
        "restart lab-work-{1..6,8,10..40} memory 2Gi -> 4Gi",
        "restart lab-work-7 memory 2Gi -> 8Gi",
        "restart lab-work-9 DATA LOSS: memory 2Gi -> 4Gi",
    ]
    assert len(describe(found).splitlines()) == 41


def test_unlike_changes_are_cut_short_but_never_a_loss_of_data():
    lines = describe([restart(n, f"cpu 1 -> {n}", data_loss=n == 40) for n in range(1, 41)], 20, "see").splitlines()
    assert len(lines) == 23
    assert lines[-2:] == ["  restart  lab-work-40  DATA LOSS: cpu 1 -> 40", "  and 19 more: see"]


def test_only_notes_about_nodes_fold():
    notes = ["a-1: is off", "a-2: is off", "a-3: is gone", "b-1: is off", "b-2: is off", "no subject"]
    assert folding.notes(notes, ["a-1", "a-2", "a-3"]) == ["a-{1,2}: is off", *notes[2:]]


def test_a_long_failure_ends_with_its_cause():
    error = "\n".join(f"n-{n}: join failed: no route" + "\n    a line of its log" * 20 for n in range(1, 40))
    cause, then = failure(error, "join").splitlines()[-2:]
    assert cause == "Cause: n-1: join failed: no route"
    assert "`pulumi up`" in then
    assert failure("n-1: is off", "join").splitlines() == ["n-1: is off", then]


@pytest.mark.parametrize(("config", "way_in"), [(LINUX, "ssh"), (TALOS, "talosconfig")])
def test_a_success_names_what_the_distribution_has(config, way_in):
    lines = usage(parse(config, "lab"), "lab").splitlines()[1:]
    assert [line.split()[1] for line in lines] == ["kubeconfig", way_in, "status"]


def test_lines_count_the_nodes_that_are_left_and_a_wave_keeps_its_count(capsys):
    first, *rest = parse(LINUX, "lab").nodes
    for batch in counted([[first], rest]):
        say(batch[0].name, "draining")
    with nodes_left([list("abcd"), list("efg")]):
        for _ in counted([rest]):
            say("a", "draining")
    say("cluster", "healthy")
    assert capsys.readouterr().err.splitlines() == [
        "[3 left] lab-control-1: draining",
        "[2 left] lab-work-1: draining",
        "[7 left] a: draining",
        "cluster: healthy",
    ]
