#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# mpi.sh ucx|libfabric: the HPC Challenge suite, which checks its own results.
set -eu

# Neither can fall back to TCP.
case ${1-} in
ucx)
    set -- --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
        -x UCX_TLS=rc_v,ud_v,self
    ;;
libfabric)
    set -- --mca pml cm --mca mtl ofi \
        --mca opal_common_ofi_provider_include 'verbs;ofi_rxm'
    ;;
*)
    echo "usage: $0 ucx|libfabric" >&2
    exit 2
    ;;
esac

cd /tmp
# A small matrix, on a grid of 1 by 2.
sed '6s/^[0-9]*/256/; 11s/^[0-9]*/1/' /usr/share/doc/hpcc/examples/_hpccinf.txt \
    > hpccinf.txt
mpirun -H node0,node1 --mca btl self "$@" hpcc
grep -E '^(Success|.*_Errors)=' hpccoutf.txt
grep -qx Success=1 hpccoutf.txt
