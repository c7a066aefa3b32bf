/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A hostile driver's admin commands
 */

#include "qemu/osdep.h"

#include "pair.h"
#include "tests.h"

#define MAX_PAGES   (1 << 25)
#define SLOTS       (1 << RXF_ADMIN_MAX_LOG_SLOTS)

typedef struct Census {
    uint64_t count[RXF_CNT_PAGES - RXF_CNT_QPS + 1];
} Census;

static Census take_census(Drv *drv)
{
    Census census;

    for (int i = 0; i < ARRAY_SIZE(census.count); i++) {
        census.count[i] = drv_counter(drv, RXF_CNT_QPS + i);
    }
    return census;
}

/* Of @count pages, the one at index @misaligned is so */
static void stage(RxfNic *nic, uint32_t count, int misaligned)
{
    g_autofree uint64_t *pages = g_new(uint64_t, count);

    for (int i = 0; i < count; i++) {
        pages[i] = rxf_alloc(nic->vm, 1) + (i == misaligned);
    }
    drv_stage(&nic->drv, 0, pages, count);
}

static void assert_refused(RxfNic *nic, struct rxf_command cmd, int status)
{
    Census before = take_census(&nic->drv), after;

    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, status);
    after = take_census(&nic->drv);
    g_assert_cmpmem(&before, sizeof(before), &after, sizeof(after));
}

/* With good pages, @cmd with one field changed is refused and leaves nothing */
#define REFUSED_WITH(cmd, pages, field, value, status)  \
    do {                                                \
        struct rxf_command changed = (cmd);             \
                                                        \
        changed.field = (value);                        \
        stage(nic, pages, -1);                          \
        assert_refused(nic, changed, status);           \
    } while (0)

/* Each way for the pages to be wrong. Returns the handle from right ones. */
static uint32_t try_pages(RxfNic *nic, struct rxf_command cmd, uint32_t count)
{
    assert_refused(nic, cmd, RXF_ERR_INVALID);
    stage(nic, count - 1, -1);
    assert_refused(nic, cmd, RXF_ERR_INVALID);
    stage(nic, count + 1, -1);
    assert_refused(nic, cmd, RXF_ERR_INVALID);
    for (int i = 0; i < count; i++) {
        stage(nic, count, i);
        assert_refused(nic, cmd, RXF_ERR_INVALID);
    }
    stage(nic, count, -1);
    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
    return le32_to_cpu(cmd.handle);
}

static void destroy(RxfNic *nic, enum rxf_command_opcode opcode,
                    uint32_t handle)
{
    g_assert_cmpint(drv_command_on(&nic->drv, opcode, handle), ==, RXF_OK);
    g_assert_cmpint(drv_command_on(&nic->drv, opcode, handle), ==,
                    RXF_ERR_NO_OBJECT);
}

static void test_opcodes_and_handles(void)
{
    static const uint8_t on_objects[] = {
        RXF_CMD_RESIZE_CQ, RXF_CMD_DESTROY_CQ, RXF_CMD_RESIZE_SRQ,
        RXF_CMD_ARM_SRQ, RXF_CMD_QUERY_SRQ, RXF_CMD_DESTROY_SRQ,
        RXF_CMD_MODIFY_QP, RXF_CMD_QUERY_QP, RXF_CMD_DESTROY_QP,
        RXF_CMD_DESTROY_KEY, RXF_CMD_DESTROY_AH, RXF_CMD_ATTACH_MCAST,
        RXF_CMD_DETACH_MCAST,
    };
    static const uint32_t handles[] = { 0, 1, 0xffffff, 1u << 31, UINT32_MAX };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    Drv *drv = &nic->drv;

    for (int opcode = RXF_NUM_COMMANDS; opcode <= 256; opcode++) {
        g_assert_cmpint(drv_command_on(drv, opcode % 256, 0), ==,
                        RXF_ERR_OPCODE);
    }
    for (int h = 0; h < ARRAY_SIZE(handles); h++) {
        for (int i = 0; i < ARRAY_SIZE(on_objects); i++) {
            g_assert_cmpint(drv_command_on(drv, on_objects[i], handles[h]), ==,
                            RXF_ERR_NO_OBJECT);
        }
    }
    g_assert_cmpint(drv_command_on(drv, RXF_CMD_QUERY_COUNTER,
                                   RXF_NUM_COUNTERS), ==, RXF_ERR_NO_OBJECT);
    rxf_assert_empty(nic);
}

/* Several to a doorbell, round the ring, with a failure among them */
static void test_batches(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    DrvRing *ring = &nic->drv.rings[RXF_RING_ADMIN];
    struct rxf_command cmds[] = {
        { .opcode = RXF_CMD_CREATE_AH },
        { .opcode = 0 },
        { .opcode = RXF_CMD_QUERY_COUNTER, .handle = cpu_to_le32(RXF_CNT_AHS) },
    };

    for (int round = 1; round <= 5; round++) {
        struct rxf_command results[ARRAY_SIZE(cmds)];
        uint64_t slots[ARRAY_SIZE(cmds)];

        for (int i = 0; i < ARRAY_SIZE(cmds); i++) {
            slots[i] = drv_ring_slot(ring, ring->index);
            g_assert_true(drv_ring_push(ring, &cmds[i], sizeof(cmds[i])));
        }
        rxf_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_ADMIN);
        for (int i = 0; i < ARRAY_SIZE(cmds); i++) {
            qtest_bufread(vm->qts, slots[i], &results[i], sizeof(results[i]));
        }
        g_assert_cmpuint(le16_to_cpu(results[1].status), ==, RXF_ERR_OPCODE);
        g_assert_cmpuint(le64_to_cpu(results[2].counter), ==, round);
    }
}

static void test_staging(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    const uint64_t unreachable[] = {
        RXF_NOWHERE, RXF_RAM_SIZE - 8, UINT64_MAX - 7, nic->regs.addr,
        nic->doorbells.addr, nic->pdev->msix_table_bar.addr,
    };
    struct rxf_command cmd = {
        .opcode = RXF_CMD_STAGE_PAGES,
        .stage = { cpu_to_le64(rxf_alloc(vm, MiB)), cpu_to_le32(3),
                   cpu_to_le32(2) },
    };

    REFUSED_WITH(cmd, 3, stage.num_pages, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.num_pages, cpu_to_le32(RXF_MAX_STAGE_PAGES + 1),
                 RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.num_pages, cpu_to_le32(1 << 29),
                 RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.num_pages, UINT32_MAX, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.first, cpu_to_le32(2), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.first, cpu_to_le32(4), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, stage.first, UINT32_MAX, RXF_ERR_INVALID);
    for (int i = 0; i < ARRAY_SIZE(unreachable); i++) {
        REFUSED_WITH(cmd, 3, stage.page_list, cpu_to_le64(unreachable[i]),
                     RXF_ERR_DMA);
    }
    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
}

static void test_create_cq(void)
{
    static const uint8_t bad_logs[] = { 0, 21, 26, 32, 38, 70, 255 };
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_CQ, .cq.log_slots = 6 };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int resize = 0; resize < 2; resize++) {
        for (int i = 0; i < ARRAY_SIZE(bad_logs); i++) {
            REFUSED_WITH(cmd, 2, cq.log_slots, bad_logs[i], RXF_ERR_INVALID);
        }
        cmd.handle = cpu_to_le32(try_pages(nic, cmd, 2));
        cmd.opcode = RXF_CMD_RESIZE_CQ;
    }
    drv_stage_range(&nic->drv, 0, RXF_NOWHERE, 2 * DRV_PAGE_SIZE);
    assert_refused(nic, cmd, RXF_ERR_DMA);
    destroy(nic, RXF_CMD_DESTROY_CQ, le32_to_cpu(cmd.handle));
    rxf_assert_empty(nic);
}

static void test_create_srq(void)
{
    struct rxf_command cmd = {
        .opcode = RXF_CMD_CREATE_SRQ,
        .srq = { .log_slots = 6, .log_slot_size = 6 },
    };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    REFUSED_WITH(cmd, 1, srq.log_slot_size, 5, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 33, srq.log_slot_size, 11, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, srq.log_slot_size, 70, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, srq.limit, cpu_to_le32(64), RXF_ERR_INVALID);
    for (int resize = 0; resize < 2; resize++) {
        REFUSED_WITH(cmd, 1, srq.log_slots, 0, RXF_ERR_INVALID);
        REFUSED_WITH(cmd, 1025, srq.log_slots, 16, RXF_ERR_INVALID);
        REFUSED_WITH(cmd, 2, srq.log_slots, 70, RXF_ERR_INVALID);
        cmd.handle = cpu_to_le32(try_pages(nic, cmd, 2));
        cmd.opcode = RXF_CMD_RESIZE_SRQ;
    }
    drv_stage_range(&nic->drv, 0, RXF_NOWHERE, 2 * DRV_PAGE_SIZE);
    assert_refused(nic, cmd, RXF_ERR_DMA);
    destroy(nic, RXF_CMD_DESTROY_SRQ, le32_to_cpu(cmd.handle));
    rxf_assert_empty(nic);
}

/* Each ring takes two pages */
static struct rxf_command qp_command(uint32_t cq)
{
    return (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_QP,
        .qp = {
            .send_cq = cpu_to_le32(cq),
            .recv_cq = cpu_to_le32(cq),
            .type = RXF_QPT_RC,
            .sq_log_slots = 4,
            .sq_log_slot_size = 8,
            .rq_log_slots = 6,
            .rq_log_slot_size = 6,
        },
    };
}

static void test_create_qp(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint32_t cq = drv_create_cq(&nic->drv, 2)->handle;
    struct rxf_command cmd = qp_command(cq);

    REFUSED_WITH(cmd, 4, qp.type, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 4, qp.type, RXF_QPT_UD + 1, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 4, qp.type, RXF_QPT_GSI, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 4, qp.send_cq, 0, RXF_ERR_NO_OBJECT);
    REFUSED_WITH(cmd, 4, qp.recv_cq, UINT32_MAX, RXF_ERR_NO_OBJECT);
    REFUSED_WITH(cmd, 2, qp.srq, cpu_to_le32(cq), RXF_ERR_NO_OBJECT);
    REFUSED_WITH(cmd, 2, qp.sq_log_slots, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 4099, qp.sq_log_slots, 16, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 4, qp.sq_log_slots, 68, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, qp.sq_log_slot_size, 7, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 11, qp.sq_log_slot_size, 11, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, qp.rq_log_slots, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 1027, qp.rq_log_slots, 16, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, qp.rq_log_slot_size, 5, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 35, qp.rq_log_slot_size, 11, RXF_ERR_INVALID);
    destroy(nic, RXF_CMD_DESTROY_QP, try_pages(nic, cmd, 4));

    cmd.qp.type = RXF_QPT_GSI;
    cmd.flags = RXF_CMD_PRIVILEGED;
    g_assert_cmpuint(try_pages(nic, cmd, 4), ==, 1);
    REFUSED_WITH(cmd, 4, qp.type, RXF_QPT_GSI, RXF_ERR_INVALID);
    destroy(nic, RXF_CMD_DESTROY_QP, 1);
    /* No failure has kept a reference */
    destroy(nic, RXF_CMD_DESTROY_CQ, cq);
    rxf_assert_empty(nic);
}

static struct rxf_command region_command(uint64_t pages)
{
    return (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_KEY,
        .key = {
            .type = RXF_KEY_REGION,
            .length = cpu_to_le64(pages * DRV_PAGE_SIZE),
            .page_shift = RXF_PAGE_SHIFT,
        },
    };
}

static void test_create_key(void)
{
    static const uint64_t bad_lengths[] = {
        0, (1ULL << 36) + 1, (1ULL << 44) + 8192, UINT64_MAX,
    };
    static const uint8_t bad_shifts[] = { 0, 11, 31, 44, 76, 255 };
    struct rxf_command cmd = region_command(2);
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int i = 0; i < ARRAY_SIZE(bad_lengths); i++) {
        REFUSED_WITH(cmd, 2, key.length, cpu_to_le64(bad_lengths[i]),
                     RXF_ERR_INVALID);
    }
    for (int i = 0; i < ARRAY_SIZE(bad_shifts); i++) {
        REFUSED_WITH(cmd, 2, key.page_shift, bad_shifts[i], RXF_ERR_INVALID);
    }
    REFUSED_WITH(cmd, 2, key.iova, cpu_to_le64(-8191), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 3, key.offset, cpu_to_le32(4096), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, key.access, cpu_to_le32(1 << 6), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, key.access, cpu_to_le32(RXF_ACCESS_REMOTE_WRITE),
                 RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 2, key.access, cpu_to_le32(RXF_ACCESS_FLUSH_PERSISTENT),
                 RXF_ERR_NOT_PERSISTENT);
    destroy(nic, RXF_CMD_DESTROY_KEY, try_pages(nic, cmd, 2));

    REFUSED_WITH(cmd, 0, key.type, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 0, key.type, RXF_KEY_WINDOW_2 + 1, RXF_ERR_INVALID);
    cmd.key.type = RXF_KEY_FAST_REG;
    REFUSED_WITH(cmd, 0, key.max_pages, 0, RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 0, key.max_pages, cpu_to_le32(513), RXF_ERR_INVALID);
    REFUSED_WITH(cmd, 0, key.max_pages, UINT32_MAX, RXF_ERR_INVALID);
    rxf_assert_empty(nic);
}

static void assert_busy(RxfNic *nic, enum rxf_command_opcode opcode,
                        uint32_t handle)
{
    struct rxf_command cmd = { .opcode = opcode };

    cmd.handle = cpu_to_le32(handle);
    assert_refused(nic, cmd, RXF_ERR_BUSY);
}

static void test_in_use(void)
{
    static const uint8_t mgid[16] = { 0xff, 0x0e, [15] = 1 };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    Drv *drv = &nic->drv;
    DrvQueue *srq = drv_create_srq(drv, 0, 2), *rcq = drv_create_cq(drv, 2);
    DrvQp *ud = drv_create_qp(drv, (DrvQpInit) {
        .type = RXF_QPT_UD, .srq = srq, .recv_cq = rcq,
    });
    RxfPair pair = rxf_pair(nic, nic);
    DrvWr bind = {
        .opcode = RXF_WR_BIND_MW, .mr_key = pair.remote.key,
        .addr = pair.remote.addr, .length = 8,
    };

    g_assert_cmpint(drv_mcast(ud, RXF_CMD_ATTACH_MCAST, mgid), ==, RXF_OK);
    assert_busy(nic, RXF_CMD_DESTROY_QP, ud->qpn);
    assert_busy(nic, RXF_CMD_DESTROY_CQ, ud->send_cq->handle);
    assert_busy(nic, RXF_CMD_DESTROY_CQ, rcq->handle);
    assert_busy(nic, RXF_CMD_DESTROY_SRQ, srq->handle);
    g_assert_cmpint(drv_mcast(ud, RXF_CMD_DETACH_MCAST, mgid), ==, RXF_OK);
    destroy(nic, RXF_CMD_DESTROY_QP, ud->qpn);
    destroy(nic, RXF_CMD_DESTROY_CQ, rcq->handle);
    destroy(nic, RXF_CMD_DESTROY_SRQ, srq->handle);

    g_assert_cmpint(drv_create_key(drv, (struct rxf_key_attr) {
        .type = RXF_KEY_WINDOW_1,
    }, &bind.rkey), ==, RXF_OK);
    rxf_run(&pair, bind, RXF_WC_SUCCESS);
    assert_busy(nic, RXF_CMD_DESTROY_KEY, pair.remote.key);
    destroy(nic, RXF_CMD_DESTROY_KEY, bind.rkey);
    destroy(nic, RXF_CMD_DESTROY_KEY, pair.remote.key);
}

/* A SEND that waits for a receive holds up a WRITE, while something goes */
static RxfPair stalled_pair(RxfNic *nic)
{
    RxfPair pair = rxf_pair(nic, nic);

    rxf_fill(nic->vm, pair.local.addr, 8, 1);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 0));
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 0, 8));
    drv_post_recv(pair.responder, 1, (DrvSge) { });
    return pair;
}

static void test_destroyed_in_flight(void)
{
    static const enum rxf_wc_status statuses[] = {
        RXF_WC_LOC_PROT_ERR, RXF_WC_REM_ACCESS_ERR,
    };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("min-timeout-ms=0", &nic);
    RxfPair pair;

    for (int remote = 0; remote < 2; remote++) {
        pair = stalled_pair(nic);
        destroy(nic, RXF_CMD_DESTROY_KEY,
                remote ? pair.remote.key : pair.local.key);
        rxf_advance(vm, SCALE_MS);
        drv_expect(pair.requester->send_cq, RXF_WR_SEND, RXF_WC_SUCCESS);
        drv_expect(pair.requester->send_cq, RXF_WR_WRITE, statuses[remote]);
        g_assert_true(rxf_remote_holds(&pair, 0, 8, 0));
    }

    pair = stalled_pair(nic);
    destroy(nic, RXF_CMD_DESTROY_QP, pair.responder->qpn);
    rxf_advance(vm, NANOSECONDS_PER_SECOND);
    drv_expect(pair.requester->send_cq, RXF_WR_SEND, RXF_WC_RETRY_EXC_ERR);

    pair = stalled_pair(nic);
    destroy(nic, RXF_CMD_DESTROY_QP, pair.requester->qpn);
    destroy(nic, RXF_CMD_DESTROY_CQ, pair.requester->send_cq->handle);
    drv_ring_qp(pair.requester);
    drv_arm_cq(pair.requester->send_cq, false);
    rxf_advance(vm, NANOSECONDS_PER_SECOND);
    rxf_assert_no_completion(pair.requester);
    g_assert_true(rxf_remote_holds(&pair, 0, 8, 0));
}

/*
 * Issues the commands that are in the admin ring's next @count slots already,
 * which a result does not spoil
 */
static void run_slots(RxfNic *nic, int count)
{
    DrvRing *ring = &nic->drv.rings[RXF_RING_ADMIN];

    ring->index = (ring->index + count) % SLOTS;
    qtest_writel(nic->vm->qts,
                 ring->base + offsetof(struct rxf_ring_header, producer),
                 ring->index);
    rxf_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_ADMIN);
}

static int last_status(RxfNic *nic)
{
    DrvRing *ring = &nic->drv.rings[RXF_RING_ADMIN];

    return qtest_readw(nic->vm->qts,
                       drv_ring_slot(ring, (ring->index - 1) % SLOTS) +
                       offsetof(struct rxf_command, status));
}

static struct rxf_command stage_command(uint64_t list, uint32_t first,
                                        uint32_t count)
{
    return (struct rxf_command) {
        .opcode = RXF_CMD_STAGE_PAGES,
        .stage = { cpu_to_le64(list), cpu_to_le32(first), cpu_to_le32(count) },
    };
}

static uint64_t resident_bytes(RxfVm *vm)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/statm",
                                            qtest_pid(vm->qts));
    g_autofree char *statm = NULL;
    uint64_t pages;

    g_assert_true(g_file_get_contents(path, &statm, NULL, NULL));
    g_assert_cmpint(sscanf(statm, "%*u %" SCNu64, &pages), ==, 1);
    return pages * qemu_real_host_page_size();
}

/* Repeats @cmd, each time with @pages staged, until it is refused */
static void exhaust(RxfNic *nic, struct rxf_command cmd, uint32_t pages,
                    enum rxf_counter counter, uint64_t limit)
{
    uint64_t zeros = rxf_alloc(nic->vm, RXF_MAX_STAGE_PAGES * sizeof(uint64_t));
    DrvRing *ring = &nic->drv.rings[RXF_RING_ADMIN];
    int per_doorbell = pages ? SLOTS - 2 : SLOTS - 1;
    struct rxf_command cmds[SLOTS];

    for (int i = 0; i < SLOTS; i++) {
        cmds[i] = pages && i % 2 == 0 ? stage_command(zeros, 0, pages) : cmd;
    }
    drv_start_port_ring(&nic->drv, RXF_RING_ADMIN, RXF_ADMIN_MAX_LOG_SLOTS);
    qtest_bufwrite(nic->vm->qts, drv_ring_slot(ring, 0), cmds, sizeof(cmds));
    for (uint64_t used = 0; last_status(nic) == RXF_OK;) {
        g_assert_cmpuint(used, <=, limit);
        for (int i = 0; i < 32; i++) {
            run_slots(nic, per_doorbell);
            used += pages ? per_doorbell / 2 : per_doorbell;
        }
    }
    g_assert_cmpint(last_status(nic), ==, RXF_ERR_LIMIT);
    g_assert_cmpuint(drv_counter(&nic->drv, counter), ==, limit);
}

static void test_object_limits(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    struct rxf_device_attr max = drv_query_device(&nic->drv);
    struct rxf_command qp = qp_command(drv_create_cq(&nic->drv, 1)->handle);
    struct rxf_command cq = { .opcode = RXF_CMD_CREATE_CQ, .cq.log_slots = 1 };
    struct rxf_command srq = {
        .opcode = RXF_CMD_CREATE_SRQ,
        .srq = { .log_slots = 1, .log_slot_size = 6 },
    };
    struct rxf_command mw = { .opcode = RXF_CMD_CREATE_KEY,
                              .key.type = RXF_KEY_WINDOW_1 };
    struct rxf_command ah = { .opcode = RXF_CMD_CREATE_AH };
    uint64_t before = resident_bytes(vm);

    exhaust(nic, qp, 4, RXF_CNT_QPS, le32_to_cpu(max.max_qp));
    exhaust(nic, cq, 1, RXF_CNT_CQS, le32_to_cpu(max.max_cq));
    exhaust(nic, srq, 1, RXF_CNT_SRQS, le32_to_cpu(max.max_srq));
    exhaust(nic, region_command(0), 0, RXF_CNT_MRS, le32_to_cpu(max.max_mr));
    exhaust(nic, mw, 0, RXF_CNT_MWS, le32_to_cpu(max.max_mw));
    exhaust(nic, ah, 0, RXF_CNT_AHS, le32_to_cpu(max.max_ah));
    /* With room for what a sanitizer adds */
    g_assert_cmpuint(resident_bytes(vm), <, before + 256 * MiB);

    /* The kernel still gets its own */
    ah.flags = RXF_CMD_PRIVILEGED;
    g_assert_cmpint(drv_command(&nic->drv, &ah), ==, RXF_OK);
    rxf_write_reg(nic, RXF_REG_RESET, 1);
    rxf_nic_start_driver(nic);
    rxf_assert_empty(nic);
}

static void test_page_limit(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    struct rxf_command qp = qp_command(drv_create_cq(&nic->drv, 1)->handle);
    struct rxf_command cmd = region_command(RXF_MAX_STAGE_PAGES - 4);
    struct rxf_command srq = {
        .opcode = RXF_CMD_CREATE_SRQ,
        .srq = { .log_slots = 8, .log_slot_size = 6 },
    };
    struct rxf_command fast = { .opcode = RXF_CMD_CREATE_KEY,
                                .key.type = RXF_KEY_FAST_REG };

    /* With the CQ's page, this leaves room for three */
    stage(nic, RXF_MAX_STAGE_PAGES - 4, -1);
    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
    exhaust(nic, region_command(RXF_MAX_STAGE_PAGES), RXF_MAX_STAGE_PAGES,
            RXF_CNT_PAGES, MAX_PAGES - 3);

    /* The send ring fits, and the receive ring does not */
    REFUSED_WITH(qp, 4, flags, RXF_CMD_PRIVILEGED, RXF_ERR_LIMIT);
    REFUSED_WITH(srq, 5, flags, 0, RXF_ERR_LIMIT);
    REFUSED_WITH(fast, 0, key.max_pages, cpu_to_le32(4), RXF_ERR_LIMIT);
    destroy(nic, RXF_CMD_DESTROY_KEY, le32_to_cpu(cmd.handle));
    rxf_assert_works(nic);
}

/* The list ends with the largest region's pages, and one for its offset */
static void test_staging_limit(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint64_t zeros = rxf_alloc(vm, RXF_MAX_STAGE_PAGES * sizeof(uint64_t));
    uint32_t pages = le64_to_cpu(drv_query_device(&nic->drv).max_mr_size) /
                     DRV_PAGE_SIZE;
    struct rxf_command cmd;

    for (uint32_t first = 0; first < pages; first += RXF_MAX_STAGE_PAGES) {
        cmd = stage_command(zeros, first, RXF_MAX_STAGE_PAGES);
        g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
    }
    assert_refused(nic, stage_command(zeros, pages, 2), RXF_ERR_INVALID);
    cmd = stage_command(zeros, pages, 1);
    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
}

void rxf_add_abuse_admin_tests(void)
{
    qtest_add_func("rxe-flush/admin/batches", test_batches);
    qtest_add_func("rxe-flush/admin/unknown", test_opcodes_and_handles);
    qtest_add_func("rxe-flush/admin/staging", test_staging);
    qtest_add_func("rxe-flush/admin/create/cq", test_create_cq);
    qtest_add_func("rxe-flush/admin/create/srq", test_create_srq);
    qtest_add_func("rxe-flush/admin/create/qp", test_create_qp);
    qtest_add_func("rxe-flush/admin/create/key", test_create_key);
    qtest_add_func("rxe-flush/admin/in-use", test_in_use);
    qtest_add_func("rxe-flush/admin/in-flight", test_destroyed_in_flight);
    qtest_add_func("rxe-flush/admin/limit/objects", test_object_limits);
    qtest_add_func("rxe-flush/admin/limit/pages", test_page_limit);
    qtest_add_func("rxe-flush/admin/limit/staging", test_staging_limit);
}
