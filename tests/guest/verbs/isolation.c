/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A process owns its rings and can name any key, yet reaches only its own
 * registrations. These cases run as an ordinary user.
 */

#include <sys/resource.h>

#include "cases.h"
#include "hw/rdma/rxe-flush-abi.h"

#define SEED 1
/* The kernel's keys are the first to be made */
#define KEY_INDICES 8

typedef struct Ring {
    struct rxf_ring_header *header;
    size_t size;
} Ring;

/* Lists the provider's mappings: those of the BAR, or else the others */
static int find_mappings(Ring found[], int room, bool of_bar)
{
    FILE *maps = MADE(fopen("/proc/self/smaps", "r"));
    uintptr_t start = 0, end = 0;
    char line[256];
    int count = 0;

    while (fgets(line, sizeof(line), maps)) {
        if (strstr(line, "uverbs")) {
            EQUAL(sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end), 2);
        } else if (start && strstr(line, "VmFlags:")) {
            if (!strstr(line, " io ") != of_bar) {
                CHECK(count < room);
                found[count++] = (Ring) { (void *)start, end - start };
            }
            start = 0;
        }
    }
    fclose(maps);
    return count;
}

static int find_rings(Ring rings[], int room)
{
    return find_mappings(rings, room, false);
}

/* The cases give each ring that they look for a depth of its own */
static Ring find_ring(uint32_t depth, uint32_t slot_size)
{
    Ring rings[32];

    for (int i = find_rings(rings, ARRAY_SIZE(rings)); i--;) {
        if (rings[i].header->index_mask == depth &&
            1u << rings[i].header->log_slot_size == slot_size) {
            return rings[i];
        }
    }
    FAIL("no ring has %u slots of %u bytes", depth, slot_size);
}

static void *next_slot(Ring ring)
{
    return (uint8_t *)(ring.header + 1) +
           (ring.header->producer << ring.header->log_slot_size);
}

static void publish(Ring ring)
{
    __atomic_store_n(&ring.header->producer,
                     (ring.header->producer + 1) & ring.header->index_mask,
                     __ATOMIC_RELEASE);
}

/* Another process, with the same user, whose QPs and memory must not suffer */
typedef struct Bystander {
    Address address;
    uint32_t window;
    _Atomic bool ready, stop;
} Bystander;

static void stand_by(Bystander *shared)
{
    End *a, *b;

    use_context(ibv_open_device(find_device()));
    a = PAIR();
    b = a->peer;
    memcpy(b->buf, noise(), b->options.size);
    shared->address = a->remote;
    shared->window = post_bind(b, MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2)),
        (struct ibv_mw_bind_info) { b->mr, a->remote.addr, 8, REMOTE_RIGHTS });
    EXPECT(b, 0, SUCCESS);
    shared->ready = true;
    for (bool last = false; !last; usleep(10000)) {
        last = shared->stop || getppid() == 1;
        RUN(a, RDMA_READ, SUCCESS, .rkey = shared->window);
        RUN(a, RDMA_READ, SUCCESS, .length = a->options.size);
        SAME(a->buf, noise(), a->options.size);
    }
    NO_EVENT();
}

/* Must come before the case has any ring, which the child would inherit */
static Bystander *start_bystander(void)
{
    Bystander *shared = MADE(mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0));

    CHECK(getuid() != 0);
    if (!fork()) {
        stand_by(shared);
        _exit(0);
    }
    UNTIL(shared->ready);
    return shared;
}

static void check_bystander(Bystander *shared)
{
    shared->stop = true;
    reap();
}

CASE(ordinary_user_is_held_to_the_memlock_limit)
{
    End *a = PAIR();

    CHECK(getuid() != 0);
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { MIB, MIB }));
    OK(ibv_dereg_mr(region(map_memory(MIB), MIB / 2, MR_RIGHTS)));
    REFUSED(ibv_reg_mr(pd, map_memory(MIB), MIB, MR_RIGHTS), ENOMEM);
    RUN(a, RDMA_WRITE, SUCCESS);
}

static void try_key(End *a, uint32_t key, uint64_t addr)
{
    End *b = a->peer;

    join(a, b);
    RUN(a, RDMA_WRITE, LOC_PROT_ERR, .lkey = key, .local = (void *)addr);
    join(a, b);
    RUN(a, RDMA_READ, LOC_PROT_ERR, .lkey = key, .local = (void *)addr);
    join(a, b);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = key, .remote = addr);
    join(a, b);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = key, .remote = addr);
    join(a, b);
    RECEIVE(b, .lkey = key, .local = (void *)addr);
    RUN(a, SEND, REM_OP_ERR);
    EXPECT(a->peer, 0, LOC_PROT_ERR);
    CHECK(is_zero(a->peer->buf, 8));
}

CASE(keys_of_another_process_are_useless)
{
    Bystander *other = start_bystander();
    End *a = PAIR(.timeout = 10, .retry = 1);
    struct ibv_mr stolen = *a->mr;

    try_key(a, other->address.rkey, other->address.addr);
    try_key(a, other->window, other->address.addr);

    join(a, a->peer);
    POST(a, LOCAL_INV, .imm = other->window);
    CHECK(next_wc(HERE, a->cq).status != IBV_WC_SUCCESS);
    join(a, a->peer);
    RECEIVE(a->peer);
    RUN(a, SEND_WITH_INV, RETRY_EXC_ERR, .imm = other->window);
    EXPECT(a->peer, 0, MW_BIND_ERR);

    stolen.lkey = stolen.rkey = other->address.rkey;
    post_bind(join(a, a->peer), MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2)),
              (struct ibv_mw_bind_info) { &stolen, other->address.addr, 8,
                                          REMOTE_RIGHTS });
    EXPECT(a, 0, MW_BIND_ERR);
    check_bystander(other);
}

/* Among these is the kernel's key, with which any bus address is valid */
CASE(guessed_keys_reach_no_physical_memory)
{
    End *a = PAIR(.type = IBV_QPT_UD);

    RECEIVE(a->peer);
    for (uint32_t key = 0; key < KEY_INDICES << 8; key++) {
        RUN(a, SEND, LOC_PROT_ERR, .lkey = key, .local = (void *)(16 * MIB));
        OK(set_state(a, IBV_QPS_RTS));
    }
    CHECK(is_quiet(a->peer->cq));
}

static enum ibv_wc_status forge(End *a, struct rxf_send_wqe wqe)
{
    Ring ring = find_ring(a->cap.max_send_wr, 256);

    join(a, a->peer);
    wqe.flags |= RXF_SEND_SIGNALED;
    memcpy(next_slot(ring), &wqe, sizeof(wqe));
    publish(ring);
    OK(ring_by_system_call(a));
    return next_wc(HERE, a->cq).status;
}

CASE(forged_requests_fail_with_their_cause)
{
    End *a = join(new_end(OPTIONS(.depth = 7)), new_end(OPTIONS()));
    struct rxf_send_wqe write = { .rdma = { a->remote.addr, a->remote.rkey } };

    EQUAL(forge(a, write), IBV_WC_SUCCESS);
    write.length = 49;
    EQUAL(forge(a, write), IBV_WC_LOC_LEN_ERR);
    write.num_sge = 4;
    EQUAL(forge(a, write), IBV_WC_LOC_QP_OP_ERR);
    EQUAL(forge(a, (struct rxf_send_wqe) { .opcode = -1 }),
          IBV_WC_LOC_QP_OP_ERR);
    CHECK(forge(a, (struct rxf_send_wqe) {
        .opcode = RXF_WR_FAST_REG,
        .fast_reg = { .length = PAGE, .page_list = 16 * MIB, .num_pages = 1,
                      .page_shift = 12, .key = a->mr->lkey },
    }) != IBV_WC_SUCCESS);
    CHECK(is_zero(a->peer->buf, PAGE));
    join(a, a->peer);
    RUN(a, RDMA_READ, SUCCESS);
}

CASE(address_handle_of_another_pd_is_refused)
{
    End *a = PAIR(.type = IBV_QPT_UD);
    struct ibv_ah_attr path = path_to(gid);

    a->ah = MADE(ibv_create_ah(MADE(ibv_alloc_pd(context)), &path));
    RECEIVE(a->peer);
    POST(a, SEND);
    CHECK(next_wc(HERE, a->cq).status != IBV_WC_SUCCESS);
    CHECK(is_quiet(a->peer->cq));
}

/* Small numbers get further into the device than random ones */
static void scribble(Ring ring, uint64_t *random)
{
    uint32_t *words = (uint32_t *)ring.header;
    size_t first = sizeof(*ring.header) / 4;

    for (int i = next_random(random) % 24; i > 0; i--) {
        uint64_t value = next_random(random);

        words[first + next_random(random) % (ring.size / 4 - first)] =
            value >> (32 + value % 32);
    }
    switch (next_random(random) % 8) {
    case 0:
        ring.header->producer = next_random(random);
        break;
    case 1:
        ring.header->consumer = next_random(random);
        break;
    case 2:
        ring.header->index_mask = next_random(random);
        ring.header->log_slot_size = next_random(random);
        break;
    }
}

/* Queues valid requests, spoils every ring, and lets the device at them */
static void scribble_round(uint8_t *memory, int round, uint64_t *random)
{
    struct ibv_srq *srq = round % 2 ? new_srq(7, 1) : NULL;
    End *a = PAIR(.type = IBV_QPT_RC + round % 3, .depth = 7, .srq = srq,
                  .size = PAGE, .timeout = 8), *b = a->peer;
    struct ibv_mr *mr = region(memory, PAGE, MR_RIGHTS);
    Ring rings[16];

    OK(set_state(a, IBV_QPS_SQD));
    for (int i = 0; i < 7; i++) {
        RECEIVE(b, .local = memory, .lkey = mr->lkey);
        OK(post_send(a, REQUEST(a, .local = memory, .lkey = mr->lkey,
                                .remote = (uintptr_t)memory, .rkey = mr->rkey,
                                .opcode = a->ah ? IBV_WR_SEND : (i + round) % 7,
                                .length = 2000)));
    }
    for (int i = find_rings(rings, ARRAY_SIZE(rings)); i--;) {
        scribble(rings[i], random);
    }
    OK(set_state(a, IBV_QPS_RTS));
    OK(ring_by_system_call(b));
    usleep(1000);

    /* These move entries between rings. They may fail, but only cleanly. */
    ibv_resize_cq(b->cq, 100);
    if (srq) {
        ibv_modify_srq(srq, &(struct ibv_srq_attr) { .max_wr = 30 },
                       IBV_SRQ_MAX_WR);
    }
    OK(ibv_dereg_mr(mr));
    for (int i = 0; i < 2; i++, a = b) {
        OK(set_state(a, round / 2 % 2 ? IBV_QPS_RESET : IBV_QPS_ERR));
        OK(ibv_destroy_qp(a->qp));
        OK(ibv_destroy_cq(a->cq));
        OK(ibv_dereg_mr(a->mr));
    }
    OK(srq ? ibv_destroy_srq(srq) : 0);
}

CASE(scribbling_on_rings_harms_only_their_owner)
{
    Bystander *other = start_bystander();
    uint8_t *guarded = map_memory(3 * PAGE), *memory = guarded + PAGE + 8;
    uint64_t random = SEED;

    printf("seed %d\n", SEED);
    for (int round = 0; round < 240; round++) {
        memcpy(memory, noise(), PAGE);
        scribble_round(memory, round, &random);
    }
    CHECK(is_zero(guarded, PAGE + 8) && is_zero(memory + PAGE, PAGE - 8));
    settle();
    check_bystander(other);
}

/* A load and a store of this type, which the compiler must really make */
#define STRIKE(type, at, value) \
    (__atomic_load_n((type *)(at), __ATOMIC_RELAXED), \
     __atomic_store_n((type *)(at), value, __ATOMIC_RELAXED))

static void strike(uint8_t *page, size_t offset, size_t size, uint64_t value)
{
    uint8_t *at = page + (offset & -size);

    if (size == 1) {
        STRIKE(uint8_t, at, value);
    } else if (size == 2) {
        STRIKE(uint16_t, at, value);
    } else if (size == 4) {
        STRIKE(uint32_t, at, value);
    } else {
        STRIKE(uint64_t, at, value);
    }
}

static void *find_doorbells(void)
{
    Ring page;

    EQUAL(find_mappings(&page, 1, true), 1);
    EQUAL(page.size, RXF_CONTEXT_SIZE);
    return page.header;
}

CASE(doorbells_ring_only_their_own_context)
{
    struct rxf_send_wqe write = { .flags = RXF_SEND_SIGNALED };
    void *foreign = find_doorbells();
    Ring pages[2], ring;
    End *a;

    use_context(ibv_open_device(context->device));
    a = join(new_end(OPTIONS(.depth = 7)), new_end(OPTIONS()));
    ring = find_ring(a->cap.max_send_wr, 256);
    memcpy(next_slot(ring), &write, sizeof(write));
    publish(ring);
    strike(foreign, RXF_DB_QP, 4, a->qp->qp_num);
    settle();
    EQUAL(ring.header->consumer, 0);

    EQUAL(find_mappings(pages, 2, true), 2);
    strike((void *)pages[pages[0].header == foreign].header, RXF_DB_QP, 4,
           a->qp->qp_num);
    EXPECT(a, 0, SUCCESS);
}

CASE(doorbell_page_cannot_be_stretched)
{
    void *page = find_doorbells();

    CHECK(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
    for (off_t at = 0; at < 8 * (off_t)PAGE; at += PAGE) {
        CHECK(mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_SHARED, context->cmd_fd,
                   at) == MAP_FAILED);
    }
}

/* Half of the writes are to a doorbell, with a number near the bystander's */
CASE(scribbling_on_doorbells_harms_no_one)
{
    Bystander *other = start_bystander();
    void *page = find_doorbells();
    uint64_t random = SEED;
    End *a = PAIR();

    printf("seed %d\n", SEED);
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 1000; i++) {
            uint64_t value = next_random(&random);

            strike(page, value % PAGE, 1 << (value >> 12) % 4,
                   value >> (value >> 16) % 64);
            strike(page, (value >> 24) % 8 * 4, 4,
                   (value >> 32) % 2 ? other->address.qpn - 4 + i % 8 : i % 8u);
        }
        RUN(a, RDMA_WRITE, SUCCESS);
        usleep(1000);
    }
    check_bystander(other);
}
