"""The Image Factory, which answers 404 for a schematic that nobody has submitted."""

import json
import threading
import urllib.error
import urllib.request
from http.client import HTTPException

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import NodeTalos

_lock = threading.Lock()
_submitted: set[tuple[str, str]] = set()


def submit(factory: str, talos: NodeTalos) -> None:
    """Once, however many nodes share the schematic."""
    with _lock:
        if (factory, talos.schematic_id) in _submitted:
            return
        if (given := _post(factory, talos.schematic)) != talos.schematic_id:
            raise KubewrightError(
                f"the Image Factory at {factory} calls the schematic {given}, not {talos.schematic_id}; "
                "use a factory without authentication, as that changes the ids"
            )
        _submitted.add((factory, talos.schematic_id))


def _post(factory: str, schematic: str) -> str:
    url = f"{factory.rstrip('/')}/schematics"
    request = urllib.request.Request(url, schematic.encode(), {"Content-Type": "application/yaml"})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return str(json.load(response)["id"])
    except urllib.error.HTTPError as error:
        answer = " ".join(error.read(300).decode(errors="replace").split())
        fix = "check talos.extensions" if error.code == 400 else "try again, or check cluster.talos.factory"
        raise KubewrightError(f"{url} answered {error.code}: {answer}; {fix}") from None
    except (OSError, HTTPException) as error:
        raise KubewrightError(
            f"{url} cannot be reached ({getattr(error, 'reason', error)}); "
            "check this machine's connection, or set cluster.talos.factory to an Image Factory that it can reach"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise KubewrightError(f"{url} did not answer as an Image Factory does; check cluster.talos.factory") from None
