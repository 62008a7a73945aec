"""By which names the API is reached: those in a control plane's certificate, and the one that a node uses."""

import socket
import ssl
from collections.abc import Mapping
from shlex import join, quote

from cryptography import x509

from kubewright.model.identity import Identity
from kubewright.model.plan import API_PORT, Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.clients.certificates import client_context
from kubewright.operations.clients.https import origin
from kubewright.operations.distributions.kubeadm import documents
from kubewright.operations.distributions.kubeadm.layout import API_NAMES, KUBERNETES, PKI
from kubewright.operations.distributions.kubeadm.membership import USE_BINARIES, note_names
from kubewright.operations.distributions.linux_scripts import lines, write
from kubewright.operations.reporting.progress import NotYet

_SCRATCH = f"{PKI}/.kubewright-reissue"
_KUBECONFIGS = "kubelet.conf admin.conf super-admin.conf"  # the others name the node's own API server

QUESTIONS = {
    "serving": f"cat {PKI}/apiserver.crt",
    "names": f"cat {API_NAMES}",
    "servers": f"cd {KUBERNETES} && grep -H '^ *server: ' {_KUBECONFIGS}",
}


def server(plan: Plan) -> str:
    return f"https://{documents.api_endpoint(plan)}"


def wrong_names(plan: Plan, node: Node, answers: Mapping[str, str]) -> str | None:
    """Only a name that came from `apiNames` is one too many: nodes may still use an earlier endpoint's."""
    try:
        serving = x509.load_pem_x509_certificate(answers["serving"].encode())
    except ValueError:  # a worker has none, and a renewal mends one that is unreadable
        return None
    held = {str(name.value) for name in serving.extensions.get_extension_for_class(x509.SubjectAlternativeName).value}
    wanted = documents.api_names(plan, node)
    edits = [f"+{name}" for name in wanted if name not in held]
    edits += [f"-{name}" for name in answers["names"].split() if name not in wanted]
    return f"the API server's certificate ({', '.join(edits)})" if edits else None


def names_note_is_stale(plan: Plan, node: Node, answers: Mapping[str, str]) -> bool:
    return node.is_control_plane and tuple(answers["names"].split()) != plan.api_names


def reissue(plan: Plan, given: Source) -> str:
    """The API server watches the two files, and needs no restart."""
    return lines(
        USE_BINARIES,
        f"rm -rf {_SCRATCH}\nmkdir -m 700 {_SCRATCH}\ntrap 'rm -rf {_SCRATCH}' EXIT",
        f"cp {PKI}/ca.crt {PKI}/ca.key {_SCRATCH}",
        write(f"{_SCRATCH}/config.yaml", documents.certificates(given, _SCRATCH), "600"),
        f"kubeadm init phase certs apiserver --config {_SCRATCH}/config.yaml",
        f"sync {_SCRATCH}/apiserver.*\nmv {_SCRATCH}/apiserver.key {_SCRATCH}/apiserver.crt {PKI}\nsync {PKI}",
        note_names(plan),
    )


def require_served(node: Node, identity: Identity, certificate: str) -> None:
    context = client_context(identity.kubernetes, "kubewright")
    try:
        with (
            socket.create_connection((node.address, API_PORT), 5) as plain,
            context.wrap_socket(plain, server_hostname=node.address) as connection,
        ):
            shown = connection.getpeercert(binary_form=True)
    except ConnectionRefusedError:
        return  # it reads the new one when it starts, which the rollout waits for
    except OSError as error:
        raise NotYet(str(error)) from None
    if shown != ssl.PEM_cert_to_DER_cert(certificate):
        raise NotYet("it still shows the old one")


def astray(plan: Plan, node: Node, answers: Mapping[str, str]) -> list[str]:
    """The kubeconfigs that name an earlier endpoint. With a VIP, nodes use that, and it never moves."""
    own = origin(documents.addresses(plan, node)[0], API_PORT)
    named = ((line.partition(":")[0], line.split()[-1]) for line in answers["servers"].splitlines())
    stale = [file for file, url in named if url != server(plan) and (file, url) != ("kubelet.conf", own)]
    return [] if plan.network.vip else stale


def answers_there(plan: Plan) -> str:
    """A command that fails, and says why, unless the node reaches this cluster's API at the endpoint."""
    url = quote(f"{server(plan)}/livez")
    return f"curl -fsSg -o /dev/null -m 10 --retry 3 --retry-connrefused --noproxy '*' --cacert {PKI}/ca.crt {url}"


def move(plan: Plan, kubeconfigs: list[str]) -> str:
    edit = rf"s|^\( *server: \).*|\1{server(plan)}|"
    return lines(
        answers_there(plan),
        f"cd {KUBERNETES}",
        f"sed -i {quote(edit)} {join(kubeconfigs)}",
        f"sync {join(kubeconfigs)}",
        "systemctl restart kubelet" if "kubelet.conf" in kubeconfigs else "",
    )
