#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# A stream over SMC-R and back. After a fallback to TCP, `run` would say that
# no RoCE frame was sent.
set -eu
. ./lib.sh

modprobe smc
on_peer modprobe smc
set -- python3 /share/smc-echo.py 18700 $((16 << 20))
"$@" > /tmp/server.txt &
await grep ready /tmp/server.txt
on_peer "$@" node0
wait $!
