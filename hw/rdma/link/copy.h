/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Non-temporal stores, on a host that has them
 */

#ifndef HW_RDMA_LINK_COPY_H
#define HW_RDMA_LINK_COPY_H

#include "hw/rdma/base/host.h"

/* @to and @len are multiples of a cache line */
void link_copy_past_caches(void *to, const void *from, size_t len);
/* No other barrier orders those copies before a later store */
void link_copy_fence(void);

#endif
