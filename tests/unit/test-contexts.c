/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What keeps programs and devices apart: doorbell pages, and their numbers
 */

#include "harness/pair.h"

#define OWN     7
#define OTHER   8

static Pair *with_context(uint16_t context)
{
    Pair *p = pair_hosts(pair_config(), pair_config());

    pair_create(p, (DrvQpInit) { .context = context }, (DrvQpInit) { 0 });
    pair_start(p);
    return p;
}

static void write_all_of(End *end, uint16_t context, uint32_t value)
{
    for (uint32_t offset = 0; offset < RXF_CONTEXT_SIZE; offset += 4) {
        rxf_nic_write_context(end->host->nic,
                              context * RXF_CONTEXT_SIZE + offset, value);
    }
}

static void test_own_page(void)
{
    g_autoptr(Pair) p = with_context(OWN);

    host_migrate(p->a.host);
    assert_ok(drv_resize_cq(p->a.cq, 4));
    drv_arm_cq(p->a.cq, true);
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
    drv_arm_cq(p->a.cq, false);
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    assert_event(&p->a, RXF_EVENT_COMPLETION, p->a.cq->handle);
}

/* Page 0 does not ring the queues that have no context, such as the kernel's */
static void test_foreign_page(const void *owner)
{
    g_autoptr(Pair) p = with_context(GPOINTER_TO_UINT(owner));
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    world_run(p->world, 0);
    g_assert_true(drv_queue_send(p->a.qp, &wr));
    for (uint16_t context = 0; context <= OTHER; context += OTHER) {
        write_all_of(&p->a, context, p->a.qp->qpn);
        write_all_of(&p->a, context, p->a.cq->handle);
    }
    assert_no_cqe(p->a.cq);
    drv_doorbell(p->a.drv, 0, RXF_DB_QP, p->a.qp->qpn);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
    g_assert_cmpuint(p->a.host->logs, ==, 0);
}

static void test_no_port_doorbells(void)
{
    g_autoptr(Pair) p = with_context(OWN);
    DrvRing *admin = &p->a.drv->rings[RXF_RING_ADMIN];
    struct rxf_command cmd = { .opcode = RXF_CMD_QUERY_DEVICE };

    g_assert_true(drv_ring_push(admin, &cmd, sizeof(cmd)));
    write_all_of(&p->a, OWN, RXF_RING_ADMIN);
    g_assert_cmpuint(drv_ring_consumer(admin), !=, admin->index);
    g_assert_false(p->a.host->nic->net_armed);
}

static void test_no_such_context(void)
{
    g_autoptr(Pair) p = with_context(RXF_NUM_CONTEXTS - 1);
    struct rxf_command cq = {
        .opcode = RXF_CMD_CREATE_CQ,
        .cq = { .log_slots = 1, .context = htole16(RXF_NUM_CONTEXTS) },
    };
    struct rxf_command qp = {
        .opcode = RXF_CMD_CREATE_QP,
        .qp = { .type = RXF_QPT_RC, .context = htole16(RXF_NUM_CONTEXTS) },
    };

    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    g_assert_cmpint(drv_command(p->a.drv, &cq), ==, RXF_ERR_INVALID);
    assert_logged(&p->a, "CREATE_CQ failed: there is no context 256");
    g_assert_cmpint(drv_command(p->a.drv, &qp), ==, RXF_ERR_INVALID);
    assert_logged(&p->a, "CREATE_QP failed: there is no context 256");
}

/* b goes on from a's saved state, as nodes do from one saved boot */
static void clone_host(Host *a, Host *b)
{
    g_autoptr(GByteArray) state = host_save(a);

    memcpy(b->ram, a->ram, a->ram_used);
    b->ram_used = a->ram_used;
    for (int i = 0; i < RXF_NUM_PORT_RINGS; i++) {
        b->drv.rings[i].index = a->drv.rings[i].index;
    }
    g_assert_cmpstr(host_load(b, state->data, state->len), ==, NULL);
}

/* Far more than the difference between two neighbours' addresses */
#define OBJECTS 1000

static void create_objects(Host *host, GHashTable *qpns, GHashTable *keys)
{
    DrvQueue *cq = drv_create_cq(&host->drv, 1);

    for (int i = 0; i < OBJECTS; i++) {
        DrvQpInit init = { .send_cq = cq, .log_slots = 1, .log_slot_size = 8 };
        DrvQp *qp = drv_create_qp(&host->drv, init);
        DrvMr mr = drv_reg_mr(&host->drv, 0, HOST_RAM, 8, 0);

        g_assert_true(g_hash_table_add(qpns, GUINT_TO_POINTER(qp->qpn)));
        g_assert_true(g_hash_table_add(keys, GUINT_TO_POINTER(mr.key >> 8)));
    }
}

static void test_numbers_differ(const void *cloned)
{
    g_autoptr(GHashTable) qpns = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) keys = g_hash_table_new(NULL, NULL);
    g_autoptr(World) world = world_new();
    Host *a = host_new(world, pair_config());
    Host *b = host_new(world, pair_config());

    if (cloned) {
        clone_host(a, b);
    }
    create_objects(a, qpns, keys);
    create_objects(b, qpns, keys);
}

/* Whether a node boots, starts from another's boot, or moves */
static void test_numbers_repeat(void)
{
    for (int how = 0; how < 3; how++) {
        g_autoptr(World) world = world_new();
        Host *a = host_new(world, pair_config());
        Host *b = host_new(world, pair_config());

        drv_create_qp(how == 1 ? &a->drv : &b->drv, (DrvQpInit) { 0 });
        if (how == 1) {
            clone_host(a, b);
        } else if (how == 2) {
            host_migrate(b);
        }
        g_assert_cmphex(drv_create_qp(&b->drv, (DrvQpInit) { 0 })->qpn, ==,
                        0x681d01);
        g_assert_cmphex(drv_reg_mr(&b->drv, 0, HOST_RAM, 8, 0).key, ==,
                        0x681d0068);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/contexts/own-page", test_own_page);
    g_test_add_data_func("/contexts/another's-queue", GUINT_TO_POINTER(OWN),
                         test_foreign_page);
    g_test_add_data_func("/contexts/the-kernel's-queue", NULL,
                         test_foreign_page);
    g_test_add_func("/contexts/no-port-doorbells", test_no_port_doorbells);
    g_test_add_func("/contexts/no-such-context", test_no_such_context);
    g_test_add_data_func("/numbers/differ", NULL, test_numbers_differ);
    g_test_add_data_func("/numbers/differ-after-one-boot", "cloned",
                         test_numbers_differ);
    g_test_add_func("/numbers/repeat", test_numbers_repeat);
    return g_test_run();
}
