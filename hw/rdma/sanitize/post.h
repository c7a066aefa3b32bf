/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Requests as they are posted, and the rules that they can break at once
 */

#ifndef HW_RDMA_SANITIZE_POST_H
#define HW_RDMA_SANITIZE_POST_H

#include "hw/rdma/sanitize/shadow.h"

/* Enters what is new in the queue's ring */
void san_post_scan(SanQueue *queue);
/* The provider has found the ring full */
void san_post_refused(SanQueue *queue, uint64_t wr_id);

#endif
