"""The authorities, keys and administrator certificates of one cluster."""

import base64
from typing import Any, NamedTuple

import pulumi_tls as tls
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pulumi import ComponentResource, Output, ResourceOptions

from kubewright.model import client_configs, endpoint
from kubewright.model.identity import Authority, Identity, cluster_id, private_file
from kubewright.model.plan import Plan
from kubewright.model.supplied import Supplied

_YEAR = 365 * 24
_CHECK_NUMBERS = slice(98, 106)  # of an unencrypted Ed25519 key, in OpenSSH's PROTOCOL.key


def steady_private_file(key: Ed25519PrivateKey) -> str:
    """Without the two random numbers of OpenSSH's format, which would show as a change in every preview."""
    begin, *lines, end = private_file(key).splitlines()
    data = bytearray(base64.b64decode("".join(lines)))
    data[_CHECK_NUMBERS] = bytes(8)
    return f"{begin}\n{base64.encodebytes(data).decode()}{end}\n"


class _Pair(NamedTuple):
    certificate: Output[str]
    key: Output[str]


class ClusterIdentity(ComponentResource):
    def __init__(self, name: str, plan: Plan, supplied: Supplied, opts: ResourceOptions | None = None) -> None:
        super().__init__("kubewright:index:Identity", name, None, opts)
        self._prefix = name
        self._child = ResourceOptions(parent=self)
        purposes = plan.distribution_spec.authorities
        authorities = {purpose: self._authority(purpose, supplied.authorities.get(purpose)) for purpose in purposes}
        parts = Output.all(
            service_account_key=supplied.service_account_key or self._key("service-account"),
            seed=tls.PrivateKey(f"{name}-seed", algorithm="ED25519", opts=self._child).private_key_pem,
            **{purpose: Output.all(**pair._asdict()) for purpose, pair in authorities.items()},
        )
        self.identity: Output[Identity] = Output.secret(
            parts.apply(lambda values: Identity(**values, supplied=supplied.tokens))
        )
        # A certificate is public, but the provider marks all that follows from a secret key as secret.
        self.cluster_id: Output[str] = Output.unsecret(authorities["kubernetes"].certificate.apply(cluster_id))

        self.kubeconfig: Output[str] | None = None
        self.kubeconfig_for_runs: Output[str] | None = None
        self.talosconfig: Output[str] | None = None
        if plan.has_kubernetes:
            admin = self._administrator("kubernetes", authorities["kubernetes"], "system:masters")
            self.kubeconfig = admin.apply(lambda pems: client_configs.kubeconfig(plan, *pems))
            server = endpoint.for_runs(plan)
            self.kubeconfig_for_runs = admin.apply(lambda pems: client_configs.kubeconfig(plan, *pems, server=server))
        if authority := authorities.get("talos"):
            admin = self._administrator("talos", authority, "os:admin")
            self.talosconfig = admin.apply(lambda pems: client_configs.talosconfig(plan, *pems))
        self.register_outputs({})

    def _key(self, purpose: str) -> Output[str]:
        # The provider's default curve is P-224, which Go's TLS cannot use.
        name = f"{self._prefix}-{purpose}"
        return tls.PrivateKey(name, algorithm="ECDSA", ecdsa_curve="P256", opts=self._child).private_key_pem

    def _authority(self, purpose: str, supplied: Authority | None) -> _Pair:
        if supplied:
            return _Pair(Output.from_input(supplied.certificate), Output.secret(supplied.key))
        purpose = purpose.replace("_", "-")
        key = self._key(f"{purpose}-ca")
        certificate = tls.SelfSignedCert(
            f"{self._prefix}-{purpose}-ca",
            private_key_pem=key,
            subject=tls.SelfSignedCertSubjectArgs(common_name=f"{purpose}-ca", organization=purpose),
            is_ca_certificate=True,
            allowed_uses=["cert_signing", "digital_signature", "server_auth", "client_auth"],
            # The provider replaces an expired certificate, and a new authority is a new cluster.
            validity_period_hours=30 * _YEAR,
            opts=self._child,
        )
        return _Pair(certificate.cert_pem, key)

    def _administrator(self, purpose: str, authority: _Pair, group: str) -> Output[list[Any]]:
        name = f"{self._prefix}-{purpose}-admin"
        key = self._key(f"{purpose}-admin")
        subject = tls.CertRequestSubjectArgs(common_name="admin", organization=group)
        request = tls.CertRequest(name, private_key_pem=key, subject=subject, opts=self._child)
        certificate = tls.LocallySignedCert(
            name,
            cert_request_pem=request.cert_request_pem,
            ca_cert_pem=authority.certificate,
            ca_private_key_pem=authority.key,
            allowed_uses=["digital_signature", "client_auth"],
            validity_period_hours=_YEAR,
            early_renewal_hours=_YEAR // 2,
            opts=self._child,
        )
        return Output.secret(Output.all(authority.certificate, certificate.cert_pem, key))
