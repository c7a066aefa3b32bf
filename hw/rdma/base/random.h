/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Seeded choices that depend on their inputs alone, and on no earlier choice
 */

#ifndef HW_RDMA_BASE_RANDOM_H
#define HW_RDMA_BASE_RANDOM_H

#include <stdint.h>

/* SplitMix64's mixing function */
static inline uint64_t rxf_mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static inline uint64_t rxf_random(uint64_t seed, uint64_t index)
{
    return rxf_mix(rxf_mix(seed) +
                   (index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

#endif
