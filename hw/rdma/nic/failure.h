/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Verbs that fail on demand. The kernel's own never do.
 */

#ifndef HW_RDMA_NIC_FAILURE_H
#define HW_RDMA_NIC_FAILURE_H

#include "hw/rdma/roce/transport/conn.h"

/* The status of a command that is to fail, or RXF_OK. @obj is what it names. */
RoceStatus rxf_failure_of_command(RoceTransport *transport,
                                  const struct rxf_command *cmd,
                                  const RoceObject *obj, RxfError *err);
/* A provider asks for each request that goes to a ring which has been marked */
bool rxf_failure_of_post(RoceTransport *transport, uint32_t context);
bool rxf_failure_is_for_posts(const RoceTransport *transport);
/* Marks or unmarks every ring, or those that a command has just given */
void rxf_failure_mark_all(RoceTransport *transport);
void rxf_failure_mark_new(RoceTransport *transport,
                          const struct rxf_command *cmd);

#endif
