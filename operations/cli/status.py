"""`kubewright status`"""

import json
import sys

import click

from kubewright.model.report import table
from kubewright.operations.cli import options
from kubewright.operations.clients.https import Json
from kubewright.operations.inspection.status import Survey
from kubewright.operations.project import stack_state


@click.command()
@options.stack
@options.cluster
@options.as_json
@click.option("--strict", is_flag=True, help="Also exit 1 for drift.")
def command(stack: str | None, cluster: str | None, as_json: bool, strict: bool) -> None:
    """Show the nodes, etcd, add-ons and certificates, and drift from the Plan.

    Changes nothing. Exits 1 if the cluster is unhealthy.
    """
    stored = stack_state.cluster_in(stack_state.export(stack), cluster)
    report = Survey(stored.history, stored.client_configs()).report()
    click.echo(json.dumps(report, indent=2) if as_json else _text(report))
    sys.exit(not report["healthy"] or (strict and bool(report["drift"])))


def _etcd(member: Json) -> str:
    if not member["healthy"]:
        return "unhealthy"
    return "leader" if member["leader"] else "learner" if member["learner"] else "follower"


def _text(report: Json) -> str:
    etcd, vip = {member["name"]: _etcd(member) for member in report["etcd"]}, report["vip"] or {}
    nodes = [
        {
            "HOST": node["host"] or "",
            "NODE": node["name"],
            "ROLE": node["role"],
            "ADDRESS": node["address"],
            "KUBELET": node["kubelet"] or "",
            "OS": node["os"] or "",
            "ETCD": etcd.get(node["name"], ""),
            "VIP": vip["address"] if vip.get("holder") == node["name"] else "",
            "HEALTH": "ok" if node["healthy"] else "failing",
        }
        for node in report["nodes"]
    ]
    addons = [
        {"ADD-ON": each["name"], "VERSION": each["version"] or "", "HEALTH": "ok" if each["healthy"] else "failing"}
        for each in report["addons"]
    ]
    certificates = [{"CERTIFICATE": each["name"], "EXPIRES": each["expires"][:10]} for each in report["certificates"]]
    remarks = [*(f"problem: {text}" for text in report["problems"]), *(f"drift: {text}" for text in report["drift"])]
    remarks += [f"note: {text}" for text in report["newer"]]
    verdict = ("healthy" if report["healthy"] else "unhealthy") + (", with drift" if report["drift"] else "")
    tables = [table(rows) for rows in (nodes, addons, certificates) if rows]
    return "\n\n".join([*tables, "\n".join([*remarks, f"{report['cluster']}: {verdict}"])])
