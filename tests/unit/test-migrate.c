/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading an engine
 */

#include "harness/pair.h"

static void post_mix(Pair *p)
{
    DrvWr add = pair_wr(p, 3, RXF_WR_FETCH_ADD, 8);
    DrvWr read = pair_wr(p, 4, RXF_WR_READ, 3 * MTU);

    add.addr += BUF_SIZE - 8;
    add.sge.addr += BUF_SIZE - 8;
    add.value = 1;
    read.addr += 8 * MTU;
    read.sge.addr += 8 * MTU;
    end_recv(&p->b, 7, 3 * MTU);
    end_recv(&p->b, 8, 3 * MTU);
    drv_post_send(p->a.qp, pair_wr(p, 0, RXF_WR_SEND, 3 * MTU));
    drv_post_send(p->a.qp, pair_pmem_write(p, 1, 0, 3 * MTU));
    drv_post_send(p->a.qp, pair_flush(p, 2, 0, 3 * MTU));
    drv_post_send(p->a.qp, add);
    drv_post_send(p->a.qp, read);
}

static void check_mix(Pair *p, uint64_t counter)
{
    for (int id = 0; id < 5; id++) {
        drv_expect(p->a.cq, id, RXF_WC_SUCCESS);
    }
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
    assert_no_cqe(p->b.cq);
    g_assert_cmpmem(p->b.buf, 3 * MTU, p->a.buf, 3 * MTU);
    g_assert_cmpmem(p->b.host->durable, 3 * MTU, p->a.buf, 3 * MTU);
    g_assert_cmpmem(p->a.buf + 8 * MTU, 3 * MTU, p->b.buf + 8 * MTU, 3 * MTU);
    g_assert_cmphex(end_word(&p->a, BUF_SIZE - 8), ==, counter);
    g_assert_cmphex(end_word(&p->b, BUF_SIZE - 8), ==, counter + 1);
}

static bool one_step(Pair *p)
{
    if (host_deliver(p->b.host) || host_run(p->b.host) ||
        host_deliver(p->a.host) || host_run(p->a.host)) {
        return true;
    }
    if (host_is_syncing(p->b.host)) {
        host_finish_sync(p->b.host, true);
        return true;
    }
    return false;
}

static void test_at_every_step(void)
{
    bool more = true;

    for (int n = 0; more; n++) {
        g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
        uint64_t counter = end_word(&p->b, BUF_SIZE - 8);

        post_mix(p);
        for (int i = 0; i < n / 2; i++) {
            more = one_step(p);
        }
        host_migrate(n % 2 ? p->a.host : p->b.host);
        check_mix(p, counter);
    }
}

/* A host with one of everything, and requests under way in both directions */
static Host *busy_host(Pair *p)
{
    const uint8_t gid[16] = { 0xff };
    DrvQpInit small = { .log_slots = 3, .log_slot_size = 8 };
    DrvWr bind = { .opcode = RXF_WR_BIND_MW, .length = 8, .addr = HOST_PMEM };
    DrvQp *other;

    pair_create(p, small, small);
    pair_start(p);
    small.type = RXF_QPT_UD;
    small.srq = drv_create_srq(p->b.drv, 0, 1);
    other = drv_create_qp(p->b.drv, small);
    assert_ok(drv_mcast(other, RXF_CMD_ATTACH_MCAST, gid));
    drv_start_port_ring(p->b.drv, RXF_RING_ASYNC_EQ, 1);
    rxf_nic_inject_qp_fatal(p->b.host->nic, other->qpn);
    assert_ok(drv_create_key(p->b.drv, (struct rxf_key_attr) {
        .type = RXF_KEY_WINDOW_2 }, &bind.rkey));
    bind.mr_key = p->b.pmem.key;
    drv_post_send(p->b.qp, bind);
    pair_do(p, pair_wr(p, 1, RXF_WR_FETCH_ADD, 8), RXF_WC_SUCCESS);

    drv_post_send(p->b.qp, (DrvWr) { .opcode = RXF_WR_SEND,
                                     .sge = drv_sge(p->b.mr, 0, 2 * MTU) });
    drv_stage_range(p->b.drv, 0, HOST_RAM, 1);
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_READ, 2 * MTU));
    host_deliver(p->b.host);
    g_queue_clear_full(&p->a.host->inbox, g_free);
    rxf_nic_set_paused(p->a.host->nic, true);
    return p->b.host;
}

static void test_state_is_saved_whole(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    Host *host = busy_host(p);
    g_autoptr(GByteArray) first = host_save(host);
    g_autoptr(GByteArray) second = NULL;
    uint64_t counters[RXF_NUM_COUNTERS];

    for (int i = 0; i < RXF_NUM_COUNTERS; i++) {
        counters[i] = rxf_nic_counter(host->nic, i);
    }
    host_migrate(host);
    second = host_save(host);
    g_assert_cmpmem(second->data, second->len, first->data, first->len);
    for (int i = 0; i < RXF_NUM_COUNTERS; i++) {
        g_assert_cmpuint(rxf_nic_counter(host->nic, i), ==, counters[i]);
    }
}

static void assert_empty(Host *host)
{
    for (int i = RXF_CNT_QPS; i <= RXF_CNT_PAGES; i++) {
        g_assert_cmpuint(rxf_nic_counter(host->nic, i), ==, 0);
    }
}

static void test_truncated_streams(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    Host *host = busy_host(p);
    g_autoptr(GByteArray) state = host_save(host);

    p->world->verbose = false;
    for (size_t len = 0; len < state->len; len++) {
        g_assert_nonnull(host_load(host, state->data, len));
        assert_empty(host);
    }
}

/* Whatever loads must also run. The sanitizers are the judges of that. */
static void test_damaged_streams(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    Host *host = busy_host(p);
    g_autoptr(GByteArray) state = host_save(host);
    unsigned refused = 0;

    p->world->verbose = false;
    for (size_t i = 0; i < 2 * state->len; i++) {
        uint8_t bit = i % 2 ? 0x80 : 0x01;

        state->data[i / 2] ^= bit;
        if (host_load(host, state->data, state->len)) {
            assert_empty(host);
            refused++;
        }
        rxf_nic_run(host->nic);
        state->data[i / 2] ^= bit;
    }
    g_assert_cmpuint(refused, >, 0);
    g_assert_null(host_load(host, state->data, state->len));
}

static void test_other_versions_and_devices(void)
{
    HostConfig off = pair_config();
    g_autoptr(GByteArray) state = NULL;
    g_autoptr(GByteArray) domain = NULL;
    g_autoptr(Pair) p = NULL;

    off.nic.flush = false;
    p = pair_hosts(pair_config(), off);
    state = host_save(p->a.host);
    g_assert_nonnull(strstr(host_load(p->b.host, state->data, state->len),
                            "flush property"));
    domain = stream_save(migrate_domain, &p->a.host->domain);
    state->data[domain->len + 3]++;
    g_assert_nonnull(strstr(host_load(p->a.host, state->data, state->len),
                            "format"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/migrate/at-every-step", test_at_every_step);
    g_test_add_func("/migrate/state-is-saved-whole", test_state_is_saved_whole);
    g_test_add_func("/migrate/truncated-streams", test_truncated_streams);
    g_test_add_func("/migrate/damaged-streams", test_damaged_streams);
    g_test_add_func("/migrate/other-versions-and-devices",
                    test_other_versions_and_devices);
    return g_test_run();
}
