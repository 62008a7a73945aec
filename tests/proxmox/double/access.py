"""/access: users, tokens, roles and their grants."""

import re
import uuid

from tests.proxmox.double.server import route
from tests.proxmox.double.state import Refusal, bad_parameter

_NAMES = """
Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit Mapping.Audit Mapping.Use
Permissions.Modify Pool.Allocate Pool.Audit Realm.AllocateUser SDN.Audit SDN.Use Sys.AccessNetwork Sys.Audit
Sys.Console Sys.Modify User.Modify VM.Allocate VM.Audit VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit
VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options VM.Migrate VM.PowerMgmt
"""
PRIVILEGES = frozenset(_NAMES.split())


class Access:
    def __init__(self):
        self.roles, self.users, self.tokens = {}, {}, {}
        self.acl = {}  # (path, user or token, role): propagate

    def privileges(self, who, path):
        """A grant on a deeper path replaces those that it would inherit."""
        parts = [part for part in path.split("/") if part]
        held = {}
        for depth in range(len(parts) + 1):
            here = "/" + "/".join(parts[:depth])
            grants = [
                (role, propagate)
                for (where, whom, role), propagate in self.acl.items()
                if (where, whom) == (here, who) and (propagate or depth == len(parts))
            ]
            if grants:
                held = {name: propagate for role, propagate in grants for name in self.roles[role]}
        return held

    def forget(self, name):
        self.acl = {key: flag for key, flag in self.acl.items() if name not in (key[1], key[1].split("!")[0], key[2])}


def _split(text):
    return re.findall(r"[^,; ]+", text)


@route("GET", "/access/permissions", "path")
def permissions(pve, call):
    return {call.params["path"]: call.held(call.params["path"])}


@route("POST", "/access/roles", "roleid|privs")
def create_role(pve, call):
    call.need("/access", "Sys.Modify")
    name, privileges = call.params["roleid"], set(_split(call.params["privs"]))
    if name.upper().startswith("PVE") or privileges - PRIVILEGES:
        raise bad_parameter("roleid", "a reserved name or an invalid privilege")
    if name in pve.access.roles:
        raise Refusal(f"create role failed: role '{name}' already exists")
    pve.access.roles[name] = privileges


@route("GET DELETE", "/access/roles/{roleid}")
def role(pve, call):
    name = call.parts["roleid"]
    if name not in pve.access.roles:
        raise Refusal(f"role '{name}' does not exist")
    if call.method == "GET":
        return dict.fromkeys(pve.access.roles[name], 1)
    call.need("/access", "Sys.Modify")
    del pve.access.roles[name]
    return pve.access.forget(name)


def _may_allocate(call, name):
    call.need(f"/access/realm/{name.rpartition('@')[2]}", "Realm.AllocateUser")
    call.need("/access/groups", "User.Modify")


@route("POST", "/access/users", "userid|comment|email|enable|expire|firstname|lastname|keys|groups")
def create_user(pve, call):
    name = call.params["userid"]
    _may_allocate(call, name)
    if name in pve.access.users:
        raise Refusal(f"create user failed: user '{name}' already exists")
    pve.access.users[name] = {"enable": 1, "expire": 0, "groups": [], "comment": call.params.get("comment", "")}


def _user(pve, call):
    if call.parts["userid"] not in pve.access.users:
        raise Refusal(f"no such user ('{call.parts['userid']}')")
    return call.parts["userid"]


@route("GET DELETE", "/access/users/{userid}")
def user(pve, call):
    call.need("/access/groups", "User.Modify", "Sys.Audit")
    name = _user(pve, call)
    if call.method == "GET":
        return pve.access.users[name]
    _may_allocate(call, name)
    del pve.access.users[name]
    pve.access.tokens = {key: one for key, one in pve.access.tokens.items() if not key.startswith(f"{name}!")}
    return pve.access.forget(name)


@route("GET POST DELETE", "/access/users/{userid}/token/{tokenid}", "comment|expire|privsep")
def token(pve, call):
    call.need("/access/groups", "User.Modify")
    name, tokens = f"{_user(pve, call)}!{call.parts['tokenid']}", pve.access.tokens
    if call.method == "POST":
        if name in tokens:
            raise bad_parameter("tokenid", "Token already exists.")
        info = {"privsep": int(call.params.get("privsep", 1)), "expire": 0, "comment": call.params.get("comment")}
        tokens[name] = info | {"value": str(uuid.uuid4())}
        return {"full-tokenid": name, "info": info, "value": tokens[name]["value"]}
    if name not in tokens:
        raise Refusal(f"no such token '{call.parts['tokenid']}' for user '{call.parts['userid']}'")
    if call.method == "GET":
        return {key: value for key, value in tokens[name].items() if key != "value"}
    del tokens[name]
    return None


@route("GET PUT", "/access/acl", "path|roles|users|propagate|delete")
def acl(pve, call):
    if call.method == "GET":
        return [
            {"path": path, "ugid": who, "roleid": role, "propagate": flag, "type": "token" if "!" in who else "user"}
            for (path, who, role), flag in pve.access.acl.items()
            if call.may(path, "Permissions.Modify")
        ]
    path, who, role = (call.params[key] for key in ("path", "users", "roles"))
    call.need(path, "Permissions.Modify")
    if role not in pve.access.roles or who not in pve.access.users:
        raise Refusal(f"ACL update failed: role '{role}' or user '{who}' does not exist")
    if call.params.get("delete") == "1":
        pve.access.acl.pop((path, who, role), None)
    else:
        pve.access.acl[path, who, role] = int(call.params.get("propagate", 1))
    return None
