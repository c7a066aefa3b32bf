/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which ICRC each peer takes in a FLUSH
 *
 * Soft-RoCE drops a FLUSH whose ICRC is right. It gives itself away in every
 * packet, so one that has come to any QP settles the matter for all of them.
 */

#include <string.h>

#include "hw/rdma/roce/transport/peer.h"

#define MAX_PEERS 1024

typedef struct Peer {
    uint8_t gid[ROCE_GID_LEN];
    bool soft_icrc;
} Peer;

GTree *roce_peers_new(void)
{
    return g_tree_new_full(roce_gid_compare, NULL, g_free, NULL);
}

void roce_peer_heard(GTree *peers, const uint8_t *gid, bool soft_roce)
{
    Peer *peer = g_tree_lookup(peers, gid);

    if (peer && !soft_roce) {
        g_tree_remove(peers, gid);
    } else if (!peer && soft_roce) {
        if (g_tree_nnodes(peers) == MAX_PEERS) {
            g_tree_remove_all(peers);
        }
        peer = g_new(Peer, 1);
        memcpy(peer->gid, gid, ROCE_GID_LEN);
        peer->soft_icrc = true;
        g_tree_insert(peers, peer, peer);
    }
}

/* One loss is no reason to doubt, but a later Soft-RoCE may have been mended */
bool roce_peer_wants_soft_icrc(GTree *peers, const uint8_t *gid,
                               unsigned retries)
{
    Peer *peer = g_tree_lookup(peers, gid);

    return peer && peer->soft_icrc ? !retries || retries % 2 : retries % 2;
}

void roce_peer_flushed(GTree *peers, const uint8_t *gid, bool soft_icrc)
{
    Peer *peer = g_tree_lookup(peers, gid);

    if (peer) {
        peer->soft_icrc = soft_icrc;
    }
}
