/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Faults on demand, and how users write them
 */

#ifndef HW_RDMA_FAULT_SETTINGS_H
#define HW_RDMA_FAULT_SETTINGS_H

#include "hw/rdma/base/host.h"
#include "hw/rdma/roce/wire/packet.h"

/* Chances are in millionths */
#define RXF_CERTAIN         1000000
#define RXF_MIN_RATE        100000
#define RXF_MAX_RATE        INT64_C(1000000000000)
#define RXF_MAX_DELAY_NS    INT64_C(10000000000)

enum {
    RXF_AIM_FLUSH_RESPONSE = ROCE_NUM_OPS,
    RXF_AIM_ATOMIC_WRITE_RESPONSE,
    RXF_NUM_AIMS,
};

/* Those that can be made to fail */
typedef enum RxfVerb {
    RXF_VERB_NONE,
    RXF_VERB_REG_MR,
    RXF_VERB_REREG_MR,
    RXF_VERB_ALLOC_MW,
    RXF_VERB_CREATE_CQ,
    RXF_VERB_RESIZE_CQ,
    RXF_VERB_CREATE_SRQ,
    RXF_VERB_CREATE_QP,
    RXF_VERB_MODIFY_QP,
    RXF_VERB_CREATE_AH,
    RXF_VERB_ATTACH_MCAST,
    /* From here on, only the provider can refuse them */
    RXF_VERB_POST_SEND,
    RXF_VERB_POST_RECV,
    RXF_VERB_POST_SRQ_RECV,
    RXF_NUM_VERBS,
} RxfVerb;

/* All zero is a faultless device. Network faults hit frames that it sends. */
typedef struct RxfFaults {
    uint64_t drop;
    uint64_t duplicate;
    uint64_t reorder;
    uint64_t corrupt;
    uint64_t delay_ns;
    uint64_t jitter_ns;         /* the most that is added to the delay */
    uint64_t rate;              /* in bits a second, for the host to apply */
    uint64_t rnr;               /* an RNR NAK, though a receive is posted */
    uint64_t persist_fail;
    uint64_t persist_delay_ns;  /* for the host to apply */
    uint64_t fail;              /* an RxfVerb */
    uint64_t status;            /* that a send request is to complete with */
    uint64_t miss_chance;       /* that those two do not strike */
    uint64_t seed;

    /* The aim. Zero is any. */
    uint64_t opcode;            /* a RoceOp or an aim */
    uint64_t qp;                /* on this device */
    uint64_t peer;              /* a MAC address */
    uint64_t nth;               /* of the occasions that match, from 1 */
} RxfFaults;

typedef enum RxfFaultType {
    RXF_FAULT_CHANCE,           /* "1%" or "0.01" */
    RXF_FAULT_DURATION,         /* "2ms" */
    RXF_FAULT_RATE,             /* "1Gbit" */
    RXF_FAULT_MAC,
    RXF_FAULT_NUMBER,
    RXF_FAULT_OPCODE,           /* "write", "flush-response" */
    RXF_FAULT_COMPLEMENT,       /* a chance, of which the rest is stored */
    RXF_FAULT_VERB,             /* "reg_mr" */
    RXF_FAULT_STATUS,           /* "REM_ACCESS_ERR" */
} RxfFaultType;

/* One field of RxfFaults, as users name it */
typedef struct RxfFaultSetting {
    const char *name;
    RxfFaultType type;
    size_t offset;
    const char *help;
} RxfFaultSetting;

/* Ends with a NULL name */
extern const RxfFaultSetting rxf_fault_settings[];

/* Returns NULL, or what was expected instead, which the caller frees */
char *rxf_fault_parse(RxfFaults *faults, const RxfFaultSetting *setting,
                      const char *text);
char *rxf_fault_format(const RxfFaults *faults,
                       const RxfFaultSetting *setting);

#endif
