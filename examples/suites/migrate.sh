#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Debian's QEMU migrates a VM with random memory from node1 to node0, by `rdma:`.
set -eu
. ./lib.sh

qemu() {
    qemu-system-x86_64 -nodefaults -display none -monitor stdio -S \
        -machine none,memory-backend=ram \
        -object memory-backend-file,id=ram,size=64M,mem-path=/tmp/ram,share=on "$@"
}

has_migrated() {
    echo "info migrate" >&3
    grep -Eq "status: (completed|failed)" /tmp/monitor.txt
}

mkfifo /tmp/monitor
if [ "$RXF_NODE" = 1 ]; then
    head --bytes 64M /dev/urandom > /tmp/ram
    qemu < /tmp/monitor > /tmp/monitor.txt &
    exec 3> /tmp/monitor
    echo migrate -d rdma:10.77.0.1:4444 >&3
else
    qemu -incoming rdma:10.77.0.1:4444 < /tmp/monitor > /tmp/monitor.txt &
    exec 3> /tmp/monitor
    await listens_on_rdma 4444
    on_peer "cd /share && ./migrate.sh" > /tmp/sum
fi
await has_migrated
echo quit >&3
wait $!
if [ "$RXF_NODE" = 1 ]; then
    sha1sum /tmp/ram
else
    sha1sum --check /tmp/sum
fi
