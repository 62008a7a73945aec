from tests.plugins.libvirt.base import connect
from tests.plugins.libvirt.domain import Domain
from tests.plugins.libvirt.network import Network
from tests.plugins.libvirt.storage import CloudInitDisk, Volume
from tests.plugins.serve import serve

RESOURCES = {
    "libvirt:index/cloudInitDisk:CloudInitDisk": CloudInitDisk(),
    "libvirt:index/domain:Domain": Domain(),
    "libvirt:index/network:Network": Network(),
    "libvirt:index/volume:Volume": Volume(),
}

if __name__ == "__main__":
    serve("libvirt", RESOURCES, config=frozenset({"uri"}), connect=connect)
