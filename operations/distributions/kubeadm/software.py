"""Getting containerd, Kubernetes' binaries and its images onto a node."""

import json
from shlex import join, quote

from kubewright.model.plan import Node, Plan
from kubewright.operations.distributions.kubeadm import host, layout
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.linux_scripts import APT_INSTALL, UNITS, lines, write
from kubewright.operations.distributions.linux_settings import Setting

_HEADER = "# Written by Kubewright."
# Version 2 is read by containerd 1.6 to 2.x. Debian's own file looks for CNI plugins where Cilium does not put them.
_CONTAINERD = f"""\
{_HEADER}
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
conf_dir = "/etc/cni/net.d"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "{layout.MIRRORS}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
"""
# Restarted by a package upgrade, networkd would remove the routes to pods, ours or Cilium's.
_NETWORKD = f"{_HEADER}\n[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"
# Pods inherit it. Debian's unit gives them a billion, at which some programs hang, and containerd 2's own gives 1024.
_LIMITS = f"{UNITS}/containerd.service.d/10-kubewright.conf"
_LIMIT = lines(write(_LIMITS, f"{_HEADER}\n[Service]\nLimitNOFILE=1048576\n"), "systemctl daemon-reload")
# For a drained node that was set up without it.
CATCH_UP = lines(f"if [ ! -e {_LIMITS} ]; then", _LIMIT, "systemctl restart containerd", "fi")

_REGISTRY = f'\n[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{layout.MIRRORS}"\n'
# For a container from a node image without that setting. Pods outlive the restart.
READ_MIRRORS = f"""\
grep -q config_path {layout.CONTAINERD} || printf %s {quote(_REGISTRY)} >>{layout.CONTAINERD}
systemctl restart containerd"""


def install(plan: Plan, node: Node) -> str:
    """For a stock Debian or Ubuntu image. Installs only what is missing."""
    needed = host.programs(plan, node) | {"update-ca-certificates": "ca-certificates", "growpart": "cloud-guest-utils"}
    bridge = plan.network.cni == "bridge"
    return lines(
        "packages=",
        *(f'command -v {name} >/dev/null || packages="$packages {package}"' for name, package in needed.items()),
        '[ -x /opt/cni/bin/ptp ] || packages="$packages containernetworking-plugins"' if bridge else "",
        APT_INSTALL,
        "mkdir -p /opt/cni/bin",
        *(
            f"[ -e /opt/cni/bin/{name} ] || ln -sf /usr/lib/cni/{name} /opt/cni/bin/{name}"
            for name in host.BRIDGE_PLUGINS
            if bridge
        ),
        write("/etc/systemd/networkd.conf.d/kubewright.conf", _NETWORKD),
        f"if ! grep -qsxF {quote(_HEADER)} {layout.CONTAINERD}; then",
        write(layout.CONTAINERD, _CONTAINERD),
        "fi",
        _LIMIT,
        "systemctl enable containerd",
        "systemctl restart containerd",
    )


def _fetching(source: str, version: str) -> str:
    return f"""\
source={quote(f"{source.rstrip('/')}/v{version}/bin/linux")}
case $(uname -m) in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; *) arch=$(uname -m) ;; esac
fetch() {{
  curl -fsSLg --retry 3 --connect-timeout 20 --speed-limit 1024 --speed-time 60 -o "$2" "$1" ||
    {{ echo "cannot download $1; check the route out, the version and cluster.kubernetesDownloads" >&2; exit 1; }}
}}"""


def downloadable(source: str, version: str) -> str:
    """Fails where `download` would not find its files."""
    each = f'for name in {join(host.BINARIES)}; do fetch "$source/$arch/$name.sha256" /dev/null; done'
    return lines(_fetching(source, version), each)


def download(source: str, version: str, folder: str) -> str:
    """A binary gets its name only once its checksum is right."""
    return f"""\
{_fetching(source, version)}
folder={quote(folder)}
mkdir -p "$folder"
for name in {join(host.BINARIES)}; do
  [ ! -x "$folder/$name" ] || continue
  fetch "$source/$arch/$name.sha256" "$folder/$name.sha256"
  fetch "$source/$arch/$name" "$folder/$name.part"
  if [ "$(sha256sum <"$folder/$name.part" | cut -c 1-64)" != "$(head -c 64 "$folder/$name.sha256")" ]; then
    rm "$folder/$name.part"
    echo "$source/$arch/$name does not match its published checksum" >&2
    exit 1
  fi
  chmod 755 "$folder/$name.part"
  sync "$folder/$name.part"
  mv "$folder/$name.part" "$folder/$name"
done"""


def link(node: Node, found: Host, names: tuple[str, ...] = host.BINARIES) -> str:
    parts = [f"mkdir -p {layout.BIN}"]
    for name in names:
        if name in found.binaries:
            parts.append(f"ln -sfn {quote(found.binaries[name][0])} {layout.BIN}/{name}")
            # For people who log in. A preinstalled image's /usr is not ours, except in our own containers.
            if found.binaries[name][0].startswith(layout.BUNDLES) and not (node.image and node.image.preinstalled):
                parts.append(f"ln -sfn {layout.BIN}/{name} /usr/local/bin/{name} || true")
    return lines(*parts)


def import_images(node: Node) -> str:
    folder = quote(f"{host.bundle(node)}/images")
    groups = ("all", "control-plane") if node.is_control_plane else ("all",)
    # Beside the images, so that the record goes when they do.
    record = quote(f"/var/lib/containerd/kubewright-{node.kubernetes_version}-{node.role}")
    return f"""\
systemctl start containerd
if [ ! -e {record} ]; then
  imports=
  for archive in {" ".join(f"{folder}/{group}/*.tar" for group in groups)}; do
    [ -e "$archive" ] || continue
    ctr -n k8s.io images import "$archive" &
    imports="$imports $!"
  done
  for import in $imports; do wait "$import"; done
  touch {record} || true
fi"""


def mirrors(plan: Plan) -> Setting:
    """containerd reads these files at each pull."""
    parts = [
        f"for file in {layout.MIRRORS}/*/hosts.toml; do",
        f'  if grep -qsxF {quote(_HEADER)} "$file"; then rm "$file"; fi',
        "done",
    ]
    for registry, urls in plan.registry_mirrors.items():
        hosts = [f'[host.{json.dumps(url)}]\ncapabilities = ["pull", "resolve"]{_path_rule(url)}' for url in urls]
        folder = "_default" if registry == "*" else registry
        parts.append(write(f"{layout.MIRRORS}/{folder}/hosts.toml", lines(_HEADER, *hosts) + "\n"))
    return Setting("mirrors", "registry mirrors", lines(*parts))


def _path_rule(url: str) -> str:
    """containerd appends /v2 to a mirror's path, which breaks one that has it in the middle, as Harbor's do."""
    return "\noverride_path = true" if "/v2/" in url else ""
