"""The shared address, as in Talos: an election in the node's own etcd member, which the oldest key wins."""

import base64
import socket
import struct
import subprocess
import threading
import time

from tests.talos.double.client import Failed

TTL = 60


def _text(text):
    return base64.b64encode(text.encode()).decode()


class Vip:
    def __init__(self, machine, plane):
        self.machine, self.plane = machine, plane
        self.held = self.lease = self.wanted = None
        self._renewed = 0.0
        self._lock = threading.RLock()
        # Before these releases, a candidate that gives up leaves its key in the queue until the lease runs out.
        self._tidy = machine.version >= (1, 13, 8) or (1, 12, 11) <= machine.version < (1, 13)
        machine.repeat("vip", self._campaign, 0.3)

    def resign(self):
        with self._lock:
            held, lease, self.held, self.lease = self.held, self.lease, None, None
            if held:
                subprocess.run(["ip", "address", "del", f"{held}/32", "dev", "eth0"], check=True)
                self.machine.record("vip released")
            if lease and (held or self._tidy):
                self._etcd("lease/revoke", {"ID": lease})
            elif lease:
                self.machine.record("vip key left behind")

    def _etcd(self, call, body):
        return self.plane.etcd.client("POST", f"/v3/{call}", body, tolerate=[404])

    def _campaign(self):
        """It needs etcd alone, so the address stays on a node whose API server is restarting."""
        with self._lock:
            address = self.machine.config.vip(self.machine.hardware["mac"])
            expired = self.lease and time.monotonic() - self._renewed > TTL
            changed, self.wanted = self.wanted != address, address
            if not address or changed or expired or self.plane.stopping or not self.plane.etcd.healthy:
                self.resign()
                return
            if not self.lease:
                self._stand(address)
            elif time.monotonic() - self._renewed > TTL / 3:
                if "TTL" not in self._etcd("lease/keepalive", {"ID": self.lease}).get("result", {}):
                    raise Failed("etcd session closed")
                self._renewed = time.monotonic()
            if not self.held and self._first(address).get("lease") == self.lease:
                command = ["ip", "address", "replace", f"{address}/32", "dev", "eth0", "label", "eth0:vip"]
                subprocess.run(command, check=True)
                self.held = address
                self._announce(address)
                self.machine.record("vip taken")

    def _first(self, address):
        queue = {"key": _text(f"talos:vip:{address}/"), "range_end": _text(f"talos:vip:{address}0")}
        return self._etcd("kv/range", queue | {"sort_target": "CREATE", "sort_order": "ASCEND"}).get("kvs", [{}])[0]

    def _stand(self, address):
        name = _text(self.machine.name)
        if (first := self._first(address)).get("value") == name:  # from before a power cut
            self._etcd("kv/deleterange", {"key": first["key"]})
        lease = self._etcd("lease/grant", {"TTL": TTL})["ID"]
        self._etcd("kv/put", {"key": _text(f"talos:vip:{address}/{lease}"), "value": name, "lease": lease})
        self.lease, self._renewed = lease, time.monotonic()
        self.machine.record("vip candidate")

    def _announce(self, address):
        mac, ip = bytes.fromhex(self.machine.hardware["mac"].replace(":", "")), socket.inet_aton(address)
        request = struct.pack("!HHBBH", 1, 0x800, 6, 4, 1) + mac + ip + bytes(6) + ip
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
            link.sendto(request, ("eth0", 0x806, 0, 0, b"\xff" * 6))
