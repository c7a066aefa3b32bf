/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One NIC's way into the domain: bus addresses, and its platform's rules
 */

#ifndef HW_RDMA_PMEM_CLIENT_H
#define HW_RDMA_PMEM_CLIENT_H

#include "hw/rdma/pmem/unread.h"

typedef struct PmemClient {
    PmemListener listener;
    PmemDomain *domain;
    RxfHost *host;
    PmemPlatform platform;
    PmemUnread unread;
} PmemClient;

/* From then on, no request may seem to have completed */
bool pmem_client_has_halted(const PmemClient *client);

/* DMA for a request, into pmem or not */
bool pmem_client_write(PmemClient *client, uint64_t addr, const void *buf,
                       size_t len, const RxfOrigin *origin);
bool pmem_client_atomic(PmemClient *client, uint64_t addr, RxfAtomic *atomic,
                        const RxfOrigin *origin);

bool pmem_client_can_persist(PmemClient *client, uint64_t addr, uint64_t len);
/* Both say what is to become durable, or return false if it cannot */
bool pmem_client_flush(PmemClient *client, uint64_t addr, uint64_t len);
bool pmem_client_flush_qp(PmemClient *client, uint32_t qpn);
/* The listener gets @ticket when that is so */
void pmem_client_commit(PmemClient *client, uint64_t ticket, int64_t delay_ns);

#endif
