/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Keys, registration caches, and memory that goes away
 */

#include "transports.h"

TWINS(nvme_reply_then_dereg, "A command's buffer is deregistered on the reply, "
      "before the completion of its SEND.")
{
    struct ibv_cq *send_cq = new_cq(4);
    End *host = join(split_end(OPTIONS(), send_cq), new_end(OPTIONS()));
    uint8_t *command = memset(map_memory(PAGE), 6, MESSAGE);
    struct ibv_mr *mr = region(command, PAGE, 0);

    RECEIVE(host);
    POST(host, SEND, .local = command, .length = MESSAGE, .lkey = mr->lkey);
    take(host->peer);
    RUN(host->peer, SEND, SUCCESS, .length = MESSAGE);
    REAP(host->cq);
    INTACT(is_filled(host->buf, 6, MESSAGE));
    if (wrong) {
        OK(ibv_dereg_mr(mr));
    }
    REAP(send_cq);
    if (!wrong) {
        OK(ibv_dereg_mr(mr));
    }
}

/* What an allocator does when it frees pages and hands them out again */
static void replace_pages(void *memory, size_t length)
{
    MADE(mmap(memory, length, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

static void send_page(uint8_t *page, int byte, const struct ibv_mr *mr)
{
    End *a = PAIR();

    POST(a, SEND, .local = memset(page, byte, PAGE), .length = PAGE,
         .lkey = mr->lkey);
    INTACT(is_filled(take(a->peer), byte, PAGE));
    REAP(a->cq);
}

/* Caches deregister lazily, so the old region stays in both twins */
static void send_cached(uint8_t *page, struct ibv_mr *cached)
{
    send_page(page, 1, wrong ? cached : region(page, PAGE, MR_RIGHTS));
}

TWINS(rcache_remapped, "A cached key is used for new memory at the address of "
      "the old.")
{
    uint8_t *page = map_memory(PAGE);
    struct ibv_mr *cached = region(page, PAGE, MR_RIGHTS);

    replace_pages(page, PAGE);
    send_cached(page, cached);
}

TWINS(rcache_purged, "A cached key is used after the allocator dropped its "
      "pages with MADV_DONTNEED.")
{
    uint8_t *page = map_memory(PAGE);
    struct ibv_mr *cached = region(page, PAGE, MR_RIGHTS);

    OK(madvise(page, PAGE, MADV_DONTNEED));
    send_cached(page, cached);
}

TWINS(rcache_moved, "A cached key is used after mremap() moved other pages to "
      "its address.")
{
    uint8_t *page = map_memory(PAGE), *other = map_memory(PAGE);
    struct ibv_mr *cached = region(page, PAGE, MR_RIGHTS);

    MADE(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page));
    send_cached(page, cached);
}

TWINS(rcache_many_holes, "The 50th replaced page of an arena is sent with the "
      "arena's key. The right twin sends the page next to it.")
{
    enum { PAGES = 100 };
    uint8_t *arena = map_memory(PAGES * PAGE);
    struct ibv_mr *mr = region(arena, PAGES * PAGE, MR_RIGHTS);

    for (int i = 1; i < PAGES; i += 2) {
        replace_pages(arena + i * PAGE, PAGE);
    }
    send_page(arena + (PAGES - 2 + wrong) * PAGE, 1, mr);
}

TWINS(rcache_not_on_demand, "A region is expected to follow a new mapping, but "
      "was registered without IBV_ACCESS_ON_DEMAND.")
{
    uint8_t *page = map_memory(PAGE);
    struct ibv_mr *mr = region(page, PAGE, IBV_ACCESS_LOCAL_WRITE |
                               (wrong ? 0 : IBV_ACCESS_ON_DEMAND));

    send_page(page, 1, mr);
    replace_pages(page, PAGE);
    send_page(page, 2, mr);
}

TWINS(mooncake_old_rkey, "A peer WRITEs with the key that a segment had before "
      "it was registered again.")
{
    End *a = PAIR();
    uint8_t *segment = map_memory(PAGE);
    struct ibv_mr *mr = region(segment, PAGE, MR_RIGHTS);
    uint32_t old = mr->rkey;

    OK(ibv_dereg_mr(mr));
    mr = region(segment, PAGE, MR_RIGHTS);
    RECEIVE(a->peer);
    POST(a, RDMA_WRITE_WITH_IMM, .length = PAGE, .remote = (uintptr_t)segment,
         .rkey = wrong ? old : mr->rkey);
    if (REAP(a->cq).status == IBV_WC_SUCCESS) {
        REAP(a->peer->cq);
    }
    INTACT(!memcmp(segment, noise(), PAGE));
}

TWINS(gloo_unmapped_receive, "A receive ring is unmapped while its receives "
      "are posted to a live QP.")
{
    End *a = PAIR(), *b = a->peer;

    for (int i = 0; i < 4; i++) {
        RECEIVE(b, .local = b->buf + i * PAGE, .length = PAGE);
    }
    RUN(a, SEND, SUCCESS, .length = MESSAGE);
    REAP(b->cq);
    INTACT(!memcmp(b->buf, noise(), MESSAGE));
    if (!wrong) {
        OK(ibv_destroy_qp(b->qp));
    }
    OK(munmap(b->buf, b->options.size));
    if (wrong) {
        OK(ibv_destroy_qp(b->qp));
    }
    OK(ibv_dereg_mr(b->mr));
}

/* The region outlives the allocation in both twins, as in a cache */
static void send_and_free(size_t length)
{
    End *a = PAIR(.size = length);
    uint8_t *data = memset(MADE(malloc(length)), 4, length);
    struct ibv_mr *mr = region(data, length, IBV_ACCESS_LOCAL_WRITE);

    POST(a, SEND, .local = data, .length = length, .lkey = mr->lkey);
    if (wrong) {
        free(data);
    }
    INTACT(is_filled(take(a->peer), 4, length));
    REAP(a->cq);
    if (!wrong) {
        free(data);
    }
    OK(ibv_dereg_mr(mr));
}

TWINS(freed_small_message, "A small message is freed while it is being sent.")
{
    send_and_free(MESSAGE);
}

TWINS(freed_large_message, "A message so large that free() unmaps it is freed "
      "while it is being sent.")
{
    send_and_free(256 * KIB);
}
