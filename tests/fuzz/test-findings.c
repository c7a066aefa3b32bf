/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state that no engine can be in, and that is not safe to run
 *
 * Each case damages a live engine's state, so that none depends on where a
 * field lies in the stream.
 */

#include "tests/unit/harness/pair.h"

static RoceConn *engine_qp(End *end)
{
    return roce_conn_find(&end->host->nic->transport, end->qp->qpn);
}

static RoceVerbs *verbs_of(End *end)
{
    return &end->host->nic->transport.verbs;
}

static void assert_refused(End *end, const char *why)
{
    g_autoptr(GByteArray) state = host_save(end->host);
    const char *error = host_load(end->host, state->data, state->len);

    g_assert_cmpstr(error, ==, why);
    assert_counter(end, QPS, 0);
    assert_counter(end, PAGES, 0);
}

/* Has a post @wr for a new key, and returns that key after a migration */
static RoceKey *activate(Pair *p, enum rxf_key_type type, DrvWr wr)
{
    struct rxf_key_attr attr = { .type = type, .max_pages = htole32(2) };

    assert_ok(drv_create_key(p->a.drv, attr, &wr.rkey));
    wr.access = DRV_ACCESS_RW;
    pair_do(p, wr, RXF_WC_SUCCESS);
    host_migrate(p->a.host);
    return roce_key_find(verbs_of(&p->a), wr.rkey);
}

static RoceKey *fast_region(Pair *p)
{
    uint64_t page = htole64(p->a.mr.addr);

    pair_create(p, (DrvQpInit) { .privileged = true }, (DrvQpInit) { 0 });
    pair_start(p);
    memcpy(p->a.buf, &page, sizeof(page));
    return activate(p, RXF_KEY_FAST_REG, (DrvWr) {
        .opcode = RXF_WR_FAST_REG,
        .length = 8,
        .page_list = p->a.mr.addr,
        .num_pages = 1,
        .page_shift = RXF_PAGE_SHIFT,
    });
}

/* An atomic takes its word to lie in one page, and would write past it */
static void test_tiny_pages(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    fast_region(p)->pages.shift = 2;
    assert_refused(&p->a, "a fast region's pages are invalid");
}

static void test_unaligned_page(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    fast_region(p)->pages.addr[0] += 4;
    assert_refused(&p->a, "a fast region's pages are invalid");
}

/* A registration that failed can leave anything there */
static void test_unused_page(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    RoceKey *key = fast_region(p);
    uint32_t value = roce_key_value(key);

    key->pages.addr[1] = 4;
    host_migrate(p->a.host);
    g_assert_true(roce_key_find(verbs_of(&p->a), value)->valid);
}

/* By one byte, at either end, and still inside the region's page */
static void test_window_outside_region(const void *shift)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr mr = drv_reg_mr(p->a.drv, 0, p->a.mr.addr + 64, 64,
                          DRV_ACCESS_RW | RXF_ACCESS_MW_BIND);
    RoceKey *window = activate(p, RXF_KEY_WINDOW_1, (DrvWr) {
        .opcode = RXF_WR_BIND_MW,
        .addr = mr.addr,
        .length = mr.length,
        .mr_key = mr.key,
    });

    window->offset += GPOINTER_TO_INT(shift);
    assert_refused(&p->a, "a key reaches past its memory");
}

/* With packets of 128 bytes, a message can need more PSNs than there are */
static void test_no_path_mtu(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    engine_qp(&p->a)->qp.attr.path_mtu = 0;
    assert_refused(&p->a, "a QP's attributes are invalid");
}

/* In RTS they would be saved as started, in a stream that does not load */
static void test_requests_before_rts(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 8));
    engine_qp(&p->a)->qp.state = RXF_QPS_RTR;
    assert_refused(&p->a, "a QP's count of requests is invalid");
}

/* It would send RC frames, and read memory for them */
static void test_unreliable_reply(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);

    engine_qp(&p->a)->reply.op = ROCE_OP_READ_RESPONSE;
    assert_refused(&p->a, "a QP's reply is invalid");
}

static void test_unreliable_ack(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UC);

    engine_qp(&p->a)->ack.pending = true;
    assert_refused(&p->a, "a QP's reply is invalid");
}

static void test_error_text(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    engine_qp(&p->a)->qp.last_error = g_strdup("\xff");
    assert_refused(&p->a, "a QP's last error is not text");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stream/tiny-pages", test_tiny_pages);
    g_test_add_func("/stream/unaligned-page", test_unaligned_page);
    g_test_add_func("/stream/unused-page", test_unused_page);
    g_test_add_data_func("/stream/window-before-region", GINT_TO_POINTER(-1),
                         test_window_outside_region);
    g_test_add_data_func("/stream/window-after-region", GINT_TO_POINTER(1),
                         test_window_outside_region);
    g_test_add_func("/stream/no-path-mtu", test_no_path_mtu);
    g_test_add_func("/stream/requests-before-rts", test_requests_before_rts);
    g_test_add_func("/stream/unreliable-reply", test_unreliable_reply);
    g_test_add_func("/stream/unreliable-ack", test_unreliable_ack);
    g_test_add_func("/stream/error-text", test_error_text);
    return g_test_run();
}
