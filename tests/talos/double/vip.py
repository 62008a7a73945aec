"""The shared address, held through a lease in the node's own etcd member, as in Talos."""

import base64
import socket
import struct
import subprocess
import threading
import time

from tests.talos.double.client import Failed

TTL = 15  # Talos's is 60


class Vip:
    def __init__(self, machine, plane):
        self.machine, self.plane = machine, plane
        self.held = self.lease = None
        self._renewed = 0.0
        self._lock = threading.RLock()
        machine.repeat("vip", self._campaign, 0.3)

    def resign(self):
        with self._lock:
            if self.held:
                subprocess.run(["ip", "address", "del", f"{self.held}/32", "dev", "eth0"], check=True)
                self.machine.record("vip released")
            lease, self.held, self.lease = self.lease, None, None
            if lease:
                self.plane.etcd.client("POST", "/v3/lease/revoke", {"ID": lease}, tolerate=[404])

    def _campaign(self):
        with self._lock:
            address = self.machine.config.vip(self.machine.hardware["mac"])
            expired = self.held and time.monotonic() - self._renewed > TTL
            if not address or expired or not self.plane.serving or self.held not in (None, address):
                self.resign()
            elif not self.held:
                self._claim(address)
            elif time.monotonic() - self._renewed > TTL / 5:
                answer = self.plane.etcd.client("POST", "/v3/lease/keepalive", {"ID": self.lease})
                if "TTL" not in answer.get("result", {}):
                    raise Failed("etcd session closed")
                self._renewed = time.monotonic()

    def _claim(self, address):
        etcd = self.plane.etcd.client
        key, name = (base64.b64encode(text.encode()).decode() for text in (f"talos:vip:{address}", self.machine.name))
        holder = etcd("POST", "/v3/kv/range", {"key": key}).get("kvs")
        if holder and holder[0]["value"] != name:
            return
        self.lease = etcd("POST", "/v3/lease/grant", {"TTL": TTL})["ID"]
        unchanged = {"key": key, "target": "MOD", "mod_revision": holder[0]["mod_revision"] if holder else "0"}
        put = {"request_put": {"key": key, "value": name, "lease": self.lease}}
        if etcd("POST", "/v3/kv/txn", {"compare": [unchanged], "success": [put]}).get("succeeded"):
            subprocess.run(
                ["ip", "address", "replace", f"{address}/32", "dev", "eth0", "label", "eth0:vip"], check=True
            )
            self.held, self._renewed = address, time.monotonic()
            self._announce(address)
            self.machine.record("vip taken")

    def _announce(self, address):
        mac, ip = bytes.fromhex(self.machine.hardware["mac"].replace(":", "")), socket.inet_aton(address)
        request = struct.pack("!HHBBH", 1, 0x800, 6, 4, 1) + mac + ip + bytes(6) + ip
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
            link.sendto(request, ("eth0", 0x806, 0, 0, b"\xff" * 6))
