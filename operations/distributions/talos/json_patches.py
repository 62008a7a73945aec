"""JSON patches, which talosctl refuses for a config of several documents. They are applied to the main one."""

import copy
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from kubewright.model.config.problems import show
from kubewright.model.stack_file import read_documents
from kubewright.model.talos_patches.forms import KeyPath, is_operation
from kubewright.operations.distributions.talos.talosctl import Failure, File, as_yaml, talosctl

_NOTHING: dict[str, Any] = {"machine": {}}


class Unfit(Failure):
    """An operation does not fit the config. The library's own words would quote that, with its keys."""

    def __init__(self, problem: str, fix: str, about_keys: bool = True) -> None:
        super().__init__(f"{problem}; {fix}")
        self.problem, self.fix, self.about_keys = problem, fix, about_keys


def apply(config: str, patches: Sequence[Mapping[str, Any]]) -> str:
    """Operations and merge patches, in their order. talosctl writes the result, so that no form shows in it."""
    if not patches:
        return config
    for operations, run in groupby([*patches, _NOTHING], is_operation):
        if operations:
            main, others = _split(config)
            for operation in run:
                main = _operate(main, operation)
            config = "---\n".join([as_yaml(main), *others])
        else:
            merges = [File(as_yaml(patch), "--patch=@") for patch in run]
            config = talosctl(["machineconfig", "patch", File(config), *merges]).removesuffix("\n")
    return config


def result_at(config: str, path: KeyPath) -> dict[str, Any]:
    """An operation that says plainly what the config has there."""
    pointer = JsonPointer.from_parts(path)
    value = pointer.resolve(_split(config)[0], None)
    return {"op": "remove", "path": pointer.path} | ({} if value is None else {"op": "replace", "value": value})


def _split(config: str) -> tuple[Any, list[str]]:
    main, *others = re.split(r"^---\n", config, flags=re.MULTILINE)
    return read_documents(main)[0], others


def _operate(main: Any, operation: Mapping[str, Any]) -> Any:
    try:
        # The library puts the operation's own value into the result, where the next one would edit it.
        return jsonpatch.apply_patch(main, [copy.deepcopy(dict(operation))])
    except jsonpatch.JsonPatchTestFailed:
        problem = f"its `test` of {show(operation['path'])} fails"
        raise Unfit(problem, "correct it or remove it; `kubewright render` shows the config", False) from None
    except (jsonpatch.JsonPatchException, JsonPointerException, TypeError):
        paths = " to ".join(show(operation[key]) for key in ("from", "path") if key in operation)
        raise Unfit(
            f"it cannot {operation['op']} {paths}, as the config has no such place by then",
            "`add` needs its parent and the others need the key itself, and a worker has no control plane's settings",
        ) from None
