"""Puts a stack's kubeconfig or talosconfig into a file that may hold other clusters."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from kubewright.model.errors import KubewrightError
from kubewright.operations.project.files import own_folder, write_secret
from kubewright.tools.setup import cache

Kind = Literal["kubeconfig", "talosconfig"]
Document = dict[str, Any]
_KUBE_LISTS = ("clusters", "users", "contexts")


@dataclass(frozen=True)
class _Merged:
    document: Document
    others: list[str]  # the file's contexts that are not ours
    clash: str | None  # our name, where the file has it for another cluster


def _kubeconfig(theirs: Document, ours: Document) -> _Merged:
    def by_name(document: Document, key: str) -> Document:
        return {entry["name"]: entry for entry in document.get(key) or []}

    lists = {key: list((by_name(theirs, key) | by_name(ours, key)).values()) for key in _KUBE_LISTS}
    (cluster,), (context,) = ours["clusters"], ours["contexts"]
    key = "certificate-authority-data"
    if namesake := by_name(theirs, "clusters").get(cluster["name"]):
        clashes = namesake["cluster"].get(key) != cluster["cluster"][key]
    else:
        clashes = any(by_name(theirs, name).keys() & by_name(ours, name).keys() for name in _KUBE_LISTS)
    if old := by_name(theirs, "contexts").get(context["name"]):
        context["context"] = old["context"] | context["context"]  # keeps a chosen namespace
    current = {"current-context": theirs.get("current-context") or ours["current-context"]}
    others = [name for name in by_name(theirs, "contexts") if name != context["name"]]
    return _Merged(ours | theirs | lists | current, others, cluster["name"] if clashes else None)


def _talosconfig(theirs: Document, ours: Document) -> _Merged:
    name, contexts = ours["context"], theirs.get("contexts") or {}
    clashes = name in contexts and contexts[name].get("ca") != ours["contexts"][name]["ca"]
    document = theirs | {"context": theirs.get("context") or name, "contexts": contexts | ours["contexts"]}
    return _Merged(document, [other for other in contexts if other != name], name if clashes else None)


def _merged(kind: Kind, path: Path, text: str) -> _Merged:
    try:
        theirs = yaml.safe_load(path.read_text()) or {}
        if theirs and "contexts" not in theirs and theirs.get("kind") != "Config":
            raise TypeError
        return (_kubeconfig if kind == "kubeconfig" else _talosconfig)(theirs, yaml.safe_load(text))
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be read ({error.strerror}); give another file") from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError):
        raise KubewrightError(f"{path}: is not a {kind}; repair it, or give another file") from None


def install(kind: Kind, text: str, path: Path, merge: bool, force: bool) -> None:
    if path.is_file() and (merge or not force):
        found = _merged(kind, path, text)
        if found.others and not merge:
            raise KubewrightError(
                f"{path}: holds other contexts ({', '.join(found.others)}); add --merge to keep them, or --force"
            )
        if found.clash and not force:
            raise KubewrightError(f"{path}: has another cluster named {found.clash}; add --force to replace that one")
        if merge:
            text = yaml.safe_dump(found.document, sort_keys=False)
    write_secret(path, text)


def make_current(kind: Kind, text: str, stack: str) -> Path:
    """Writes the project's own file for a stack, and points the link that an activated shell names at it."""
    here = Path.cwd()
    project = next((folder for folder in (here, *here.parents) if any(folder.glob("Pulumi.y*ml"))), here)
    folder = own_folder(project)
    write_secret(path := folder / f"{stack}.{kind}", text)
    try:
        cache.link(folder / kind, path)
    except OSError as error:
        raise KubewrightError(f"{error.filename}: cannot be written ({error.strerror})") from None
    return path
