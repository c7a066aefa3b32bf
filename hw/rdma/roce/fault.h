/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Faults on demand
 */

#ifndef HW_RDMA_ROCE_FAULT_H
#define HW_RDMA_ROCE_FAULT_H

#include "roce.h"

/* Chances are in millionths */
#define ROCE_CERTAIN        1000000
#define ROCE_MAX_DELAY_NS   INT64_C(10000000000)

/* All zero is a faultless device. Network faults hit frames that it sends. */
typedef struct RoceFaults {
    uint64_t drop;
    uint64_t duplicate;
    uint64_t reorder;
    uint64_t corrupt;
    uint64_t delay_ns;
    uint64_t rnr;               /* an RNR NAK, though a receive is posted */
    uint64_t persist_fail;
    uint64_t persist_delay_ns;  /* for the host to apply */
    uint64_t seed;

    /* The aim. Zero is any. */
    uint64_t opcode;            /* see roce_fault_parse(); for frames only */
    uint64_t qp;                /* on this device */
    uint64_t nth;               /* of the occasions that match, from 1 */
} RoceFaults;

typedef enum RoceFaultType {
    ROCE_FAULT_CHANCE,          /* "1%" or "0.01" */
    ROCE_FAULT_DURATION,        /* "2ms" */
    ROCE_FAULT_NUMBER,
    ROCE_FAULT_OPCODE,          /* "write", "flush-response" */
} RoceFaultType;

/* One field of RoceFaults, as users name it */
typedef struct RoceFaultSetting {
    const char *name;
    RoceFaultType type;
    size_t offset;
    const char *help;
} RoceFaultSetting;

/* Ends with a NULL name */
extern const RoceFaultSetting roce_fault_settings[];

/* Returns NULL, or what was expected instead, which the caller frees */
char *roce_fault_parse(RoceFaults *faults, const RoceFaultSetting *setting,
                       const char *text);
char *roce_fault_format(const RoceFaults *faults,
                        const RoceFaultSetting *setting);

/* Restarts the seeded sequence, and the count for nth */
void roce_set_faults(RoceDevice *dev, const RoceFaults *faults);
/* Returns false if there is no such QP */
bool roce_inject_qp_fatal(RoceDevice *dev, uint32_t qpn);
void roce_inject_device_fatal(RoceDevice *dev);
/* Every QP fails, and nothing that was waiting to be sent ever is */
void roce_lose_power(RoceDevice *dev);

#endif
