/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Programs under the sanitizer: the notes that their provider would send, and
 * what has been found
 */

#ifndef TESTS_UNIT_HARNESS_SANITIZE_H
#define TESTS_UNIT_HARNESS_SANITIZE_H

#include "hw/rdma/sanitize/sanitizer.h"
#include "pair.h"

#define PID     42
#define THREAD  43

Pair *sanitized_pair(void);
/* A copy of the pair, with QPs of its own */
Pair second_qps(Pair *p);
/* Returns the SRQ behind @to's target, to which @from's QP is now connected */
DrvQueue *connect_xrc(End *from, End *to);

void note(End *end, enum rxf_note_about about, uint32_t handle,
          enum rxf_note_type type, uint64_t value);
void note_cq(End *end, enum rxf_note_type type, uint64_t value);
void note_range(End *end, enum rxf_note_type type, uint64_t offset,
                uint64_t length);
/* From now on, as our provider does */
void report_polls(Pair *p);
/* The NIC has done all that it can by the time that the program goes on */
void post(End *end, DrvWr wr);
void receive(End *end, uint64_t id, uint32_t offset, uint32_t length);
void take(End *end, uint64_t id);
DrvWr from_b(Pair *p, uint64_t id, uint32_t opcode, uint32_t length);
/* Posts two WRITEs, and if @wrong changes byte 2999 of the first in flight */
void send_buffer(Pair *p, bool wrong);

RoceVerbs *verbs_of(End *end);
/* Without the gaps, of which a test that makes few notes has some */
const GPtrArray *findings(End *end);
bool has_gap(End *end, unsigned gap);
const SanFinding *only(End *end, SanRule rule);
void assert_clean(Pair *p);

/*
 * A test that runs twice: as a wrong program, which one rule must catch and no
 * other, and as the nearest right one. That may leave one @gap, where a wrong
 * program could have done the same. With SAN_UNCHECKED it is the wrong one that
 * leaves a gap, as a right program could have done the same.
 */
typedef struct Twins {
    const char *name;
    void (*run)(Pair *p, bool wrong);
    SanRule rule;
    bool on_b;
    SanGap gap;
} Twins;

#define ON_A(run, rule, ...) { #run, run, SAN_##rule, false, __VA_ARGS__ + 0 }
#define ON_B(run, rule, ...) { #run, run, SAN_##rule, true, __VA_ARGS__ + 0 }

void add_twins(const char *prefix, const Twins *all, size_t count);

#endif
