#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# An mmdebstrap hook: make-guest.sh ROOT APT-COMMAND
# Runs the manual's apt-get line in ROOT/root, and makes ROOT able to boot.
set -eu

root=$1
cd "$root/root"

# The host's apt knows how to reach the mirror. dpkg still runs in the guest.
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG sh -c \
    "$2 --yes -o DPkg::Chroot-Directory=\"\$0\"" "$root"

chroot "$root" sh -eu <<'END'
passwd --delete root
echo guest > /etc/hostname
echo "/dev/vda1 / ext4 defaults 0 0" > /etc/fstab

echo MODULES=list > /etc/initramfs-tools/conf.d/modules
printf '%s\n' virtio_pci virtio_blk ext4 crc32c > /etc/initramfs-tools/modules
release=$(ls /usr/lib/modules)
update-initramfs -c -k "$release"

mkdir -p /boot/grub
cat > /boot/grub/grub.cfg <<CFG
linux /boot/vmlinuz-$release root=/dev/vda1 console=ttyS0 loglevel=5 \
no_timer_check systemd.default_device_timeout_sec=600 \
systemd.default_timeout_start_sec=600
initrd /boot/initrd.img-$release
boot
CFG
grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot/grub' \
    biosdisk part_msdos ext2 linux normal |
    cat /usr/lib/grub/i386-pc/boot.img - > /boot/grub/first-sectors
END
