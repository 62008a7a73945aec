"""The users who may submit. A job runs under the id that it was submitted with, so each has one id on all nodes."""

from shlex import join, quote

from kubewright.model.plan import Node, Plan
from kubewright.model.slurm_conf import GROUP, section
from kubewright.operations.distributions.linux_scripts import lines

_FUNCTIONS = f"""\
account() {{
  if ! getent passwd "$1" >/dev/null; then
    if owner=$(getent passwd "$2"); then
      echo "cluster.slurm.users.$1.uid: $2 is ${{owner%%:*}}'s on this node; choose another" >&2; exit 1
    fi
    getent group "$1" >/dev/null || groupadd -g "$2" "$1"
    useradd -m -u "$2" -g "$1" -s /bin/bash -p '*' "$1"
  elif [ "$(id -u "$1")" != "$2" ]; then
    echo "cluster.slurm.users.$1.uid: this node has $1 as $(id -u "$1"); give that id, or another name" >&2; exit 1
  fi
  home=$(getent passwd "$1" | cut -d: -f6)
  [ -d "$home" ] || install -d -m 700 -o "$1" -g "$(id -g "$1")" "$home"
}}
# As the user, who could otherwise aim root's write elsewhere with a link. Keys that they added stay.
keys() {{
  printf %s "$2" | setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups sh -ec '
    umask 077; mkdir -p "$1"; cd "$1"
    {{ grep -sv " from-the-stack-file$" authorized_keys || true; cat; }} >authorized_keys.new
    mv authorized_keys.new authorized_keys' sh "$(getent passwd "$1" | cut -d: -f6)/.ssh"
}}
getent group {GROUP} >/dev/null || groupadd -r {GROUP}"""


def script(plan: Plan, node: Node) -> str:
    """One who leaves the list can neither submit nor use the listed keys, and keeps the account and the files."""
    users, names = section(plan).users, ",".join(section(plan).users)
    logins = [
        f"for name in $(getent group {GROUP} | cut -d: -f4 | tr , ' '); do",
        f'  case {quote(f",{names},")} in *,"$name",*) ;; *) keys "$name" "" ;; esac',
        "done",
        *(
            join(["keys", name, "".join(f"{key} from-the-stack-file\n" for key in user.ssh_keys)])
            for name, user in users.items()
        ),
    ]
    return lines(
        _FUNCTIONS,
        *(join(["account", name, str(user.uid)]) for name, user in users.items()),
        *(logins if node.is_control_plane else ()),
        f"gpasswd -M {quote(names)} {GROUP}",
    )
