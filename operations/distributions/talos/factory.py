"""The Image Factory, which answers 404 for a schematic that nobody has submitted."""

import json
import threading

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import NodeTalos
from kubewright.tools.setup import download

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
    try:
        with download.request("POST", url, 30, schematic.encode(), **{"Content-Type": "application/yaml"}) as response:
            if response.status < 300:
                return str(json.load(response)["id"])
            answer = " ".join(response.read(300).decode(errors="replace").split())
            fix = (
                "check talos.extensions and kernelArgs"
                if response.status == 400
                else "try again, or check cluster.talos.factory"
            )
            raise KubewrightError(f"{url} answered {response.status}: {answer}; {fix}")
    except download.Unreachable as error:
        raise KubewrightError(
            f"{url} cannot be reached ({error.reason}); "
            "check this machine's connection, or set cluster.talos.factory to an Image Factory that it can reach"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise KubewrightError(f"{url} did not answer as an Image Factory does; check cluster.talos.factory") from None
