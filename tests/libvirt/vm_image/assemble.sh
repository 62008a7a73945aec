#!/bin/sh
# Usage: assemble.sh KERNEL.tar LAYER.tar...   Writes disk.qcow2 in the current folder, and mounts nothing.
set -eu
PATH=$PATH:/usr/sbin:/sbin
umask 022
trap 'rm -rf root initrd initrd.img boot.img disk.raw' EXIT

kernel=$1
shift
mkdir root
for layer; do tar -xpf "$layer" -C root --numeric-owner --xattrs; done
tar -xf "$kernel" -C root ./boot ./usr/lib/modules
tar -xf "$kernel" -C root --wildcards './usr/lib/*timesync*'
chroot root systemd-sysusers
release=$(ls root/usr/lib/modules)
modules=root/usr/lib/modules/$release

# An emulated CPU takes seconds over each compressed module, and udev loads every driver that it finds a use for.
(cd "$modules/kernel" && rm -rf sound drivers/gpu drivers/infiniband drivers/net/ethernet drivers/scsi drivers/ata)
find "$modules" -name '*.ko.xz' -exec xz -d {} +
chroot root depmod "$release"

# Just enough to mount the root partition.
mkdir -p initrd/bin initrd/dev initrd/root
cp root/usr/bin/busybox initrd/bin/
{
    echo '#!/bin/busybox sh'
    echo 'busybox mount -t devtmpfs dev /dev'
    chroot root modprobe --set-version "$release" --show-depends --all virtio_pci virtio_blk ext4 |
        awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r module; do
        cp "root$module" initrd/
        echo "busybox insmod /${module##*/}"
    done
    echo 'until [ -b /dev/vda2 ]; do busybox sleep 0.1; done'
    echo 'busybox mount -t ext4 /dev/vda2 /root && exec busybox switch_root /root /sbin/init'
} >initrd/init
chmod +x initrd/init
(cd initrd && find . | cpio --quiet -o -H newc) >initrd.img

echo '/dev/vda2 / ext4 defaults 0 0' >root/etc/fstab
# The name of a unit that a slow machine can do without.
for unit in getty.target serial-getty@ttyS0.service ldconfig.service systemd-hwdb-update.service \
    systemd-journal-catalog-update.service systemd-sysusers.service systemd-pstore.service systemd-binfmt.service \
    dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount \
    modprobe@.service timers.target user@.service user-runtime-dir@.service; do
    ln -sf /dev/null "root/etc/systemd/system/$unit"
done
mkdir -p root/etc/systemd/system-generators
for generator in gpt-auto hibernate-resume rc-local run ssh sysv system-update tpm2 debug getty; do
    ln -sf /dev/null "root/etc/systemd/system-generators/systemd-$generator-generator"
done
sed -i '/pam_systemd/d' root/etc/pam.d/common-session
sed -i '/pam_motd/d' root/etc/pam.d/sshd
cat >root/etc/cloud/cloud.cfg.d/95-emulated.cfg <<'EOF'
cloud_init_modules: [bootcmd, write_files, growpart, resizefs, set_hostname, update_etc_hosts, users_groups, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
EOF

cat >root/boot/syslinux.cfg <<'EOF'
DEFAULT linux
LABEL linux
  LINUX vmlinuz
  INITRD initrd
  APPEND console=ttyS0 loglevel=4 systemd.show_status=1 mitigations=off audit=0 cryptomgr.notests init_on_alloc=0
EOF
truncate -s 32M boot.img
mformat -i boot.img -T 65536 -h 64 -s 32 -H 2048 ::
mcopy -i boot.img "root/boot/vmlinuz-$release" ::vmlinuz
mcopy -i boot.img initrd.img ::initrd
mcopy -i boot.img root/boot/syslinux.cfg ::
syslinux --install boot.img

size=$(($(du -sm root | cut -f1) * 5 / 4 + 128))
truncate -s $((33 + size))M disk.raw
printf '%s\n' 'start=1MiB, size=32MiB, type=e, bootable' 'start=33MiB, type=83' | sfdisk --quiet disk.raw
dd if=/usr/lib/SYSLINUX/mbr.bin of=disk.raw conv=notrunc status=none
dd if=boot.img of=disk.raw bs=1M seek=1 conv=notrunc,sparse status=none
mke2fs -q -t ext4 -b 4096 -L root -E offset=$((33 << 20)) -d root disk.raw "${size}M"
qemu-img convert -O qcow2 disk.raw disk.qcow2
