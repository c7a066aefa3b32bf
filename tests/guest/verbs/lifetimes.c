/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's rules about how long the NIC owns memory, of every kind
 */

#include <pthread.h>

#include "twins.h"

static void change_in_flight(uint8_t *memory, struct ibv_mr *mr, uint64_t addr,
                             bool wrong)
{
    End *a = PAIR();
    uint8_t *last = a->peer->buf + 3 * PAGE - 1;

    *last = 1;
    POST(a, RDMA_WRITE, .local = (void *)(uintptr_t)addr, .lkey = mr->lkey,
         .length = 3 * PAGE);
    UNTIL(is_zero(last, 1));
    memory[2 * PAGE + 77] += wrong;
    EXPECT(a, 0, SUCCESS);
    memory[2 * PAGE + 77]++;
}

/* Its pages have never been touched */
TWINS(on_demand, "send-buffer-changed")
{
    uint8_t *memory = map_memory(3 * PAGE);

    change_in_flight(memory, region(memory, 3 * PAGE,
                                    MR_RIGHTS | IBV_ACCESS_ON_DEMAND),
                     (uintptr_t)memory, wrong);
}

TWINS(dma_buf, "send-buffer-changed")
{
    uint8_t *memory;
    int fd = new_dmabuf(3 * PAGE, &memory);

    change_in_flight(memory, MADE(ibv_reg_dmabuf_mr(pd, 0, 3 * PAGE, MIB, fd,
                                                    IBV_ACCESS_LOCAL_WRITE)),
                     MIB, wrong);
}

TWINS(read_at_exit, "receive-buffer-written")
{
    End *a = PAIR();

    POST(a, RDMA_READ);
    settle();
    a->buf[0] += wrong;
}

TWINS(unmapped_read, "freed-in-flight")
{
    End *a = PAIR();

    POST(a, RDMA_READ);
    if (wrong) {
        OK(munmap(a->buf, PAGE));
    }
    EXPECT(a, 0, SUCCESS);
    OK(munmap(a->buf, PAGE));
}

/* free() itself changes no byte of the payload, which is behind a header */
TWINS(freed_payload, "freed-in-flight")
{
    End *a = PAIR();
    uint8_t *message = MADE(calloc(1, 256));

    POST(a, RDMA_WRITE, .local = message + 64,
         .lkey = region(message, 256, MR_RIGHTS)->lkey);
    if (wrong) {
        free(message);
    }
    EXPECT(a, 0, SUCCESS);
    free(wrong ? NULL : message);
}

TWINS(reallocated, "freed-in-flight")
{
    End *a = PAIR();
    uint8_t *message = MADE(calloc(1, 256));

    POST(a, RDMA_WRITE, .local = message + 64,
         .lkey = region(message, 256, MR_RIGHTS)->lkey);
    MADE(realloc(message, wrong ? 4096 : 256));
    EXPECT(a, 0, SUCCESS);
}

static void *by_posix_memalign(void)
{
    void *block;

    OK(posix_memalign(&block, 16, 256));
    return block;
}

/* The allocator gives out the block again, and a cached key is good for it */
TWINS(late_write, "freed-in-flight")
{
    End *a = PAIR();
    void *block = MADE(malloc(256));
    uintptr_t address = (uintptr_t)block;
    uint32_t rkey = region(block, 256, MR_RIGHTS)->rkey;

    for (int how = 0; how < 4; how++) {
        free(block);
        if (wrong) {
            RUN(a, RDMA_WRITE, SUCCESS, .remote = address + 64, .rkey = rkey);
        }
        block = how == 0 ? malloc(256) :
                how == 1 ? aligned_alloc(16, 256) :
                how == 2 ? by_posix_memalign()
                         : strndup(memset(a->buf, 'a', 255), 255);
        EQUAL((uintptr_t)block, address);
        RUN(a, RDMA_WRITE, SUCCESS, .remote = address + 64, .rkey = rkey);
    }
}

TWINS(reregistered, "deregistered-in-flight")
{
    End *a = PAIR();

    POST(a, RDMA_WRITE);
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    OK(ibv_rereg_mr(a->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
                    map_memory(PAGE), PAGE, 0));
}

TWINS(mapped_over, "freed-in-flight")
{
    End *a = PAIR();
    uint8_t *memory = map_memory(PAGE);

    POST(a, RDMA_WRITE, .local = memory,
         .lkey = region(memory, PAGE, MR_RIGHTS | IBV_ACCESS_ON_DEMAND)->lkey);
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    MADE(mmap(memory, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
              -1, 0));
}

TWINS(key_after_reply, "deregistered-in-flight")
{
    End *a = PAIR(), *b = a->peer;
    uint8_t *command = map_memory(PAGE);
    struct ibv_mr *mr = region(command, PAGE, MR_RIGHTS);

    RECEIVE(a);
    RECEIVE(b);
    POST(a, SEND, .local = command, .lkey = mr->lkey, .flags = 0);
    EXPECT(b, 0, SUCCESS);
    RUN(b, SEND, SUCCESS);
    EXPECT(a, 0, SUCCESS);
    command[0]++;
    if (!wrong) {
        RUN(a, RDMA_WRITE, SUCCESS, .length = 0);
    }
    OK(ibv_dereg_mr(mr));
}

#define ROUNDS 100

static void *innocent_thread(void *end)
{
    End *a = end;

    for (int i = 0; i < ROUNDS; i++) {
        POST(a, RDMA_WRITE, .flags = 0);
    }
    return NULL;
}

/* Each report must have this thread's stack, so that they fold into one */
TWINS(threads, "send-buffer-changed")
{
    End *a = PAIR(.depth = 4 * ROUNDS);
    pthread_t threads[3];

    for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
        OK(pthread_create(&threads[i], NULL, innocent_thread, a));
    }
    for (int i = 0; i < ROUNDS; i++) {
        POST(a, RDMA_WRITE, .local = a->buf + PAGE);
        a->buf[PAGE] += wrong;
        EXPECT(a, 0, SUCCESS);
    }
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
        OK(pthread_join(threads[i], NULL));
    }
}

/* For a build with AddressSanitizer: the SGE is longer than the allocation */
PART(overlong)
{
    End *a = PAIR();
    uint8_t *message = MADE(calloc(1, 100));
    uintptr_t page = (uintptr_t)message & -PAGE;

    RUN(a, RDMA_WRITE, SUCCESS, .local = message,
        .length = getenv("WRONG") ? 101 : 100,
        .lkey = region((void *)page, 2 * PAGE, MR_RIGHTS)->lkey);
}

#ifdef WITH_ASAN
#include <sanitizer/asan_interface.h>

/* A pool takes back a buffer that is still posted, or only its unused end */
PART(pooled)
{
    End *a = PAIR(), *b = a->peer;

    RECEIVE(b, .length = 128);
    __asan_poison_memory_region(b->buf + (getenv("WRONG") ? 56 : 64), 64);
    RUN(a, SEND, SUCCESS, .length = 64);
    EXPECT(b, 0, SUCCESS);
}

PART(poisoned_target)
{
    End *a = PAIR();
    struct ibv_qp_ex *batch;

    __asan_poison_memory_region(a->peer->buf + (getenv("WRONG") ? 56 : 64), 64);
    OK(post_classic(a, REQUEST(a, .opcode = IBV_WR_RDMA_READ, .length = 64)));
    EXPECT(a, 0, SUCCESS);
    batch = start_write(a);
    ibv_wr_set_sge(batch, a->mr->lkey, (uintptr_t)a->buf, 64);
    OK(ibv_wr_complete(batch));
    EXPECT(a, 0, SUCCESS);
}
#endif
