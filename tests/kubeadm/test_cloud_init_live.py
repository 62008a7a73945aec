"""Edits of cloudInit, applied by the real cloud-init, useradd and apt of one container node."""

import pytest

from kubewright.model.cloud_init_edits import with_due
from kubewright.model.errors import NodeError
from kubewright.operations.distributions.bare import Bare
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.kubeadm import Kubeadm
from tests.kubeadm import containers, jobs
from tests.lab import wait_for

pytestmark = pytest.mark.slow

IDENTITY, EMPTY = jobs.identity(), jobs.plan(control_planes=1)
NODE = EMPTY.nodes[0]
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaqN5WRiRMruDv7CkwO1fmpEaPvMGlgDrgBBHBlU0lB"
SECRET = 'hunter2 it\'s "$(touch /pwned)"\n'
# offer NAME: puts an empty package into a repository on the node itself, which is apt's only one.
OFFER = """\
offer() {
  mkdir -p /srv/repo /tmp/$1/DEBIAN; cd /srv/repo
  printf 'Package: %s\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' $1 >/tmp/$1/DEBIAN/control
  chmod 755 /tmp/$1/DEBIAN; dpkg-deb -b /tmp/$1 $1.deb
  { cat /tmp/$1/DEBIAN/control; echo "Filename: ./$1.deb"; echo "Size: $(stat -c %s $1.deb)"
    echo "SHA256: $(sha256sum <$1.deb | cut -c 1-64)"; echo; } >>Packages
  rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
}
set -e; offer """


def inside(script):
    return containers.shell(NODE, script)


@pytest.fixture(scope="module")
def edit(docker):
    containers.create(EMPTY, IDENTITY, NODE)
    first = Kubeadm(jobs.job(EMPTY, IDENTITY))
    wait_for(lambda: first.probe(NODE) is Presence.BLANK, "the node to boot")
    first.ssh.close()

    def apply(config, kind=Bare):
        plan = with_due(jobs.plan({"cloudInit": config}, control_planes=1), EMPTY)
        distribution = kind(jobs.job(plan, IDENTITY))
        try:
            distribution.update(NODE)
            assert distribution.outstanding(NODE, distribution.settings(NODE)) == []
        except NodeError:
            print(inside("cat /var/log/kubewright/cloud-init.log"))
            raise
        finally:
            distribution.ssh.close()

    return apply


def test_files_users_and_the_time_zone_arrive_and_follow_edits(edit):
    user = {"name": "ops", "lock_passwd": "no", "passwd": "$6$salt$hunter2", "sudo": "no"}
    owned = {"path": "/srv/it's own", "content": SECRET, "owner": "ops:ops", "permissions": "0600", "defer": "yes"}
    other = {"path": "/etc/other", "content": "one"}
    edit({"write_files": [owned, other], "users": [user], "timezone": "Europe/Oslo"}, Kubeadm)
    assert inside("cat /srv/it*; stat -c '%U %a' /srv/it*; ls /pwned") == f"{SECRET}ops 600\n"
    assert inside("grep ^ops: /etc/shadow | cut -d : -f 2; date -d @0 +%Z") == "$6$salt$hunter2\nCET\n"
    assert inside("grep -rs ops /etc/sudoers.d") == ""

    inside("echo by hand >/etc/other")
    files, users = [owned | {"content": "two"}, other], [user | {"ssh_authorized_keys": [KEY]}]
    edit({"write_files": files, "users": users, "timezone": "Asia/Tokyo"})
    assert inside("cat /srv/it* /etc/other; date -d @0 +%Z") == "twoby hand\nJST\n"
    assert KEY in inside("cat /home/ops/.ssh/authorized_keys")
    assert inside("grep -rls hunter2 /var/log /var/lib/kubewright /var/lib/cloud /run/kubewright-cloud-init") == ""


def test_packages_are_installed_from_fresh_lists(edit):
    names = []
    for name in ("first", "second"):
        containers.shell(NODE, OFFER + name, check=True)
        names.append(name)
        edit({"packages": names})
        assert "install ok installed" in inside(f"dpkg -s {name}")


@pytest.mark.parametrize(
    "config",
    [
        {"packages": ["hunter2"]},
        {"timezone": "No/hunter2"},
        {"write_files": [{"path": "/etc/x", "content": "a", "owner": "hunter2"}]},
    ],
    ids=lambda config: next(iter(config)),
)
def test_what_did_not_work_fails_without_its_value(edit, config):
    containers.shell(NODE, OFFER + "third", check=True)
    with pytest.raises(NodeError, match=f"did not apply cluster.cloudInit.{next(iter(config))}") as caught:
        edit(config)
    assert "hunter2" not in str(caught.value)
