"""A machine config as a node reads it. Written from Talos's source, and sharing no code with the product."""

import base64
import copy
import difflib
import subprocess

import yaml

# 1.15 stands for a release that the product does not know.
KUBERNETES_MINORS = {12: range(30, 36), 13: range(31, 37), 14: range(32, 38), 15: range(33, 39)}
LIVE_MACHINE_KEYS = """ca acceptedCAs time certSANs install network sysfs sysctls logging controlPlane kubelet kernel
registries pods seccompProfiles nodeAnnotations nodeLabels nodeTaints""".split()  # noqa: SIM905
LIVE_FEATURES = ("kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm")


def pem(encoded):
    return base64.b64decode(encoded).decode().replace("ED25519 PRIVATE KEY", "PRIVATE KEY")


def numbers(version):
    return tuple(map(int, version.split(".")))


def tag(image):
    return image.rpartition(":v")[2]


class Config:
    def __init__(self, text):
        self.text = text
        self.documents = list(yaml.load_all(text, yaml.CSafeLoader))
        main = next(document for document in self.documents if "machine" in document)
        self.machine, self.cluster = main["machine"], main["cluster"]
        self.is_control_plane = self.machine["type"] == "controlplane"
        self.hostname = self.of_kind("HostnameConfig")[0]["hostname"]

    def of_kind(self, kind):
        return [document for document in self.documents if document.get("kind") == kind]

    def vip(self, mac):
        """Only on a link that an alias ties to this machine's card."""
        links = self._aliases(mac)
        return next((each["name"] for each in self.of_kind("Layer2VIPConfig") if each["link"] in links), None)

    def addresses(self, mac):
        links = [each for each in self.of_kind("LinkConfig") if each["name"] in self._aliases(mac)]
        return [each["address"] for link in links for each in link.get("addresses", [])]

    def _aliases(self, mac):
        return [each["name"] for each in self.of_kind("LinkAliasConfig") if mac.lower() in each["selector"]["match"]]

    def problem(self, talos_version):
        command = ["talosctl", "validate", "--mode=cloud", "--config=/dev/stdin"]
        done = subprocess.run(command, input=self.text, capture_output=True, text=True, check=False)
        if done.returncode:
            return done.stderr
        version = tag(self.machine["kubelet"]["image"])
        if int(version.split(".")[1]) not in KUBERNETES_MINORS[int(talos_version.split(".")[1])]:
            return f"kubelet image is not valid: version of Kubernetes {version} cannot be used with Talos"
        return None

    def needs_reboot_for(self, new):
        return self._read_at_boot() != new._read_at_boot()

    def diff(self, new):
        """With context lines, and so with secrets, as Talos's has."""
        return "\n".join(difflib.unified_diff(self.text.splitlines(), new.text.splitlines(), lineterm="", n=100))

    def _read_at_boot(self):
        machine = {key: copy.copy(value) for key, value in self.machine.items() if key not in LIVE_MACHINE_KEYS}
        machine["features"] = {key: value for key, value in machine["features"].items() if key not in LIVE_FEATURES}
        return machine
