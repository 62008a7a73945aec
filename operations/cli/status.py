"""`kubewright status`"""

import json
import sys
import time
from contextlib import suppress

import click

from kubewright.model import folding
from kubewright.model.errors import KubewrightError
from kubewright.model.report import table
from kubewright.model.words import some
from kubewright.operations.cli import options
from kubewright.operations.clients.https import Json
from kubewright.operations.inspection.status import Survey
from kubewright.operations.project import stack_state

_INTERVAL = 3  # seconds


@click.command()
@options.stack
@options.cluster
@options.as_json
@click.option("--strict", is_flag=True, help="Also exit 1 for drift.")
@click.option("--watch", "-w", is_flag=True, help="Look again every few seconds, to follow a roll. Ctrl-C ends it.")
def command(stack: str | None, cluster: str | None, as_json: bool, strict: bool, watch: bool) -> None:
    """Show the nodes, etcd, add-ons and certificates, and drift from the Plan.

    Changes nothing. Exits 1 if the cluster is unhealthy.
    """
    if watch:
        if as_json or strict:
            raise click.UsageError("--watch goes with neither --json nor --strict")
        stack_state.stored(stack, cluster)  # a wrong name is not worth waiting out
        with suppress(KeyboardInterrupt):
            _watch(stack, cluster)
        return
    stored = stack_state.stored(stack, cluster)
    report = Survey(stored.history, stored.client_configs()).report()
    click.echo(json.dumps(report, indent=2) if as_json else _text(report))
    sys.exit(not report["healthy"] or (strict and bool(report["drift"])))


def _watch(stack: str | None, cluster: str | None) -> None:
    shown = None
    while True:
        try:
            stored = stack_state.stored(stack, cluster)
            report = Survey(stored.history, stored.client_configs(), following=True).report()
            text = _text(report, rolling=not stored.history.finished)
        except KubewrightError as error:
            text = str(error)
        if text != shown:
            click.clear()
            click.echo(f"Since {time.strftime('%T')}:\n{text}\n")
            shown = text
        time.sleep(_INTERVAL)


def _health(node: Json, rolling: bool) -> str:
    if node["changing"]:
        return "changing"
    return "failing" if not node["healthy"] else "due" if rolling and node["drift"] else "ok"


def _folded(lines: list[str], report: Json) -> list[str]:
    return folding.notes(lines, (node["name"] for node in report["nodes"]))


def _remarks(report: Json) -> list[str]:
    """Those with the same fix together, and the fix after them."""
    by_fix: dict[str, list[str]] = {}
    for kind, key in (("problem", "problems"), ("drift", "drift")):
        for fix in dict.fromkeys(report["fixes"][text] for text in report[key]):
            texts = [text for text in report[key] if report["fixes"][text] == fix]
            by_fix.setdefault(fix, []).extend(f"{kind}: {text}" for text in _folded(texts, report))
    if report["nodes"] and all(node["problem"] == "powered off" for node in report["nodes"]):
        return ["problem: every machine is powered off", "    fix: run `kubewright start`"]
    return [line for fix, lines in by_fix.items() for line in (*lines, f"    fix: {fix}")]


def _etcd(member: Json) -> str:
    if not member["healthy"]:
        return "unhealthy"
    return "leader" if member["leader"] else "learner" if member["learner"] else "follower"


def _text(report: Json, rolling: bool = False) -> str:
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
            "HEALTH": _health(node, rolling),
        }
        for node in report["nodes"]
    ]
    addons = [
        {"ADD-ON": each["name"], "VERSION": each["version"] or "", "HEALTH": "ok" if each["healthy"] else "failing"}
        for each in report["addons"]
    ]
    certificates = [{"CERTIFICATE": each["name"], "EXPIRES": each["expires"][:10]} for each in report["certificates"]]
    if rolling:
        left = [
            f"{n['name']}: {n['problem'] or ', '.join(n['drift'])}" for n in report["nodes"] if _health(n, True) != "ok"
        ]
        return "\n".join(
            [table(nodes), "", *_folded(left, report), f"{report['cluster']}: a run is under way, or did not finish"]
        )
    remarks = [*_remarks(report), *(f"note: {text}" for text in report["newer"])]
    if old := report["oldImages"]:
        remarks.append(f"note: {some(old, 20)}: made from an older image; raise the pool's `generation` to rebuild")
    verdict = ("healthy" if report["healthy"] else "unhealthy") + (", with drift" if report["drift"] else "")
    tables = [table(rows) for rows in (nodes, addons, certificates) if rows]
    return "\n\n".join([*tables, "\n".join([*remarks, f"{report['cluster']}: {verdict}"])])
