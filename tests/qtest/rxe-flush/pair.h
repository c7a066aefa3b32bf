/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Two connected RC QPs, and the requests that most tests need
 */

#ifndef TESTS_QTEST_RXE_FLUSH_PAIR_H
#define TESTS_QTEST_RXE_FLUSH_PAIR_H

#include "machine.h"

#define RXF_BUFFER_SIZE (256 * KiB)

/* Every request is signalled, and all is in protection domain 0 */
typedef struct RxfPair {
    RxfNic *from, *to;          /* the same for loopback */
    DrvQp *requester, *responder;
    DrvMr local, remote;
} RxfPair;

/* New RAM, with every right but FLUSH_PERSISTENT */
DrvMr rxf_reg_ram(RxfNic *nic, size_t len);
/* The whole first NVDIMM, with every right */
DrvMr rxf_reg_pmem(RxfNic *nic);
DrvQp *rxf_create_qp(RxfNic *nic);
RxfPair rxf_pair(RxfNic *from, RxfNic *to);
/* Likewise, but the remote region is rxf_reg_pmem() */
RxfPair rxf_pmem_pair(RxfNic *from, RxfNic *to);

/* Between the start of the local region and @offset in the remote one */
DrvWr rxf_wr(const RxfPair *pair, enum rxf_wr_opcode opcode, uint64_t offset,
             uint32_t len);
/* A persistent FLUSH of a range */
DrvWr rxf_flush_wr(const RxfPair *pair, uint64_t offset, uint32_t len);
/* Posts a request, and waits for it to complete with @status */
struct rxf_cqe rxf_run(const RxfPair *pair, DrvWr wr,
                       enum rxf_wc_status status);
/* WRITEs the pattern of @seed, and checks that it has arrived */
void rxf_write(const RxfPair *pair, uint64_t offset, uint32_t len,
               uint8_t seed);
bool rxf_remote_holds(const RxfPair *pair, uint64_t offset, uint32_t len,
                      uint8_t seed);
/* The next send completion, with the clock moving on by @step meanwhile */
struct rxf_cqe rxf_wait_with_time(DrvQp *qp, int64_t step);
void rxf_assert_no_completion(DrvQp *qp);
/* Fails unless a new pair can move data in loopback */
void rxf_assert_works(RxfNic *nic);

#endif
