/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * For a run under Valgrind: which bytes of new memory it takes as defined
 */

#include "twins.h"

/* Only a guest that has Valgrind can build these */
#ifdef WITH_VALGRIND
#include <valgrind/memcheck.h>

#define SIZE 256

static struct ibv_mr *new_memory(unsigned rights)
{
    return region(MADE(malloc(SIZE)), SIZE, IBV_ACCESS_LOCAL_WRITE | rights);
}

/* Those that are defined must be the first */
static size_t defined_bytes(const struct ibv_mr *mr)
{
    uint8_t undefined[SIZE];
    size_t count = 0;

    EQUAL(VALGRIND_GET_VBITS(mr->addr, undefined, SIZE), 1);
    while (count < SIZE && !undefined[count]) {
        count++;
    }
    CHECK(!memchr(undefined + count, 0, SIZE - count));
    return count;
}

CASE(received)
{
    struct ibv_mr *first = new_memory(0), *second = new_memory(0);
    struct ibv_sge sgl[] = { { (uintptr_t)first->addr, 100, first->lkey },
                             { (uintptr_t)second->addr, SIZE, second->lkey } };
    End *a = PAIR(.sge = 2);

    RECEIVE(a->peer, .sgl = sgl, .num_sge = 2);
    RUN(a, SEND, SUCCESS, .length = 130);
    EQUAL(defined_bytes(first), 0);
    EXPECT(a->peer, 0, SUCCESS);
    EQUAL(defined_bytes(first), 100);
    EQUAL(defined_bytes(second), 30);
}

CASE(received_by_extended_poll)
{
    struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(
        context, &(struct ibv_cq_init_attr_ex) { .cqe = 4 }));
    End *b = pair_with_cq(ibv_cq_ex_to_cq(cq));
    struct ibv_mr *mr = new_memory(0);

    RECEIVE(b, .local = mr->addr, .length = SIZE, .lkey = mr->lkey);
    RUN(b->peer, SEND, SUCCESS, .length = 9);
    UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr) { 0 }));
    EQUAL(defined_bytes(mr), 9);
    ibv_end_poll(cq);
}

CASE(received_from_an_srq)
{
    End *b = new_end(OPTIONS(.srq = new_srq(4, 1)));
    End *a = join(new_end(OPTIONS()), b);
    struct ibv_mr *mr = new_memory(0);

    RECEIVE(b, .local = mr->addr, .length = 64, .lkey = mr->lkey);
    RUN(a, SEND, SUCCESS, .length = 64);
    EXPECT(b, 0, SUCCESS);
    EQUAL(defined_bytes(mr), 64);
}

CASE(fetched_and_written)
{
    struct ibv_mr *read = new_memory(0), *added = new_memory(0);
    struct ibv_mr *target = new_memory(IBV_ACCESS_REMOTE_WRITE);
    End *a = PAIR();

    POST(a, RDMA_READ, .local = read->addr, .length = 40, .lkey = read->lkey,
         .flags = 0);
    RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, .local = added->addr,
        .lkey = added->lkey, .remote = a->remote.addr + PAGE);
    RUN(a, RDMA_WRITE, SUCCESS, .length = SIZE,
        .remote = (uintptr_t)target->addr, .rkey = target->rkey);
    EQUAL(defined_bytes(read), 40);
    EQUAL(defined_bytes(added), 8);
    SAME(target->addr, noise(), SIZE);
}
#endif
