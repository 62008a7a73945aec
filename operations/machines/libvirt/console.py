"""The end of a machine's console log."""

import re
import threading

from kubewright.operations.machines.libvirt import names
from kubewright.operations.machines.libvirt.host import Host
from kubewright.operations.machines.libvirt.pool import Pool

_TAIL = 16 * 1024
_CONTROL = re.compile(r"\x1b\[[0-9;?!]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_reading = threading.Lock()


def tail(host: Host, node: str, lines: int = 40) -> str:
    """The file is root's, and may be on another host. libvirt reads only volumes, so its folder is briefly a pool."""
    pool, name = Pool(host, "kubewright-console-logs"), names.console_log(node)
    with _reading:
        if not pool.is_active():
            host.virsh("pool-create-as", "--name", pool.name, "--type", "dir", "--target", names.LOG_FOLDER)
        try:
            size = pool.volume(name).capacity if name in pool.volumes() else 0
            text = host.read_volume(pool.name, name, max(size - _TAIL, 0), _TAIL) if size else b""
        finally:
            host.virsh("pool-destroy", "--pool", pool.name)  # forgets the pool, and keeps its files
    kept = [line for line in _CONTROL.sub("", text.decode(errors="replace")).splitlines() if line.strip()]
    return "\n".join(kept[-lines:])
