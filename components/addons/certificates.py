"""Certificates for add-ons. Charts that make their own do so anew at each render."""

import pulumi_tls as tls
from pulumi import Output, ResourceOptions

from kubewright.model.addons.objects import Leaf

YEAR = 365 * 24  # hours
# Only an `up` renews, and a lab can go a long time without one: hence long lives and a wide window.
LEAF_LIFE, LEAF_RENEWAL = 3 * YEAR, 2 * YEAR
AUTHORITY_LIFE, AUTHORITY_RENEWAL = 20 * YEAR, LEAF_LIFE + YEAR


def _key(name: str, opts: ResourceOptions) -> Output[str]:
    return tls.PrivateKey(name, algorithm="ECDSA", ecdsa_curve="P256", opts=opts).private_key_pem


class Issuer:
    """An authority for one add-on, so that nothing it signs is accepted by Kubernetes or by another add-on."""

    def __init__(self, prefix: str, addon: str, opts: ResourceOptions) -> None:
        self._prefix, self._opts = prefix, opts
        self._key = _key(f"{prefix}-{addon}-ca", opts)
        self.certificate = tls.SelfSignedCert(
            f"{prefix}-{addon}-ca",
            private_key_pem=self._key,
            subject=tls.SelfSignedCertSubjectArgs(common_name=f"{addon} CA"),
            is_ca_certificate=True,
            allowed_uses=["cert_signing", "digital_signature"],
            validity_period_hours=AUTHORITY_LIFE,
            early_renewal_hours=AUTHORITY_RENEWAL,
            opts=opts,
        ).cert_pem

    def issue(self, leaf: Leaf) -> dict[str, Output[str]]:
        """The contents of a TLS Secret."""
        name = f"{self._prefix}-{leaf.secret}"
        key = _key(name, self._opts)
        request = tls.CertRequest(
            name,
            private_key_pem=key,
            subject=tls.CertRequestSubjectArgs(common_name=leaf.names[0]),
            dns_names=list(leaf.names),
            opts=self._opts,
        )
        signed = tls.LocallySignedCert(
            name,
            cert_request_pem=request.cert_request_pem,
            ca_cert_pem=self.certificate,
            ca_private_key_pem=self._key,
            allowed_uses=["digital_signature", *leaf.uses],
            validity_period_hours=LEAF_LIFE,
            early_renewal_hours=LEAF_RENEWAL,
            opts=self._opts,
        )
        return {"ca.crt": self.certificate, "tls.crt": signed.cert_pem, "tls.key": key}
