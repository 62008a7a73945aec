"""A Pulumi program with a stack file's add-ons alone, against an API server that exists already."""

from pathlib import Path

import pulumi
from pulumi.runtime import config as runtime_config

from kubewright.model import files
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.model.refusals import refusals
from kubewright.stacks.addons import ClusterAddons
from kubewright.tools.project_files import OnDisk

stored = Path("plan.json")
previous = Plan.model_validate_json(stored.read_text()) if stored.exists() else None
with files.reading(OnDisk(Path.cwd())):
    plan = parse(runtime_config.get_config_env() | runtime_config.CONFIG.get(), "lab", previous)
assert not refusals(previous, plan), refusals(previous, plan)
if not pulumi.runtime.is_dry_run():
    stored.write_text(plan.model_dump_json())
addons = ClusterAddons(
    "lab",
    plan,
    pulumi.Output.secret(Path("admin.conf").read_text()),
    pulumi.Output.from_input("0123456789ab"),
    None,
    runtime_config.is_config_secret("kubewright:addons"),
    pulumi.ComponentResource("kubewright:index:Cluster", "lab"),
)
addons.rest(addons.network([]))
