"""The Gateway API's CRDs, wrapped in a chart.

As resources of their own they would add megabytes to the state, which Pulumi writes again after every step.
"""

import hashlib
import json
from importlib.resources import files
from pathlib import Path

import yaml

from kubewright.components.addons.sources import GENERATED, Source, write_chart
from kubewright.model.addons.cilium import has_gateway_api, older_than
from kubewright.model.addons.values import Values, lookup
from kubewright.model.errors import ConfigError
from kubewright.model.merge import merge
from kubewright.model.plan import Cilium
from kubewright.tools.setup import download
from kubewright.tools.setup.errors import SetupError

RELEASE = "kubewright-gateway-api"
UPSTREAM = "https://raw.githubusercontent.com/kubernetes-sigs/gateway-api/{version}/config/crd/standard/{file}"
# .Files keeps Helm from reading the CRDs' own text as a template.
TEMPLATE = '{{ range $path, $_ := .Files.Glob "definitions/*" }}\n---\n{{ $.Files.Get $path }}\n{{ end }}\n'
# Deleting a CRD deletes every Gateway and route with it.
KEEP = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}


def pinned(cilium: Cilium) -> dict[str, str]:
    """The checksum of each file, by URL, of the Gateway API release that this Cilium was built for."""
    version = "v1.3.0" if older_than(cilium, 19) else "v1.4.1" if older_than(cilium, 20) else "v1.6.1"
    checksums = json.loads(files(__package__).joinpath("gateway.json").read_text())[version]
    return {UPSTREAM.format(version=version, file=file): checksum for file, checksum in checksums.items()}


def chart(cilium: Cilium) -> Source | None:
    if not has_gateway_api(cilium) or cilium.gateway_crds == "none":
        return None
    fix = "set it to a file, folder or URL with the Gateway API's CRDs, or to `none` if you install them yourself"
    try:
        texts = _read(cilium)
        # Parsing a megabyte of YAML takes a second, so a chart that was made from the same text is used as it is.
        folder = GENERATED / f"gateway-api-{hashlib.sha256(''.join(texts).encode()).hexdigest()[:16]}"
        if not folder.is_dir():
            definitions = _definitions(texts)
            if not definitions:
                raise ConfigError([f"addons.cilium.gatewayCrds: {cilium.gateway_crds} holds no CRD; {fix}"])
            _write(folder, definitions)
    except (SetupError, OSError) as error:
        raise ConfigError([f"addons.cilium.gatewayCrds: {error}; {fix}"]) from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigError([f"addons.cilium.gatewayCrds: {cilium.gateway_crds} is not YAML; {fix}"]) from None
    return Source(f"./{folder}")


def _read(cilium: Cilium) -> list[str]:
    if not cilium.gateway_crds:
        paths = [download.fetch(url, checksum) for url, checksum in pinned(cilium).items()]
    elif cilium.gateway_crds.startswith(("https://", "http://")):
        return [download.text(cilium.gateway_crds)]
    else:
        path = Path(cilium.gateway_crds).expanduser()
        paths = sorted(path.glob("*.y*ml")) if path.is_dir() else [path]
    return [path.read_text(encoding="utf-8") for path in paths]


def _definitions(texts: list[str]) -> list[Values]:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    documents = (document for text in texts for document in yaml.load_all(text, loader))
    return [merge(document, KEEP) for document in documents if lookup(document, "kind") == "CustomResourceDefinition"]


def _write(folder: Path, definitions: list[Values]) -> None:
    texts = {
        f"definitions/{number:02}.json": json.dumps(definition, default=str, ensure_ascii=False)
        for number, definition in enumerate(definitions)
    }
    write_chart(folder, "gateway-api", {"templates/definitions.yaml": TEMPLATE} | texts)
