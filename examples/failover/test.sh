#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Runs on node0: test.sh [careful]. Each round deposits 10 and 20 while rail 0
# has a fault, and the server's total must be 30.
set -eu

cd "$(dirname "$0")"
pipes=$(mktemp -d)
mkfifo "$pipes/server" "$pipes/client" "$pipes/amounts"
server="./ledger server ${1:-}"

round() {
    $server > "$pipes/server" &
    exec 3< "$pipes/server"
    read -r _ <&3
    # shellcheck disable=SC2029 # The folder is the same on both nodes.
    ssh node1.1 "'$PWD/ledger'" client node0.0 node0.1 \
        > "$pipes/client" < "$pipes/amounts" &
    exec 4< "$pipes/client" 5> "$pipes/amounts"
    read -r _ <&4

    rxe-flush "$@"
    echo 10 20 0 >&5
    exec 5>&-
    read -r total <&3
    wait
    rxe-flush heal

    echo "rxe-flush $*: the total is $total"
    [ "$total" = 30 ]
}

# The deposit never arrives, which is the case that its author thought of.
round partition node0.0 node1.0
# It arrives, and only its acknowledgement is lost.
round partition --one-way node0.0 node1.0
