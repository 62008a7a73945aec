"""What tests need to run real daemons and real Pulumi, cut off from the network. Start with `python -m tests.lab`."""

from tests.lab.control_plane import api_server
from tests.lab.dockerd import docker
from tests.lab.lock import live
from tests.lab.namespaces import require_lab
from tests.lab.processes import Daemon, wait_for
from tests.lab.project import Project

__all__ = ["Daemon", "Project", "api_server", "docker", "live", "require_lab", "wait_for"]
