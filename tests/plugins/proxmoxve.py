"""A stand-in for the proxmoxve plugin, for tests where the released one is out of reach."""

from contextlib import suppress

from kubewright.operations.machines.proxmox.escort import Escort
from tests.plugins.proxmoxve_api import Missing, request
from tests.plugins.proxmoxve_vm import Vm
from tests.plugins.serve import Call, Properties, Resource, serve


class _Named(Resource):
    """An object with a path of its own. Creating one that exists is an error."""

    path = ""

    def read(self, call: Call) -> tuple[Properties, Properties] | None:
        try:
            request(call, "GET", self.path.format(**call.state))
        except Missing:
            return None
        return call.state, call.olds

    def delete(self, call: Call) -> None:
        with suppress(Missing):
            request(call, "DELETE", self.path.format(**call.state))


class Role(_Named):
    inputs = frozenset({"roleId", "privileges"})
    replaces = frozenset({"roleId"})
    path = "/access/roles/{roleId}"

    def create(self, call: Call) -> tuple[str, Properties]:
        role = call.news
        request(call, "POST", "/access/roles", {"roleid": role["roleId"], "privs": ",".join(role["privileges"])})
        return role["roleId"], role


class User(_Named):
    inputs = frozenset({"userId", "comment"})
    replaces = frozenset({"userId"})
    path = "/access/users/{userId}"

    def create(self, call: Call) -> tuple[str, Properties]:
        request(call, "POST", "/access/users", {"userid": call.news["userId"], "comment": call.news.get("comment")})
        return call.news["userId"], call.news


class Token(_Named):
    inputs = frozenset({"userId", "tokenName", "comment", "privilegesSeparation"})
    replaces = frozenset({"userId", "tokenName"})
    computed = frozenset({"value"})
    path = "/access/users/{userId}/token/{tokenName}"

    def create(self, call: Call) -> tuple[str, Properties]:
        values = {"comment": call.news.get("comment"), "privsep": call.news.get("privilegesSeparation", True)}
        made = request(call, "POST", self.path.format(**call.news), values)
        return made["full-tokenid"], call.news | {"value": f"{made['full-tokenid']}={made['value']}"}


class Acl(Resource):
    inputs = frozenset({"path", "roleId", "userId", "propagate"})
    replaces = frozenset({"path", "roleId", "userId"})

    def create(self, call: Call) -> tuple[str, Properties]:
        self._put(call, call.news, delete=False)
        return "{path}?{userId}?{roleId}".format(**call.news), call.news

    def read(self, call: Call) -> tuple[Properties, Properties] | None:
        granted = {"{path}?{ugid}?{roleid}".format(**row) for row in request(call, "GET", "/access/acl")}
        return (call.state, call.olds) if call.id in granted else None

    def delete(self, call: Call) -> None:
        self._put(call, call.state, delete=True)

    def _put(self, call: Call, grant: Properties, delete: bool) -> None:
        values = {"path": grant["path"], "roles": grant["roleId"], "users": grant["userId"], "delete": delete}
        request(call, "PUT", "/access/acl", values | {"propagate": grant.get("propagate", True)})


RESOURCES = {
    "proxmoxve:index/vmLegacy:VmLegacy": Vm(),
    "proxmoxve:index/roleLegacy:RoleLegacy": Role(),
    "proxmoxve:index/userLegacy:UserLegacy": User(),
    "proxmoxve:index/acl:Acl": Acl(),
    "proxmoxve:user/token:Token": Token(),
}

if __name__ == "__main__":
    serve("proxmoxve", RESOURCES, config=frozenset({"endpoint", "insecure", "apiToken"}), escort=Escort())
