"""The API of a kubeconfig's cluster, for the hooks.

Not the `kubernetes` package: it weighs over 100 MB, and writes the user's key to a file that a killed run leaves.
"""

import base64
import json
import os
import ssl
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any, NamedTuple

import urllib3
import yaml

from kubewright.model.addons.values import Values
from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.operations.clients.https import Client, mutual_tls
from kubewright.operations.clients.process import run

UNSUPPORTED = ("insecure-skip-tls-verify", "tls-server-name", "proxy-url", "auth-provider", "username", "as")


class Login(NamedTuple):
    server: str
    authority: str | None  # None: those that this machine trusts
    certificate: str | None
    key: str | None
    token: str | None
    plugin: Values | None


def read_login(kubeconfig: Any) -> Login:
    """The current context. No message repeats any of the text."""
    try:
        config = yaml.safe_load(kubeconfig)

        def entry(kind: str, name: str) -> Values:
            return dict({each["name"]: each[kind] for each in config[f"{kind}s"]}[name])

        context = entry("context", config["current-context"])
        fields = entry("cluster", context["cluster"]) | entry("user", context["user"])

        def text(file: str, inline: str | None = None) -> str | None:
            if data := fields.get(f"{file}-data"):
                return base64.b64decode(data).decode()
            return Path(fields[file]).read_text().strip() if fields.get(file) else inline

        pems = (text(key) for key in ("certificate-authority", "client-certificate", "client-key"))
        token = text("tokenFile", fields.get("token"))
        login = Login(fields["server"].rstrip("/"), next(pems), next(pems), next(pems), token, fields.get("exec"))
    except OSError as error:
        raise ConfigError([f"kubeconfig: cannot read {error.filename}; use `kubectl config view --flatten`"]) from None
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        fix = "give the text that `kubectl config view --minify --flatten` prints"
        raise ConfigError([f"kubeconfig: is not a kubeconfig with a current context; {fix}"]) from None
    fix = "use one with an https:// server, its CA, and a client certificate, a token or an exec plugin"
    if unsupported := [key for key in UNSUPPORTED if fields.get(key)]:
        raise ConfigError([f"kubeconfig: {unsupported[0]} is not supported; {fix}"])
    if not login.server.startswith("https://") or not (login.key or login.token or login.plugin):
        raise ConfigError([f"kubeconfig: has no login over TLS; {fix}"])
    return login


def _from_plugin(login: Login, plugin: Values) -> Login:
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": {"interactive": False}}
    if plugin.get("provideClusterInfo"):
        authority = base64.b64encode((login.authority or "").encode()).decode()
        request["spec"] = {
            "interactive": False,
            "cluster": {"server": login.server, "certificate-authority-data": authority},
        }
    env = {each["name"]: each["value"] for each in plugin.get("env") or []} | {
        "KUBERNETES_EXEC_INFO": json.dumps(request)
    }
    done = run([plugin["command"], *(plugin.get("args") or [])], env=os.environ | env)
    try:
        done.check_returncode()
        status = dict(json.loads(done.stdout)["status"])
    except (CalledProcessError, LookupError, TypeError, ValueError):
        reason = done.stderr.decode(errors="replace").strip()[-300:]
        raise KubewrightError(f"kubeconfig: its plugin {plugin['command']} gave no login: {reason}") from None
    return login._replace(
        certificate=status.get("clientCertificateData"), key=status.get("clientKeyData"), token=status.get("token")
    )


class _Pool(urllib3.PoolManager):
    def urlopen(self, method: str, url: str, redirect: bool = True, **kw: Any) -> Any:  # type: ignore[override]
        # urllib3 drops the pool's headers from a request that has its own.
        return super().urlopen(method, url, redirect, **kw | {"headers": {**kw["headers"], **self.headers}})


class _Bearer(Client):
    def __init__(self, context: ssl.SSLContext, token: str) -> None:
        if not (token.isascii() and token.isprintable()):  # http.client's own error would show it
            raise KubewrightError("kubeconfig: its token is not one line of ASCII; copy it again")
        self._pool = _Pool(ssl_context=context, retries=False, headers={"Authorization": f"Bearer {token}"})


class Api:
    def __init__(self, kubeconfig: str) -> None:
        login = read_login(kubeconfig)
        if login.plugin and not (login.key or login.token):
            login = _from_plugin(login, login.plugin)
        if login.certificate and login.key:
            context = mutual_tls(login.authority or "", login.certificate, login.key)
        else:
            context = ssl.create_default_context(cadata=login.authority)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in mutual_tls
        self._server, self._client = login.server, _Bearer(context, login.token) if login.token else Client(context)

    def request(self, method: str, path: str, manifest: Values | None = None) -> Values:
        kind = "application/apply-patch+yaml" if manifest else "application/json"  # discovery refuses the first
        return self._client.request(method, self._server + path, manifest, kind)
