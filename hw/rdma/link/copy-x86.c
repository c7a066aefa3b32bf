/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * x86's non-temporal stores
 */

#include <emmintrin.h>

#include "hw/rdma/link/copy.h"

void link_copy_past_caches(void *to, const void *from, size_t len)
{
    for (size_t i = 0; i < len; i += sizeof(__m128i)) {
        _mm_stream_si128((void *)((char *)to + i),
                         _mm_loadu_si128((void *)((char *)from + i)));
    }
}

void link_copy_fence(void)
{
    _mm_sfence();
}
