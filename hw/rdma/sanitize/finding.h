/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's rules, and what it has found
 *
 * Findings are the host's record, so they outlast a reset or a loaded snapshot.
 */

#ifndef HW_RDMA_SANITIZE_FINDING_H
#define HW_RDMA_SANITIZE_FINDING_H

#include "hw/rdma/base/host.h"

/* Past this many, a rule's further findings are all folded into one */
#define SAN_MAX_FINDINGS 1024

typedef enum SanRule {
    SAN_SEND_BUFFER,
    SAN_RECEIVE_BUFFER,
    SAN_QUEUE_OVERFLOW,
    SAN_CQ_OVERRUN,
    SAN_DEREGISTERED,
    SAN_FREED,
    SAN_POISONED,
    SAN_STALE_KEY,
    SAN_MISSING_FENCE,
    SAN_LOST_WAKEUP,
    SAN_ORPHANED_RECEIVE,
    SAN_UNFLUSHED_PMEM,
    SAN_UNCHECKED,
    SAN_NUM_RULES,
} SanRule;

typedef struct SanRuleInfo {
    const char *name;
    bool is_note;               /* it may be what the program meant */
    const char *fix;
} SanRuleInfo;

extern const SanRuleInfo san_rules[SAN_NUM_RULES];

/* Why something went unchecked. The first are the guest's enum rxf_gap. */
typedef enum SanGap {
    SAN_GAP_PROVIDER = RXF_NUM_GAPS,
    SAN_GAP_KERNEL,
    SAN_GAP_MIGRATED,
    SAN_GAP_ABSENT,
    SAN_GAP_COPIES,
    SAN_GAP_LOG,
    SAN_GAP_REQUESTS,
    SAN_GAP_FENCES,
    SAN_GAP_HOLES,
    SAN_GAP_FINDINGS,
    SAN_GAP_ANSWER,
    SAN_GAP_OVERWRITTEN,
    SAN_GAP_REPEATED,
    SAN_GAP_UNSOLICITED,
    SAN_GAP_OTHER_POLLER,
    SAN_NUM_GAPS,
} SanGap;

/* The call that took memory or a key away */
typedef struct SanCause {
    const char *what;           /* such as "freed" */
    const char *stack;
} SanCause;

typedef struct SanProcess {
    uint32_t pid;
    char name[RXF_NOTE_NAME_LEN];   /* UTF-8; empty if it is not known */
} SanProcess;

/* Whom and what a finding is about. Zero or NULL is not known. */
typedef struct SanSubject {
    SanProcess process;
    uint32_t qpn;
    const char *opcode;         /* the next two mean nothing without it */
    uint64_t wr_id;
    uint64_t addr;
    const char *stack;          /* from san_keep_stack() */
    SanCause cause;
} SanSubject;

/* The first of its kind, and how many there have been */
typedef struct SanFinding {
    SanRule rule;
    SanSubject subject;
    SanGap gap;                 /* of SAN_UNCHECKED */
    uint64_t count;
    char text[256];
} SanFinding;

typedef struct SanFindings {
    RxfHost *host;
    GPtrArray *list;
    GHashTable *index;
    GHashTable *stacks;
} SanFindings;

void san_findings_init(SanFindings *findings, RxfHost *host);
void san_findings_cleanup(SanFindings *findings);
/* Equal stacks become one string, which lasts. NULL: there are too many. */
const char *san_keep_stack(SanFindings *findings, const char *text, size_t len);
void san_report(SanFindings *findings, SanRule rule, SanSubject subject,
                const char *fmt, ...) G_GNUC_PRINTF(4, 5);
void san_report_gap(SanFindings *findings, SanGap gap, SanProcess process);
void san_report_gap_of(SanFindings *findings, SanGap gap, SanSubject subject);

#endif
