/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Big-endian fields, the Ethernet header, and the Internet checksum
 */

#ifndef HW_RDMA_ROCE_WIRE_ETHERNET_H
#define HW_RDMA_ROCE_WIRE_ETHERNET_H

#include <endian.h>
#include <glib.h>
#include <linux/if_ether.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "hw/rdma/rxe-flush-abi.h"

#define VLAN_LEN 4
#define IPV4_LEN 20
#define IPV6_LEN 40

/*
 * Reads a big-endian number of @len bytes, and steps over it. A copy into part
 * of a word would stall the load of the whole.
 */
static inline uint64_t get(const uint8_t **p, size_t len)
{
    uint64_t value = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < len; i++) {
        value = value << 8 | (*p)[i];
    }
    *p += len;
    return value;
}

static inline uint16_t peek16(const uint8_t *p)
{
    return get(&p, 2);
}

static inline void put_bytes(uint8_t **p, const void *bytes, size_t len)
{
    memcpy(*p, bytes, len);
    *p += len;
}

static inline void put(uint8_t **p, uint64_t value, size_t len)
{
    uint8_t *at = *p;

#pragma GCC unroll 8
    for (size_t i = 0; i < len; i++) {
        at[i] = value >> 8 * (len - 1 - i);
    }
    *p = at + len;
}

/* Steps over the header, and returns its EtherType */
static inline uint16_t get_ethernet(const uint8_t **p, uint16_t *vlan)
{
    *p += 2 * ETH_ALEN;
    *vlan = peek16(*p) == ETH_P_8021Q ? (uint16_t)get(p, VLAN_LEN)
                                      : RXF_NO_VLAN;
    return get(p, 2);
}

static inline bool is_tagged(uint16_t vlan)
{
    return (vlan & RXF_NO_VLAN) != RXF_NO_VLAN;
}

static inline void put_ethernet(uint8_t **p, const uint8_t *dmac,
                                const uint8_t *smac, uint16_t vlan,
                                uint16_t ethertype)
{
    put_bytes(p, dmac, ETH_ALEN);
    put_bytes(p, smac, ETH_ALEN);
    if (is_tagged(vlan)) {
        put(p, ETH_P_8021Q, 2);
        put(p, vlan, 2);
    }
    put(p, ethertype, 2);
}

static inline uint16_t fold_sum(uint64_t sum)
{
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return sum;
}

/* RFC 1071's, whose sum is the same in either byte order */
static inline uint16_t internet_checksum(const uint8_t *p, size_t len)
{
    uint64_t sum = 0;
    uint32_t word;

    for (; len >= sizeof(word); p += sizeof(word), len -= sizeof(word)) {
        memcpy(&word, p, sizeof(word));
        sum += word;
    }
    word = 0;
    memcpy(&word, p, len);
    return ~be16toh(fold_sum(sum + word));
}

#endif
