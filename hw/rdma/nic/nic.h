/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The whole PCI function with no QEMU in it, as its host sees it
 *
 * A host supplies the RxfHostOps of base/host.h, and calls only what is here.
 */

#ifndef HW_RDMA_NIC_NIC_H
#define HW_RDMA_NIC_NIC_H

#include "hw/rdma/base/error.h"
#include "hw/rdma/fault/settings.h"
#include "hw/rdma/pmem/host.h"
#include "hw/rdma/sanitize/finding.h"
#include "hw/rdma/timeline/log.h"

typedef struct RxfNic RxfNic;

typedef struct RxfConfig {
    uint8_t mac[ROCE_MAC_LEN];
    bool flush;                 /* offer and execute FLUSH */
    PmemPlatform platform;      /* eADR is for all NICs of a VM, or none */
    bool mirror_loopback;       /* frames to itself go on the wire as well */
    int64_t patience_ns;        /* for a peer that may not be running */
    const char *limits;         /* optional: "NAME=NUMBER NAME=NUMBER" */
    bool sanitize;
    bool shuffle;
    uint64_t shuffle_seed;
    TimelineLog *log;           /* optional: where to record a trace */
    uint8_t rail;               /* which of its node's NICs it is there */
} RxfConfig;

typedef struct RxfQpInfo {
    uint32_t qpn, dest_qpn;
    const char *type, *state;
    uint32_t send_psn, unacked_psn, expected_psn;
    uint32_t in_flight;         /* send requests */
    uint8_t timeout;
    bool rnr_wait;
    const char *last_error;     /* or NULL; it lasts until the next call */
} RxfQpInfo;

bool rxf_nic_check_limits(const char *limits, RxfError *err);
/* Its limits must have been checked. Its link is down at first. */
RxfNic *rxf_nic_new(const RxfConfig *config, PmemDomain *domain,
                    const RxfHostOps *ops, void *opaque);
void rxf_nic_free(RxfNic *nic);
/* Frames that the host still holds, and what is in pmem, are not the NIC's */
void rxf_nic_reset(RxfNic *nic);
/* A paused NIC starts no work, and drops the RoCE frames that it is given */
void rxf_nic_set_paused(RxfNic *nic, bool paused);
void rxf_nic_set_carrier(RxfNic *nic, bool up);

uint32_t rxf_nic_read_reg(RxfNic *nic, uint32_t offset);
void rxf_nic_write_reg(RxfNic *nic, uint32_t offset, uint32_t value);
/* Does a bounded amount of work, and schedules the rest */
void rxf_nic_doorbell(RxfNic *nic, uint32_t offset, uint32_t value);
/* Both take an offset in RXF_BAR_CONTEXTS, which any process may choose */
void rxf_nic_write_context(RxfNic *nic, uint32_t offset, uint32_t value);
/* The 64 bits from @offset on, of which the caller may want fewer */
uint64_t rxf_nic_read_context(RxfNic *nic, uint32_t offset);
bool rxf_nic_has_interrupt(const RxfNic *nic);
/* Returns whether the vector was due, which it then no longer is */
bool rxf_nic_take_interrupt(RxfNic *nic, enum rxf_vector vector);

/*
 * For a host that can poll. Before it passes on a write to @bar, it may say
 * that it expects more like it. False: each must be passed on as it is made.
 * True: they can wait until the guest's next other access, and be merged. The
 * guest may also leave them out, so rxf_nic_poll_rings() must follow.
 */
bool rxf_nic_expect(RxfNic *nic, unsigned bar, uint32_t offset, uint32_t value);
/*
 * Starts on what has been posted with no doorbell, and returns whether there
 * was any. It must be called again soon, unless it is told to @stop. It must
 * stop before the NIC is saved.
 */
bool rxf_nic_poll_rings(RxfNic *nic, bool stop);
/* How many send requests it has taken. The count wraps. */
uint32_t rxf_nic_requests(const RxfNic *nic);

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

/* The address that the guest has given it */
const uint8_t *rxf_nic_mac(const RxfNic *nic);
uint64_t rxf_nic_counter(const RxfNic *nic, enum rxf_counter counter);
/* A new array of RxfQpInfo */
GArray *rxf_nic_query_qps(RxfNic *nic);
/* Of SanFinding, in the order of their discovery; NULL with no sanitizer */
const GPtrArray *rxf_nic_findings(const RxfNic *nic);

#endif
