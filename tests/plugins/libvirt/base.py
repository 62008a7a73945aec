"""What the stand-in's resources share."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Any, ClassVar
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from tests.plugins.serve import UNKNOWN, Call, Diff, Failure, Properties, Resource, differences


def run(*command: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise Failure(done.stderr.strip())
    return done.stdout.strip()


def connect(config: Properties) -> None:
    """The provider does as soon as it is configured, even if it has nothing to do."""
    run("virsh", "--quiet", "--connect", config["uri"], "uri")


def virsh(call: Call, *words: str, stdin: str = "") -> str:
    return run("virsh", "--quiet", "--connect", call.config["uri"], *words, stdin=stdin)


def describe(call: Call, verb: str, key: str, missing: str) -> Element | None:
    """An object's XML, or None if libvirt answers with the words `missing`."""
    try:
        return fromstring(virsh(call, verb, key))
    except Failure as failure:
        if missing in str(failure):
            return None
        raise


def submit(call: Call, verb: str, document: Element, *words: str) -> None:
    text = tostring(document, encoding="unicode")
    if xslt := call.news.get("xml", {}).get("xslt"):
        with tempfile.NamedTemporaryFile("w") as sheet:
            sheet.write(xslt)
            sheet.flush()
            text = run("xsltproc", "--nomkdir", "--nonet", "--nowrite", sheet.name, "-", stdin=text)
    virsh(call, verb, *words, "--file", "/dev/stdin", stdin=text)


def add(parent: Element, tag: str, text: object = None, **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    element.text = None if text is None else str(text)
    return element


def attribute(element: Element, path: str, name: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(name, "")


class Bridged(Resource):
    """Diffs as Terraform does: against what was last read, not against the last inputs."""

    blocks: ClassVar[Mapping[str, frozenset[str]]] = {}
    """The keys that are modelled inside nested inputs."""

    def check(self, call: Call) -> Properties:
        for name, modelled in self.blocks.items():
            value = call.news.get(name, [])
            for block in value if isinstance(value, list) else [value]:
                if block != UNKNOWN and (others := sorted(block.keys() - modelled)):
                    raise Failure(f"the libvirt stand-in does not model {name}.{others[0]}")
        return call.news

    def diff(self, call: Call) -> Diff:
        def paths(key: str) -> list[str]:
            new: Any = call.news.get(key)
            if key in call.ignore_changes or (new is None and key in self.computed):
                return []
            return list(differences(call.state.get(key), new, key))

        changed = {key: paths(key) for key in sorted(self.inputs)}
        replaces = [path for key in changed if key in self.replaces for path in changed[key]]
        # The bridge deletes first whatever has a name of the user's choosing.
        return Diff([path for key in changed for path in changed[key]], replaces, delete_before_replace=bool(replaces))

    def observe(self, call: Call, key: str) -> Properties | None:
        """What the provider reads back, or None if the thing is gone."""
        raise NotImplementedError

    def created(self, call: Call, key: str) -> tuple[str, Properties]:
        return key, call.news | (self.observe(call, key) or {})

    def read(self, call: Call) -> tuple[Properties, Properties] | None:
        seen = self.observe(call, call.id)
        if seen is None:
            return None
        return call.state | seen, {key: seen.get(key, value) for key, value in call.olds.items()}
