# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs on the host, and drives the host's own rping in two guests."""

import pytest

from rxe_flush import api


def rping(cluster, count):
    server, client = cluster
    job = server.serve(f"rping -s -C {count}")
    result = client.run(f"rping -c -a {server.name} -C {count} -vV")
    job.wait()
    return result.stdout


def test_survives_loss(cluster):
    client = cluster[1]
    before = client.counters()["retransmissions"]
    client.fault(opcode="send", nth=5, drop="100%")
    assert "rdma-ping-9" in rping(cluster, 10)
    assert client.counters()["retransmissions"] > before


def test_fails_with_no_link(cluster):
    cluster[1].fault(link_down=True)
    with pytest.raises(api.CommandFailed):
        cluster[1].run("rping -c -a node0 -C 1")


def test_starts_with_no_faults(cluster):
    assert "rdma-ping-2" in rping(cluster, 3)
