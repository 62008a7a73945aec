"""The scripts that bring a node to its `kubeadm.patches` and `kubeadm.files`."""

from collections.abc import Sequence
from shlex import join, quote

from kubewright.model.identity import Identity
from kubewright.model.kubeadm_patches.merging import DISRUPTIVE
from kubewright.model.plan import Node, Plan
from kubewright.model.plan.kubeadm import parts
from kubewright.model.templates import Source
from kubewright.operations.distributions.kubeadm import documents, health, kubelet, pods
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.kubeadm.layout import CONFIGS, KUBERNETES
from kubewright.operations.distributions.kubeadm.membership import USE_BINARIES
from kubewright.operations.distributions.kubeadm.records import Records, path
from kubewright.operations.distributions.linux_scripts import STATE, lines, write

_FILES = f"{STATE}/files"  # `list` names them; `originals` holds what was at their paths before
_UNDO = f"{STATE}/undo"
_CONFIG = f"{CONFIGS}/settings.yaml"
_MANIFESTS = f"{KUBERNETES}/manifests"
# The kubelet refuses to start on what another policy left here.
_FORGET = "rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state"
# Each takes a path, which need not exist, and the folder for its copy.
_COPYING = """\
copy_of() { printf %s/ "$2"; printf %s "$1" | tr / %; }
copy() { if [ -e "$1" ] || [ -L "$1" ]; then cp -aT "$1" "$2"; fi; }
keep() { copy "$1" "$(copy_of "$@")"; }
bring_back() { copy "$(copy_of "$@")" "$1"; }"""


def records(node: Node, identity: Identity) -> Records:
    given = parts(node.kubeadm)
    return Records(identity, {name: given.get(name) for name in (*DISRUPTIVE, "files")})


def disrupts(due: Sequence[str]) -> bool:
    return any(name in DISRUPTIVE for name in due)


def _given(node: Node) -> dict[str, str]:
    return node.kubeadm.files if node.kubeadm else {}


def _require_no_folder(node: Node) -> str:
    return f"""\
for path in {join(_given(node))}; do
  [ ! -d "$path" ] || {{ echo "kubeadm.files: $path is a folder on the node; name a file in it" >&2; exit 1; }}
done"""


def add_files(node: Node) -> str:
    """Leaves those that are no longer wanted, which the running pods may still use."""
    return lines(
        _require_no_folder(node),
        _COPYING,
        f"""\
mkdir -p {_FILES}/originals
chmod 700 {_FILES}
touch {_FILES}/list
for path in {join(_given(node))}; do
  if grep -qxF "$path" {_FILES}/list; then continue; fi
  keep "$path" {_FILES}/originals
  echo "$path" >>{_FILES}/list
done""",
        *(f"{write(path, text, '600')}\nsync {quote(path)}" for path, text in _given(node).items()),
    )


def files(node: Node) -> str:
    wanted = quote(" ".join(("", *_given(node), "")))
    listed = quote("".join(f"{path}\n" for path in _given(node)))
    return f"""\
{add_files(node)}
for path in $(cat {_FILES}/list); do
  case {wanted} in *" $path "*) continue ;; esac
  rm -f "$path"
  bring_back "$path" {_FILES}/originals
  rm -f "$(copy_of "$path" {_FILES}/originals)"
done
printf %s {listed} >{_FILES}/list"""


def without_restart(node: Node, identity: Identity, due: Sequence[str]) -> str:
    """For a blank node, or for files that no patch uses."""
    wanted = records(node, identity)
    return lines(wanted.begin(due), files(node), wanted.finish(due)) if due or _given(node) else ""


def reconfigure(plan: Plan, node: Node, given: Source, found: Host, identity: Identity, due: Sequence[str]) -> str:
    """For a drained member. If its programs do not come up, the node itself goes back to what it had.

    It cannot be left to the next `up`: that may have no API to work with, and this one may be killed.
    """
    wanted = records(node, identity)
    kept = [_FILES, kubelet.FOLDER, *map(path, due), *(f"{_MANIFESTS}/{name}.yaml" for name in pods.ALL)]
    # A pod reads its files once, and its manifest does not change with them.
    rereading = pods.ALL[:3] if {"control plane", "files"} <= {*due} else ()
    change = lines(
        wanted.begin(due),
        "systemctl stop kubelet",
        files(node),
        kubelet.configure(plan, given, found) if "kubelet" in due else "",
        write(_CONFIG, documents.init(given, found.etcd_tag), "600") if node.is_control_plane else "",
        f"kubeadm init phase control-plane all --config {_CONFIG}" if "control plane" in due else "",
        f"kubeadm init phase etcd local --config {_CONFIG}" if "etcd" in due else "",
        f"""\
for name in {join(pods.ALL)}; do
  case " {join(rereading)} " in *" $name "*) echo $name; continue ;; esac
  file={_MANIFESTS}/$name.yaml
  [ ! -e $file ] || [ "$(cat $file)" = "$(cat "$(copy_of $file {_UNDO})")" ] || echo $name
done >{_UNDO}/pods
restart""",
    )
    return f"""\
{USE_BINARIES}
{_require_no_folder(node)}
{_COPYING}
rm -rf {_UNDO}
mkdir -p -m 700 {_UNDO}
trap 'rm -rf {_UNDO}' EXIT
touch {_UNDO}/pods
paths="{" ".join((*kept, *_given(node)))} $(cat {_FILES}/list 2>/dev/null || true)"
for path in $paths; do
  keep "$path" {_UNDO}
done
restart() {{
{_FORGET if "kubelet" in due else ""}
{pods.stop(node, f"$(cat {_UNDO}/pods)")}
{_start_and_watch(plan, node)}
}}
set +e
(
set -e
{change}
) >{_UNDO}/log 2>&1
code=$?
set -e
if [ $code = 0 ]; then
{wanted.finish(due)}
exit 0
fi
systemctl stop kubelet
for path in $paths; do
  rm -rf "$path"
  bring_back "$path" {_UNDO}
done
tail -n 12 {_UNDO}/log
if (restart) >/dev/null 2>&1; then echo "The node runs its earlier settings again. Correct or revert the edit."
else echo "The node has its earlier settings again, and is still not well."; fi
exit 1"""


def _start_and_watch(plan: Plan, node: Node) -> str:
    """Ends the shell, with the culprit's last words, unless all are well five times in a row."""
    checks = {"kubelet": health.KUBELET, **health.pods(node)}
    first_unwell = "; ".join(f"{check} || {{ echo {name}; return; }}" for name, check in checks.items())
    return f"""\
unwell() {{ {first_unwell}; }}
logs() {{ find /var/log/pods -path "*/kube-system_$1-{node.name}_*/$1/*.log" -newer {_UNDO}/seen.start 2>/dev/null; }}
give_up() {{
  echo "$1 does not run with the new settings:"
  if [ "$1" = kubelet ]; then journalctl -b -q --no-pager -o cat -u kubelet -n 60 | grep -v '^I[0-9]' | tail -n 8
  else cat {_UNDO}/seen.$1.said 2>/dev/null; fi | cut -c 1-400
  exit 1
}}
rm -f {_UNDO}/seen.*
touch {_UNDO}/seen.start
systemctl reset-failed kubelet || true
systemctl start kubelet || true
well=0 deadline=$(($(date +%s) + {max(30, plan.rollout.timeout // 2)}))
while [ $well -lt 5 ]; do
  sleep 1
  culprit=$(unwell)
  if [ -z "$culprit" ]; then well=$((well + 1)); continue; fi
  well=0
  [ "$(systemctl show --value -p NRestarts kubelet)" -lt 3 ] || give_up kubelet
  # Each start of a container has a log of its own. etcd comes first, as the API server fails without it.
  for name in {join(reversed(pods.ALL)) if node.is_control_plane else ""}; do
    logs $name >>{_UNDO}/seen.$name || true
    # Read as they come: the newest log is empty at first, and the kubelet deletes the earlier ones.
    said=$(cat /dev/null $(logs $name | sort -V) 2>/dev/null | cut -d ' ' -f 4- | uniq | tail -n 4)
    [ -z "$said" ] || printf '%s\\n' "$said" >{_UNDO}/seen.$name.said
    [ "$(sort -u {_UNDO}/seen.$name | wc -l)" -lt 4 ] || give_up $name
  done
  [ "$(date +%s)" -lt $deadline ] || give_up "$culprit"
done"""
