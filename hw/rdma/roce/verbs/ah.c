/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Address handles
 */

#include "hw/rdma/roce/verbs/ah.h"

RoceStatus roce_ah_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err)
{
    RoceAh *ah;

    if (!roce_object_fits(verbs, ROCE_KIND_AH, cmd, err)) {
        return RXF_ERR_LIMIT;
    }
    ah = roce_object_new(verbs, ROCE_KIND_AH, sizeof(*ah), cmd, 0);
    ah->pd = le32toh(cmd->ah.pd);
    ah->av = cmd->ah.av;
    return RXF_OK;
}

const struct rxf_av *roce_ah_lookup(RoceVerbs *verbs, uint32_t pd,
                                    uint32_t handle, RxfError *err)
{
    RoceAh *ah = roce_object_find(verbs, ROCE_KIND_AH, handle);

    if (!ah || ah->pd != pd) {
        rxf_fail(err, "address handle 0x%x is not in the QP's protection "
                 "domain", handle);
        return NULL;
    }
    return &ah->av;
}
