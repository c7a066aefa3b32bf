#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# iSCSI over RDMA, from open-iscsi on node1 to Linux's target on node0.
set -eu
. ./lib.sh

name=iqn.2027-01.test:disk
portal=10.77.0.1:3260

if [ "$RXF_NODE" = 1 ]; then
    modprobe --all ib_iser sd_mod
    iscsid
    set -- iscsiadm --mode node --targetname $name --portal $portal --interface iser
    "$@" --op new
    "$@" --login
    await test -e /dev/sda
    for size in 4k 1M; do
        head --bytes 16M /dev/urandom > /tmp/data
        dd if=/tmp/data of=/dev/sda bs=$size oflag=direct
        dd if=/dev/sda bs=$size iflag=direct | cmp - /tmp/data
    done
    exec "$@" --logout
fi

modprobe --all target_core_file ib_isert
mount --types configfs none /sys/kernel/config
cd /sys/kernel/config/target
disk=$PWD/core/fileio_0/disk
mkdir -p "$disk"
echo fd_dev_name=/tmp/disk,fd_dev_size=$((16 << 20)) > "$disk/control"
echo 1 > "$disk/enable"
mkdir -p iscsi/$name/tpgt_1/lun/lun_0
cd iscsi/$name/tpgt_1
ln -s "$disk" lun/lun_0/
echo 0 | tee attrib/authentication > attrib/demo_mode_write_protect
echo 1 > attrib/generate_node_acls
mkdir np/$portal
echo 1 | tee np/$portal/iser > enable

on_peer "cd /share && ./iser.sh"
on_peer cat /tmp/data | cmp - /tmp/disk
