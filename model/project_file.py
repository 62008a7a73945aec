"""Pulumi.yaml, whose `config` all of a project's stacks share."""

import copy
from dataclasses import dataclass, field
from typing import Any

from kubewright.model.errors import ConfigError
from kubewright.model.stack_file import Respelt, read_documents, respellings

_HOLDERS = ("default", "value")  # Pulumi prefers the first


@dataclass(frozen=True)
class ProjectFile:
    name: str = "kubewright"
    stack_folder: str = "."
    config: dict[str, Any] = field(default_factory=dict)  # by full key, which may be a dotted path
    respelt: list[Respelt] = field(default_factory=list)

    def under(self, stack: dict[str, Any]) -> dict[str, Any]:
        """As Pulumi has it: a key counts only where the stack has none, so a section is never merged."""
        config = copy.deepcopy(stack)
        for key, value in sorted(self.config.items()):
            namespace, _, path = key.rpartition(":")
            first, *rest = path.split(".")
            *parents, last = (f"{namespace}:{first}", *rest)
            section = config
            for parent in parents:
                section = section.setdefault(parent, {})
                if not isinstance(section, dict):
                    raise ConfigError([f"{key}: is in Pulumi.yaml, and {parent} is not a mapping; remove one of them"])
            section.setdefault(last, copy.deepcopy(value))
        return config


def read_project_file(text: str) -> ProjectFile:
    documents = read_documents(text)
    top = documents[0] if documents and isinstance(documents[0], dict) else {}
    name, given = str(top.get("name", ProjectFile.name)), top.get("config")
    folder = given if isinstance(given, str) else top.get("stackConfigDir") or "."
    config, problems = {}, []
    for key, entry in given.items() if isinstance(given, dict) else ():
        full = key if ":" in key else f"{name}:{key}"
        ours = full.startswith("kubewright:")
        if ours and "[" in key:
            problems.append(f"{key}: has brackets; write the path with dots, or give the whole section under `value:`")
        elif not isinstance(entry, dict):
            config[full] = entry
        elif holder := next((each for each in _HOLDERS if entry.get(each) is not None), None):
            config[full] = entry[holder]
        elif ours and not entry.keys() & {"type", "description", "secret"}:
            problems.append(f"{key}: Pulumi reads a mapping here only under `value:`; indent its keys below that")
    if problems:
        raise ConfigError(problems)
    return ProjectFile(name, str(folder), config, [_in_stack(each) for each in respellings(text)])


def _in_stack(found: Respelt) -> Respelt:
    key, *rest = found.place
    return found._replace(place=(*str(key).split("."), *(rest[1:] if rest and rest[0] in _HOLDERS else rest)))
