/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Not RoCE: how our devices tell a silent QP from a VM that is not running
 */

#ifndef HW_RDMA_ROCE_WIRE_PROBE_FRAME_H
#define HW_RDMA_ROCE_WIRE_PROBE_FRAME_H

#include "hw/rdma/roce/wire/packet.h"

typedef enum RoceProbeKind {
    ROCE_PROBE_ASK,             /* why does this QP not answer? */
    ROCE_PROBE_SILENT,          /* it has had its chance */
    ROCE_PROBE_BUSY,            /* its answer waits for the wire */
    ROCE_PROBE_UNSURE,          /* is not sent */
} RoceProbeKind;

typedef struct RoceProbe {
    uint8_t dmac[ROCE_MAC_LEN];
    uint8_t smac[ROCE_MAC_LEN];
    uint16_t vlan;
    RoceProbeKind kind;
    uint8_t timeout;            /* the requester's attribute */
    uint32_t requester_qpn;
    uint32_t responder_qpn;
    uint32_t serial;
} RoceProbe;

#define ROCE_PROBE_LEN 60

bool roce_probe_parse(const uint8_t *frame, size_t len, RoceProbe *probe);
void roce_probe_build(uint8_t frame[ROCE_PROBE_LEN], const RoceProbe *probe);

#endif
