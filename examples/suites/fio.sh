#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# fio's RDMA engine, with each of its verbs.
set -eu
. ./lib.sh

port=8998
for verb in write read send; do
    port=$((port + 1))
    set -- --ioengine=rdma --port=$port --bs=64k --size=16m --iodepth=8
    fio --name=server --rw=read "$@" > /tmp/server.txt &
    await listens_on_rdma $port
    on_peer fio --name=$verb --rw=write "$@" --hostname=node0 --verb=$verb \
        > /tmp/client.txt
    wait $!
    grep "io=16.0MiB" /tmp/client.txt
done
