"""The site's proxy, authorities and registry logins, for containerd and the kubelet."""

import json
from collections.abc import Sequence
from shlex import quote

from kubewright.model.identity import Identity
from kubewright.model.plan import Plan
from kubewright.operations.distributions.kubeadm import layout
from kubewright.operations.distributions.kubeadm.records import Records
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, lines, write

PROXY, AUTHORITIES, LOGINS = "runtime proxy", "runtime CAs", "registry credentials"
_ENVIRONMENT = f"{STATE}/proxy.env"
_DROP_INS = [f"{UNITS}/{unit}.service.d/20-kubewright-proxy.conf" for unit in ("containerd", "kubelet")]
_BEGIN, _END = "# Kubewright: registry credentials", "# Kubewright: end of the credentials"
_KUBELET = "if systemctl -q is-active kubelet; then systemctl restart kubelet; fi"
_HUB = dict.fromkeys(("docker.io", "index.docker.io"), "registry-1.docker.io")  # the host that containerd asks


def records(plan: Plan, identity: Identity) -> Records:
    logins = {host: login.model_dump() for host, login in plan.site.logins.items()}
    return Records(identity, {PROXY: _variables(plan), AUTHORITIES: plan.site.trusted_cas, LOGINS: logins})


def _variables(plan: Plan) -> dict[str, str]:
    if not (proxy := plan.site.proxy):
        return {}
    found = {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": ",".join(plan.no_proxy)}
    return found | {name.upper(): value for name, value in found.items()}


def apply(plan: Plan, identity: Identity, due: Sequence[str]) -> str:
    """Both programs read the trust store once. Pods outlive their restarts."""
    if not due:
        return ""
    wanted = records(plan, identity)
    return lines(
        wanted.begin(due),
        _logins(plan) if LOGINS in due else "",
        _proxy(plan) if PROXY in due else "",
        "systemctl restart containerd",
        _KUBELET if {PROXY, AUTHORITIES} & {*due} else "",
        wanted.finish(due),
    )


def _proxy(plan: Plan) -> str:
    if not plan.site.proxy:
        return lines(f"rm -f {_ENVIRONMENT} {' '.join(_DROP_INS)}", "systemctl daemon-reload")
    # In a file, because `systemctl show` tells anyone a unit's Environment.
    text = "".join(f"{name}='{value}'\n" for name, value in _variables(plan).items())
    return lines(
        write(_ENVIRONMENT, text, "600"),
        *(write(path, f"[Service]\nEnvironmentFile={_ENVIRONMENT}\n") for path in _DROP_INS),
        "systemctl daemon-reload",
    )


def _tables(plan: Plan, plugin: str) -> str:
    logins = {_HUB.get(host, host): login for host, login in plan.site.logins.items()}
    tables = [
        f'[plugins."{plugin}".registry.configs."{host}".auth]\n'
        + lines(*(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in login))
        for host, login in logins.items()
    ]
    return quote(lines(_BEGIN, *tables, _END))


def _logins(plan: Plan) -> str:
    """In containerd's main file, the only place where a login goes with one host and can be exchanged for a token.

    An imported file would replace the plugin's whole table. The kubelet's config.json knows no mirrors.
    """
    file, new = layout.CONTAINERD, f"{layout.CONTAINERD}.kubewright-new"
    without = f"(umask 077; sed '/^{_BEGIN}$/,/^{_END}$/d' {file} >{new})"
    if not plan.site.logins:
        return f"if grep -qsxF '{_BEGIN}' {file}; then\n{without}\nchmod 644 {new}\nmv {new} {file}\nfi"
    # containerd's complaint would quote the password.
    return f"""\
if [ ! -f {file} ] || [ -L {file} ] || systemctl show -p ExecStart containerd | grep -qE ' (-c|--config)[ =]'; then
  echo "cluster.registryCredentials needs a containerd that reads a plain {file}; put them in the image" >&2
  exit 1
fi
{without}
[ -z "$(tail -c 1 {new})" ] || echo >>{new}
if grep -qE '^ *version *= *[3-9]' {new}; then printf '%s\\n' {_tables(plan, "io.containerd.cri.v1.images")}
else printf '%s\\n' {_tables(plan, "io.containerd.grpc.v1.cri")}; fi >>{new}
if ! containerd --config {new} config dump 2>/dev/null | grep -q '^ *password = '; then
  rm {new}
  echo "containerd does not take cluster.registryCredentials; {file} must be of version 2 or later," \\
    "with no login of its own for these hosts, and import nothing over them" >&2
  exit 1
fi
sync {new}
mv {new} {file}"""
