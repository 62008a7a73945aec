"""A VM's disks: growing file systems, and formatting, mounting and wiping data disks, each found by its serial."""

from dataclasses import dataclass
from shlex import join, quote

from kubewright.model.plan import Disk, Node
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, lines
from kubewright.operations.distributions.linux_settings import LATER, MOUNT_MARK, Setting, files

_GIB_IN_SECTORS = 2**21
_SERIAL_LENGTH = 20  # virtio cuts a longer one

# reach DISK SECTORS: a hypervisor's resize takes a moment to arrive, and a SCSI disk has to be asked.
_REACH = f"""\
reach() {{
  for _ in $(seq 20); do
    [ "$(cat "/sys/class/block/$1/size")" -lt "$2" ] || return 0
    [ ! -w "/sys/class/block/$1/device/rescan" ] || echo 1 >"/sys/class/block/$1/device/rescan"
    sleep 0.25
  done
  echo "note: /dev/$1 is still smaller than planned"
  exit {LATER}
}}"""

# grow DEVICE MOUNT
_GROW = """\
grow() {
  case $(findmnt -nro FSTYPE -M "$2" | tail -n 1) in
    ext[234]) resize2fs "$1" ;;
    xfs) xfs_growfs "$2" ;;
    btrfs) btrfs filesystem resize max "$2" ;;
    *) echo "note: the file system on $2 is of a kind that must be grown by hand" ;;
  esac
}"""

# Sets $disk from $serial. A CSI volume has a serial of its own kind.
_FIND = f"""\
for _ in $(seq 20); do
  disk=$(lsblk -dnro NAME,SERIAL | while read -r name found; do
    [ -n "$found" ] || found=$(cat "/sys/block/$name/serial" 2>/dev/null || true)
    [ "$(printf %.{_SERIAL_LENGTH}s "$found")" != "$serial" ] || echo "$name"
  done)
  [ -z "$disk" ] || break
  sleep 0.25
done
[ -n "$disk" ] || {{ echo "note: no disk with the serial number $serial is attached yet"; exit {LATER}; }}
[ -b "/dev/$disk" ] || {{ echo "several disks have the serial number $serial:" $disk >&2; exit 1; }}"""

# Ceph leaves LVM volumes active, and keeps copies of its label at these GiB.
_WIPE = """\
for volume in $(lsblk -nrpo TYPE,NAME "/dev/$disk" | sed -n 's/^\\(lvm\\|crypt\\) //p' | tac); do
  dmsetup remove "$volume"
done
wipefs -a $(lsblk -nrpo NAME "/dev/$disk" | tac)
blkdiscard "/dev/$disk" || true
for gib in 0 1 10 100 1000; do
  [ $((gib << 21)) -lt "$(cat "/sys/block/$disk/size")" ] || break
  dd if=/dev/zero of="/dev/$disk" bs=1M seek=$((gib << 10)) count=4 conv=fsync status=none
done"""


@dataclass(frozen=True)
class _Mounting(Setting):
    units: tuple[str, ...] = ()  # how those of all the node's disks begin

    def needs_drain(self, applied: list[str]) -> bool:
        """A new disk waits too, since it may be meant for the folder that another has to leave."""
        return any(not unit.startswith(self.units) for unit in files(applied, "mount"))


def settings(node: Node) -> list[Setting]:
    mounted = [disk for disk in node.disks if disk.mount]
    # A folder before what is mounted inside it.
    mounting = [_stale_mounts(mounted), *map(_data_disk, sorted(mounted, key=lambda d: d.mount or ""))]
    return [_boot_disk(node), *(_Mounting(**vars(each), units=tuple(map(_unit, mounted))) for each in mounting)]


def wipe(node: Node) -> str:
    """wipefs refuses a disk that is in use, so nothing is overwritten under a mounted file system."""
    stopping = "systemctl stop containerd 2>/dev/null || true" if any(disk.mount for disk in node.disks) else ""
    parts = [stopping, f"rm -f {STATE}/applied/mounts", _stale_mounts([]).script]
    for disk in node.disks:
        parts += [f"serial={quote(disk.name[:_SERIAL_LENGTH])} disk=", _FIND, _WIPE]
    return lines(*parts, stopping.replace("stop", "start"))


def _unit(disk: Disk) -> str:
    return f"[Unit]\n{MOUNT_MARK} {disk.name}\n\n[Mount]\nWhere={(disk.mount or '').replace('%', '%%')}\n"


def _boot_disk(node: Node) -> Setting:
    script = f"""\
device=$(readlink -f "$(findmnt -nvro SOURCE -M /)")
block=/sys/class/block/${{device##*/}}
if [ -e "$block/partition" ]; then
  disk=$(basename "$(readlink -f "$block/..")")
  reach "$disk" {node.disk_gib * _GIB_IN_SECTORS}
  if command -v growpart >/dev/null; then
    growpart "/dev/$disk" "$(cat "$block/partition")" || [ $? = 1 ]  # 1: it has no room to grow into
  elif command -v sfdisk >/dev/null; then
    echo ', +' | sfdisk --no-reread --no-tell-kernel -N "$(cat "$block/partition")" "/dev/$disk"
    partx -u "/dev/$disk"
  else
    echo "note: the image has neither growpart nor sfdisk, so the root partition keeps its size"
  fi
  grow "$device" /
elif [ -e "$block/device" ]; then
  reach "${{device##*/}}" {node.disk_gib * _GIB_IN_SECTORS}
  grow "$device" /
else
  echo "note: / is not directly on a disk or partition, so it must be grown by hand"
fi"""
    return Setting("boot-disk", f"root file system to {node.disk_gib} GiB", lines(_REACH, _GROW, script))


def _stale_mounts(disks: list[Disk]) -> Setting:
    script = f"""\
for file in {UNITS}/*.mount; do
  name=$(sed -n 's/^{MOUNT_MARK} //p' "$file" 2>/dev/null || true)
  [ -n "$name" ] || continue
  place=$(sed -n 's/^Where=//p' "$file" | sed 's/%%/%/g')
  for wanted in {join(f"{disk.name}:{disk.mount}" for disk in disks)}; do
    [ "$wanted" != "$name:$place" ] || continue 2
  done
  systemctl stop "${{file##*/}}" || echo "note: $place is in use, and stays mounted until the next restart"
  rm -f "$file" "{UNITS}/local-fs.target.wants/${{file##*/}}" "{STATE}/applied/disk-$name"
  systemctl daemon-reload
done"""
    return Setting("mounts", "mount points", script)


def _data_disk(disk: Disk) -> Setting:
    place = disk.mount or ""
    script = f"""\
serial={quote(disk.name[:_SERIAL_LENGTH])} place={quote(place)} disk=
{_FIND}
# Only 2 means that the disk holds nothing known, not even a partition table.
blkid -p "/dev/$disk" >/dev/null || {{ [ $? = 2 ] && mkfs.ext4 -q "/dev/$disk"; }}
uuid=$(blkid -p -u filesystem -s UUID -o value "/dev/$disk" || true)
[ -n "$uuid" ] || {{ echo "disk $serial holds data but no file system; wipe it, or remove its mount" >&2; exit 1; }}
unit=$(systemd-escape --path --suffix=mount "$place")
mkdir -p {UNITS}/local-fs.target.wants
printf '%sWhat=/dev/disk/by-uuid/%s\\n' {quote(_unit(disk))} "$uuid" >"{UNITS}/$unit"
ln -sf "../$unit" "{UNITS}/local-fs.target.wants/$unit"
systemctl daemon-reload
systemctl start -- "$unit"
reach "$disk" {disk.size_gib * _GIB_IN_SECTORS}
grow "/dev/$disk" "$place\""""
    reason = f"disk {disk.name} of {disk.size_gib} GiB on {place}"
    guard = f"""\
place={quote(place)}
if [ ! -e {STATE}/applied/disk-{disk.name} ] && ! mountpoint -q "$place" && [ -n "$(ls -A "$place" 2>/dev/null)" ]; then
  echo "disks.{disk.name}.mount: $place holds files, which the disk would hide;" \\
    "move them away, choose another folder, or raise the node's generation" >&2
  exit 1
fi"""
    return Setting(f"disk-{disk.name}", reason, lines(_REACH, _GROW, script), guard)
