import sys
import tempfile
from pathlib import Path
from statistics import median

from tests import lab
from tests.bench import containers, scale
from tests.lab import tools

ROUNDS = 3


def row(work, ours, baseline, theirs, unit="s"):
    return work, f"{ours:.1f} {unit}", f"{baseline}, {theirs:.1f} {unit}", f"{ours / theirs:.2f}"


def docker_rows(folder):
    rounds = []
    with lab.docker():
        for number in range(ROUNDS):
            rounds.append(containers.one_round(folder / str(number), rebuild=number == ROUNDS - 1))
            print({name: round(value, 1) for name, value in rounds[-1].items()}, file=sys.stderr)
    middle = {name: median(each[name] for each in rounds if name in each) for name in rounds[-1]}
    yield row("First `up`, 3 + 2 nodes", middle["up"], "Hand script", middle["hand up"])
    yield row("Preview, 5 nodes", middle["preview"], "Empty program", middle["empty preview"])
    yield row("Add one worker", middle["add"], "By hand and the empty program", middle["hand add"] + middle["empty up"])
    yield row("Rebuild 3 + 2 nodes", middle["rebuild"], "Hand script", middle["hand rebuild"])
    yield "Longest API gap in that rebuild", f"{middle['gap']:.1f} s", "", ""
    for number, each in enumerate(rounds, 1):
        yield row(
            f"Destroy, round {number}", each["destroy"] - each["empty destroy"], "`docker rm`", each["hand destroy"]
        )


def scale_rows(folder):
    with lab.live():
        few, many = (scale.figures(folder / str(nodes), nodes, ROUNDS) for nodes in (20, 200))
    yield row("Preview, 200 nodes", many["preview"], "Empty program", many["empty preview"])
    yield row("Its memory", many["memory"], "20 nodes", few["memory"], "MiB")
    yield row("Label edit, 200 nodes", many["label"], "20 nodes", few["label"])
    yield row("The state after it", many["state"], "20 nodes", few["state"], "MiB")


parts = {"docker": docker_rows, "scale": scale_rows}
print(f"{tools.describe()}\n\n| Work | Kubewright | Baseline | Ratio |\n|---|---|---|---|", flush=True)
for name in sys.argv[1:] or parts:
    with tempfile.TemporaryDirectory() as scratch:
        for cells in parts[name](Path(scratch)):
            print(f"| {' | '.join(cells)} |", flush=True)
