/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The frames in which our devices ask each other about a silent QP
 */

#include "hw/rdma/roce/wire/ethernet.h"
#include "hw/rdma/roce/wire/probe-frame.h"

#define PROBE_MAGIC UINT64_C(0x72786570726f6265)    /* "rxeprobe" */

bool roce_probe_parse(const uint8_t *frame, size_t len, RoceProbe *probe)
{
    const uint8_t *p = frame;

    if (len < ROCE_PROBE_LEN ||
        get_ethernet(&p, &probe->vlan) != ETH_P_802_EX1 ||
        get(&p, 8) != PROBE_MAGIC) {
        return false;
    }
    memcpy(probe->dmac, frame, ROCE_MAC_LEN);
    memcpy(probe->smac, frame + ROCE_MAC_LEN, ROCE_MAC_LEN);
    probe->kind = get(&p, 1);
    probe->requester_qpn = get(&p, 3);
    probe->timeout = get(&p, 1) & 0x1f;
    probe->responder_qpn = get(&p, 3);
    probe->serial = get(&p, 4);
    return true;
}

void roce_probe_build(uint8_t frame[ROCE_PROBE_LEN], const RoceProbe *probe)
{
    uint8_t *p = memset(frame, 0, ROCE_PROBE_LEN);

    put_ethernet(&p, probe->dmac, probe->smac, probe->vlan, ETH_P_802_EX1);
    put(&p, PROBE_MAGIC, 8);
    put(&p, probe->kind, 1);
    put(&p, probe->requester_qpn, 3);
    put(&p, probe->timeout, 1);
    put(&p, probe->responder_qpn, 3);
    put(&p, probe->serial, 4);
}
