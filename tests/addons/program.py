"""A Pulumi program with the add-ons alone, against an API server that exists already."""

from pathlib import Path

import pulumi

from kubewright.model.plan import Plan
from kubewright.stacks.addons import ClusterAddons

config = pulumi.Config()
plan = Plan.model_validate_json(Path("plan.json").read_text())
cluster = pulumi.ComponentResource("kubewright:index:Cluster", "lab")
if plan.addons.releases():
    addons = ClusterAddons(
        "lab",
        plan,
        pulumi.Output.secret(Path("admin.conf").read_text()),
        pulumi.Output.from_input("0123456789ab"),
        config.get_secret("token"),
        config.get_bool("secretValues", False),
        cluster,
    )
    addons.rest(addons.network([]))
