/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Plain stores, for other hosts
 */

#include "hw/rdma/link/copy.h"

void link_copy_past_caches(void *to, const void *from, size_t len)
{
    memcpy(to, from, len);
}

void link_copy_fence(void)
{
}
