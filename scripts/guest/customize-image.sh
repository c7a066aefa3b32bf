#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The last step of building the guest image. It runs inside the image.
set -eu

useradd --create-home --uid 1000 --shell /bin/bash user
mkdir /share

# Nodes reach each other by ssh with no key. Nothing else can reach them.
passwd --delete root
passwd --delete user

# These came from the host. The image is passed on in the archive, and a
# mirror's address may hold a password.
truncate --size 0 /etc/apt/sources.list /etc/hostname /etc/resolv.conf

# Unpack the modules that are loaded at boot: an emulated CPU is slow to do
# it. Rewriting a module also drops its signature, which is slow to check.
release=$(ls /usr/lib/modules)
modprobe --set-version "$release" --show-depends --all \
    virtio_blk virtio_console virtio_net squashfs overlay \
    rdma_ucm rdma_rxe crc32_generic nfit nd_pmem dax_pmem device_dax |
    awk '$1 == "insmod" { print $2 }' | sort -u |
    while read -r module; do
        xz --decompress "$module"
        objcopy --remove-section=.BTF "${module%.xz}"
    done
depmod "$release"
