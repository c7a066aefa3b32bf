#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# fio's RDMA engine, with each of its verbs.
set -eu
. ./lib.sh

# fio has no flow control and an rnr_retry of 0, so the server needs a receive
# for every SEND. It gets half a second to post them, or else both sides hang.
was_ready() {
    port=$((port + 1))
    set -- --ioengine=rdma --port=$port --bs=256k --size=16m
    fio --name=server --rw=read --iodepth=64 "$@" > /tmp/server.txt &
    await listens_on_rdma $port
    on_peer timeout --signal KILL 60 fio --name="$verb" --rw=write --iodepth=8 \
        "$@" --hostname=node0 --verb="$verb" > /tmp/client.txt 2>&1 ||
        ! grep -q "RNR retry" /tmp/client.txt
}

port=9000
for verb in write read send; do
    port=$((port + 100))
    await was_ready
    cat /tmp/client.txt
    grep -q "err= 0" /tmp/client.txt
    grep -q "io=16.0MiB" /tmp/client.txt
done
