"""`kubewright init`"""

import json
import re
import shlex
from importlib.metadata import distribution
from pathlib import Path

import click
from click.core import ParameterSource

from kubewright.model.errors import KubewrightError
from kubewright.operations.project.timer import Timer

_STACKS = Path(__file__).parents[2] / "stacks"
_EXAMPLES = {path.name.split(".")[1]: path for path in sorted(_STACKS.glob("examples/Pulumi.*.yaml"))}
_PROGRAM = "from kubewright.stacks import main\n\nmain()\n"


def _requirement() -> str:
    """Where this copy came from. Never the bare name, which on PyPI would be someone else's package."""
    origin = json.loads(distribution("kubewright").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"kubewright @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}\n"
    return f"kubewright @ {origin['url']}\n" if origin else "# kubewright @ git+URL@COMMIT\n"


def _named_files(example: str) -> dict[str, str]:
    """An example keeps the files that it names in a folder of its name, so several fit into one project."""
    folder = _EXAMPLES[example].parent
    paths = sorted(path for path in (folder / example).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def _checked(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[a-z]([a-z0-9-]{0,30}[a-z0-9])?", name):
        raise click.BadParameter(f"{name!r} cannot start a node's name; use up to 32 lower-case letters, digits and -")
    return name


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.option("--example", "-e", type=click.Choice(list(_EXAMPLES)), default="dev", show_default=True)
@click.option("--stack", "-s", metavar="NAME", callback=_checked, help="The stack's name; by default the example's.")
@click.option("--github", is_flag=True, help="Add workflows that check pull requests, report drift and take backups.")
@click.option("--systemd", is_flag=True, help="Add a timer that backs the stack up from this machine each night.")
def command(folder: Path, example: str, stack: str | None, github: bool, systemd: bool) -> None:
    """Start a project from an example, or add a stack to one. No file is overwritten.

    --github and --systemd also work for a --stack that exists.
    """
    chose_example = click.get_current_context().get_parameter_source("example") is not ParameterSource.DEFAULT
    only_adding = bool(stack) and (github or systemd) and not chose_example
    stack = stack or example
    project = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.") or "clusters"
    stack_file = folder / f"Pulumi.{stack}.yaml"
    if (exists := stack_file.exists()) and not only_adding:
        raise KubewrightError(f"{stack_file}: exists; give the new stack another name with --stack")
    files = {
        stack_file.name: _EXAMPLES[example].read_text(),
        **_named_files(example),
        "Pulumi.yaml": f"name: {json.dumps(project)}\nruntime: python\n",
        "__main__.py": _PROGRAM,
        "requirements.txt": _requirement(),
        ".gitignore": ".kubewright/\n.venv/\n__pycache__/\n*.backup\n",
    }
    if exists:
        files = {}
    timer = Timer(folder.resolve(), project, stack)
    if systemd:
        files |= timer.files()
    if github:
        files |= {f".github/workflows/{path.name}": path.read_text() for path in _STACKS.glob("workflows/*.yml")}
    try:
        if (program := folder / "__main__.py").exists() and b"kubewright" not in program.read_bytes():
            raise KubewrightError(f"{program}: is another program; choose another folder, or add `Cluster` to it")
        for name, text in files.items():
            if (path := folder / name).exists():
                click.echo(f"Kept {path}")
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                click.echo(f"Wrote {path}")
    except OSError as error:
        raise KubewrightError(f"{error.filename}: {error.strerror}; choose another folder") from None
    if not exists:
        _say_what_next(folder, stack, example, files[stack_file.name])
    if systemd:
        _say("Once the cluster is up, start its backups", timer.commands())


def _say(heading: str, commands: list[str]) -> None:
    click.echo(f"\n{heading}:\n\n" + "\n".join(f"    {line}" for line in commands))


def _say_what_next(folder: Path, stack: str, example: str, text: str) -> None:
    commands = [f"cd {shlex.quote(str(folder.absolute()))}", f"kubewright setup --stack {stack}"]
    commands.append('eval "$(kubewright setup --env)"')
    if "kubewright:proxmox:" in text:
        commands.append("pulumi config set --secret kubewright:proxmoxToken")
    if "kubewright:docker:" in text:
        first, commands = "Now run", [*commands, "pulumi up --yes"]
    else:
        named = f" and the files in {example}/" if _named_files(example) else ""
        first, commands = f"Edit Pulumi.{stack}.yaml{named}, then run", [*commands, "kubewright doctor", "pulumi up"]
    if "distribution: none" in text:
        commands.append("kubewright inventory")
    elif "distribution: slurm" in text:
        commands.append("kubewright ssh head-1 sinfo")
    else:
        commands += [f"kubewright setup --stack {stack} --credentials", "kubectl get nodes"]
    _say(first, commands)
