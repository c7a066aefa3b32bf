# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=sh
#
# What the scripts share. Each runs on node0, and starts its peer by ssh.

# on_peer COMMAND...
on_peer() {
    ssh -n -o ControlMaster=auto -o ControlPersist=yes \
        -o ControlPath=/run/peer node1 "$@"
}

# await COMMAND...
await() (
    deadline=$(($(date +%s) + 120))
    until "$@" > /dev/null 2>&1; do
        if [ "$(date +%s)" -gt "$deadline" ]; then
            echo "gave up waiting for: $*" >&2
            exit 1
        fi
        sleep 0.1
    done
)

# listens_on_rdma PORT
listens_on_rdma() {
    rdma resource show cm_id state LISTEN src-port "$1" | grep -q LISTEN
}

# listens_on_tcp PORT
listens_on_tcp() {
    ss --no-header --listening --tcp "sport = $1" | grep -q LISTEN
}
