/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which ICRC each peer takes in a FLUSH
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_PEER_H
#define HW_RDMA_ROCE_TRANSPORT_PEER_H

#include "hw/rdma/roce/wire/packet.h"

GTree *roce_peers_new(void);
void roce_peer_heard(GTree *peers, const uint8_t *gid, bool soft_roce);
bool roce_peer_wants_soft_icrc(GTree *peers, const uint8_t *gid,
                               unsigned retries);
/* A FLUSH with this ICRC has been answered */
void roce_peer_flushed(GTree *peers, const uint8_t *gid, bool soft_icrc);

#endif
