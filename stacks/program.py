"""The Pulumi program: stack config in, outputs out."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pulumi.runtime import resource as runtime_resource
from pulumi.runtime.proto.source_pb2 import StackTrace

from kubewright.components.inputs import without_traceback
from kubewright.model import clear_passwords
from kubewright.model.errors import ConfigError
from kubewright.model.screens import usage
from kubewright.operations.project.stack_files import read_config
from kubewright.stacks.cluster import Cluster


@without_traceback()
def _refuse_clear_passwords(public: Mapping[str, Any]) -> None:
    problems = clear_passwords.problems(public)
    with suppress(ConfigError):  # only the file tells which values of a secret section are encrypted
        problems = problems or clear_passwords.problems(read_config(Path(f"Pulumi.{pulumi.get_stack()}.yaml")))
    if problems:
        raise ConfigError(problems)


def _spare_the_engine() -> None:
    """For each resource the SDK sends five debug lines, waiting for each answer, and a stack trace for the state.

    With 200 nodes that is a third of a preview. Only our own program may decide this, so `Cluster` does not.
    """
    if not os.environ.get("KUBEWRIGHT_SDK_DEBUG"):
        vars(pulumi.log)["debug"] = lambda *_, **__: None
        vars(runtime_resource)["_get_stack_trace"] = StackTrace


def main() -> None:
    _spare_the_engine()
    # The SDK has no public way to list keys, and a misspelt one must not go unnoticed.
    config = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    secret_keys = [key for key in config if runtime_config.is_config_secret(key)]
    _refuse_clear_passwords({key: value for key, value in config.items() if key not in secret_keys})
    cluster = Cluster("cluster", config, secret_keys)
    cluster.say_when_up(usage(cluster.plan, pulumi.get_stack()))
    outputs = {
        "kubeconfig": cluster.kubeconfig,
        "talosconfig": cluster.talosconfig,
        "endpoint": cluster.endpoint,
        "nodes": cluster.nodes,
    }
    for name, value in outputs.items():
        if value is not None:
            pulumi.export(name, value)
