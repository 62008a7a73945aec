"""Port 50000. TLS ends here, because grpcio cannot use Ed25519, and gRPC goes on over a Unix socket."""

import asyncio
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc

from tests.talos.double import pki, resources
from tests.talos.double.service import MachineService, Refusal
from tests.talos.double.wire import Fields, encode

SOCKET = "apid"  # abstract, and so private to the node's network namespace
SERVICES = {"BlockDeviceWipe": "storage.StorageService"}
STREAMS = ("List", "Read", "Logs", "EtcdSnapshot")


def serve(machine):
    server = machine.grpc_server = grpc.server(ThreadPoolExecutor(32), [Router(machine)])
    server.add_insecure_port(f"unix-abstract:{SOCKET}")
    server.start()
    authority = machine.os_authority() if machine.config else None
    ca, certificate, key = pki.issue(machine.disk.folder / "run", "apid", authority, machine.addresses)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])
    if authority:
        context.load_verify_locations(ca)
        context.verify_mode = ssl.CERT_REQUIRED
    threading.Thread(target=lambda: asyncio.run(_listen(context)), daemon=True).start()


async def _listen(context):
    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader, writer):
        client = writer.get_extra_info("peercert")
        if client and (("organizationName", "os:admin"),) not in client["subject"]:
            writer.close()
            return
        inner_reader, inner_writer = await asyncio.open_unix_connection(f"\0{SOCKET}")
        await asyncio.gather(pump(reader, inner_writer), pump(inner_reader, writer))

    await (await asyncio.start_server(connect, port=50000, ssl=context)).serve_forever()


class Router(grpc.GenericRpcHandler):
    def __init__(self, machine):
        self.machine, self.calls = machine, MachineService(machine)

    def service(self, details):
        service, _, name = details.method.strip("/").partition("/")
        if (service, name) == ("cosi.resource.State", "List"):
            return grpc.unary_stream_rpc_method_handler(self._resources)
        method = getattr(self.calls, name, None) if service == SERVICES.get(name, "machine.MachineService") else None
        if not method or (not self.machine.config and name not in ("ApplyConfiguration", "BlockDeviceWipe")):
            return None  # Unimplemented
        target = dict(details.invocation_metadata).get("nodes")
        if name in STREAMS:
            return grpc.unary_stream_rpc_method_handler(lambda data, call: _replies(method, Fields(data), call, target))
        kind = grpc.stream_unary_rpc_method_handler if name == "EtcdRecover" else grpc.unary_unary_rpc_method_handler

        def unary(data, call):
            request = Fields(data) if isinstance(data, bytes) else map(Fields, data)
            return encode({1: list(_replies(lambda each: [method(each)], request, call, target))})

        return kind(unary)

    def _resources(self, data, call):
        request = Fields(data)
        try:
            return iter(
                [encode({1: each}) for each in resources.listing(self.machine, request.text(1), request.text(2))]
            )
        except Refusal as refusal:
            call.abort(refusal.code, str(refusal))


def _replies(method, request, call, target):
    """When the client names its nodes, apid puts each one's name, and its error too, inside a successful reply."""
    try:
        for reply in method(request):
            yield encode(({1: {1: target}} if target else {}) | reply)
    except Refusal as refusal:
        if not target:
            call.abort(refusal.code, str(refusal))
        name = refusal.code.name.title().replace("_", "")
        status = {1: refusal.code.value[0], 2: str(refusal)}
        yield encode({1: {1: target, 2: f"rpc error: code = {name} desc = {refusal}", 3: status}})
