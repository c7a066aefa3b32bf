/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The whole PCI function with no QEMU in it, as its host sees it
 *
 * With regs.h, and the last three functions of device.h.
 */

#ifndef HW_RDMA_NIC_NIC_H
#define HW_RDMA_NIC_NIC_H

#include "hw/rdma/nic/regs.h"
#include "hw/rdma/roce/verbs/limits.h"

typedef struct RxfConfig {
    uint8_t mac[ROCE_MAC_LEN];
    bool flush;                 /* offer and execute FLUSH */
    PmemPlatform platform;      /* eADR is for all NICs of a VM, or none */
    bool mirror_loopback;       /* frames to itself go on the wire as well */
    int64_t patience_ns;        /* for a peer that may not be running */
    RoceLimits limits;
    bool sanitize;
    bool shuffle;
    uint64_t shuffle_seed;
} RxfConfig;

/* Its link is down at first */
RxfNic *rxf_nic_new(const RxfConfig *config, PmemDomain *domain,
                    const RxfHostOps *ops, void *opaque);
void rxf_nic_free(RxfNic *nic);
void rxf_nic_set_carrier(RxfNic *nic, bool up);

void rxf_nic_receive(RxfNic *nic, const uint8_t *frame, size_t len);
void rxf_nic_receive_frame(RxfNic *nic, const RxfFrame *frame);
/* What the calls between these two cause is seen to once, by the second */
void rxf_nic_begin_batch(RxfNic *nic);
void rxf_nic_end_batch(RxfNic *nic);
void rxf_nic_wire_ready(RxfNic *nic, unsigned lane);
/* Does a bounded amount of work, and schedules the rest */
void rxf_nic_run(RxfNic *nic);

void rxf_nic_set_faults(RxfNic *nic, const RxfFaults *faults);
/* Returns false if there is no such QP */
bool rxf_nic_inject_qp_fatal(RxfNic *nic, uint32_t qpn);
void rxf_nic_inject_device_fatal(RxfNic *nic);

#endif
