import sys
import tempfile
from pathlib import Path
from statistics import median

from tests import lab
from tests.bench import containers, scale
from tests.lab import tools

ROUNDS = 3


def docker_rows(folder):
    rounds = []
    with lab.docker():
        for number in range(ROUNDS):
            rounds.append(containers.one_round(folder / str(number)))
            print({name: round(value, 1) for name, value in rounds[-1].items()}, file=sys.stderr)
    middle = {name: median(each[name] for each in rounds) for name in rounds[0]}
    middle["destroy less empty"] = middle["destroy"] - middle["empty destroy"]
    for work, ours, baseline, theirs in (
        ("First `up`, 3 + 2 nodes", "up", "Parallel hand script", "parallel"),
        ("The same", "up", "Serial hand script", "serial"),
        ("Preview, 5 nodes", "preview", "Empty program", "empty preview"),
        ("Destroy, less the empty program's", "destroy less empty", "`docker rm`", "remove"),
    ):
        yield (
            work,
            f"{middle[ours]:.1f} s",
            f"{baseline}, {middle[theirs]:.1f} s",
            f"{middle[ours] / middle[theirs]:.2f}",
        )
    worst = max(each["gap"] for each in rounds)
    yield "Longest API gap, rolling restart of 3 control planes", f"{middle['gap']:.1f} s (worst {worst:.1f} s)", "", ""


def scale_rows(folder):
    with lab.live():
        small, large = (zip(*scale.previews(folder / str(n), n, ROUNDS), strict=True) for n in (20, 200))
    for what, unit, few, many in zip(
        ("time", "memory"), ("s", "MiB"), map(median, small), map(median, large), strict=True
    ):
        yield f"Preview, 200 nodes: {what}", f"{many:.1f} {unit}", f"20 nodes, {few:.1f} {unit}", f"{many / few:.2f}"


parts = {"docker": docker_rows, "scale": scale_rows}
print(f"{tools.describe()}\n\n| Work | Kubewright | Baseline | Ratio |\n|---|---|---|---|", flush=True)
for name in sys.argv[1:] or parts:
    with tempfile.TemporaryDirectory() as scratch:
        for row in parts[name](Path(scratch)):
            print(f"| {' | '.join(row)} |", flush=True)
