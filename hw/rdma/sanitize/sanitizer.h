/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer: finds misuse of verbs that this NIC would forgive and hardware
 * may not. It only observes, and is no part of the saved state.
 */

#ifndef HW_RDMA_SANITIZE_SANITIZER_H
#define HW_RDMA_SANITIZE_SANITIZER_H

#include "hw/rdma/sanitize/shadow.h"

/* Both need a NIC that has no objects */
void san_start(RoceVerbs *verbs, RoceScheduler *sched);
void san_stop(RoceVerbs *verbs);
/* Takes what the guest knows and the NIC cannot see */
RoceStatus san_note(RoceVerbs *verbs, struct rxf_command *cmd, RxfError *err);
/* Of SanFinding, in the order of their discovery; NULL if it is not on */
const GPtrArray *san_findings(const RoceVerbs *verbs);

#endif
