#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# qperf.sh rc|rds. Its UC and UD tests give no GID, which RoCE needs.
set -eu
. ./lib.sh

case ${1-} in
rc)
    tests="rc_bi_bw rc_bw rc_lat rc_rdma_read_bw rc_rdma_read_lat
        rc_rdma_write_bw rc_rdma_write_lat rc_rdma_write_poll_lat
        rc_compare_swap_mr rc_fetch_add_mr ver_rc_compare_swap ver_rc_fetch_add"
    set -- --use_cm 1
    ;;
rds)
    tests="rds_bw rds_lat"
    modprobe rds_rdma
    on_peer modprobe rds_rdma
    set --
    ;;
*)
    echo "usage: $0 rc|rds" >&2
    exit 2
    ;;
esac

# The server tells the client where to connect before it listens there.
has_connected() {
    port=$((port + 1))
    qperf --listen_port $port &
    await listens_on_tcp $port
    on_peer qperf node0 --listen_port $port --time 1 --timeout 60 "$@" \
        > /tmp/result 2>&1 ||
        ! grep -Eq "Event rejected|Connection refused" /tmp/result
}

port=19000
for test in $tests; do
    port=$((port + 100))
    await has_connected "$@" "$test"
    cat /tmp/result
    grep -Eq " = +[0-9.]*[1-9]" /tmp/result
done
