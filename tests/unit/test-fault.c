/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fault injector
 */

#include "harness/pair.h"
#include "hw/rdma/roce/wire/ethernet.h"

#define PERCENT (RXF_CERTAIN / 100)
#define FRAMES  2000

static const RxfFaultSetting *find_setting(const char *name)
{
    const RxfFaultSetting *setting = rxf_fault_settings;

    while (g_strcmp0(setting->name, name)) {
        g_assert_nonnull(setting++->name);
    }
    return setting;
}

static void test_text(void)
{
    static const char *const cases[][3] = {
        { "drop", "1%", "1%" }, { "drop", " 0.25 ", "25%" },
        { "drop", "100 %", "100%" }, { "drop", "0.0001%", "0.0001%" },
        { "drop", "0", "0%" }, { "drop", "1" }, { "drop", "101%" },
        { "drop", "-1%" }, { "drop", "nan" }, { "drop", "" },
        { "drop", "1e-9" }, { "drop", "5ms" },
        { "delay", "2MS", "2ms" }, { "delay", "1.5 us", "0.0015ms" },
        { "delay", "3\u00b5s", "0.003ms" }, { "delay", "10s", "10000ms" },
        { "delay", "3\u03bcs", "0.003ms" },
        { "delay", "0", "0ms" }, { "delay", "5" }, { "delay", "10.1s" },
        { "delay", "inf" }, { "delay", "0 days" },
        { "rate", "25Gbit", "25000Mbit" }, { "rate", "1.5 mbps", "1.5Mbit" },
        { "rate", "100kb/s", "0.1Mbit" }, { "rate", "10G", "10000Mbit" },
        { "rate", "0", "0Mbit" }, { "rate", "1GB/s" }, { "rate", "100" },
        { "rate", "99kbit" }, { "rate", "2Tbit" },
        { "peer", "52:54:00:77:0A:01", "52:54:00:77:0a:01" },
        { "peer", "ANY", "any" }, { "peer", "52:54:00:77:00" },
        { "peer", "52:54:00:77:00:01:" },
        { "qp", "0x1F", "31" }, { "qp", "010", "10" }, { "qp", "-1" },
        { "seed", "18446744073709551615", "18446744073709551615" },
        { "seed", "18446744073709551616" },
        { "opcode", "ATOMIC_WRITE", "atomic-write" }, { "opcode", "wrote" },
        { "fail", "ibv_reg_mr", "reg_mr" },
        { "fail", "Post-Send", "post_send" },
        { "fail", "0", "none" }, { "fail", "dereg_mr" }, { "fail", "ibv_" },
        { "status", "IBV_WC_RETRY_EXC_ERR", "RETRY_EXC_ERR" },
        { "status", "rem-op-err", "REM_OP_ERR" }, { "status", "3" },
        { "chance", "10%", "10%" }, { "chance", "0", "0%" }, { "chance", "1" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const RxfFaultSetting *setting = find_setting(cases[i][0]);
        RxfFaults faults = { 0 }, again = { 0 };
        g_autofree char *error = rxf_fault_parse(&faults, setting,
                                                 cases[i][1]);
        g_autofree char *text = rxf_fault_format(&faults, setting);

        g_assert_cmpstr(error ? NULL : text, ==, cases[i][2]);
        g_assert_null(rxf_fault_parse(&again, setting, text));
        g_assert_cmpmem(&again, sizeof(again), &faults, sizeof(faults));
    }
}

static void send_from_b(Pair *p, uint32_t length)
{
    drv_post_send(p->b.qp, peer_wr(p, 1, RXF_WR_SEND, length));
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
}

/* The PSNs of UC packets as they reach the wire, with -1 for a bad ICRC */
static GArray *send_through(RxfFaults faults)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_UC);
    GArray *psns = g_array_new(false, false, sizeof(int));

    host_set_faults(p->b.host, faults);
    for (int i = 0; i < FRAMES; i++) {
        send_from_b(p, 0);
    }
    world_run(p->world, SECOND);
    for (GList *link = p->world->strays.head; link; link = link->next) {
        Frame *frame = link->data;
        RoceRoute route;
        RocePacket pkt;
        int psn = roce_packet_parse(frame->data, frame->len, &route, &pkt) ==
                  ROCE_PARSE_BAD_ICRC ? -1 : (int)pkt.psn;

        g_array_append_val(psns, psn);
    }
    return psns;
}

static void assert_a_tenth(int count)
{
    g_assert_cmpint(ABS(count - FRAMES / 10), <, FRAMES / 40);
}

static void test_chances(void)
{
    g_autoptr(GArray) lost = send_through((RxfFaults) {
        .drop = 10 * PERCENT });
    g_autoptr(GArray) doubled = send_through((RxfFaults) {
        .duplicate = 10 * PERCENT });
    g_autoptr(GArray) damaged = send_through((RxfFaults) {
        .corrupt = RXF_CERTAIN });

    assert_a_tenth(FRAMES - lost->len);
    assert_a_tenth(doubled->len - FRAMES);
    for (int i = 0; i < FRAMES; i++) {
        g_assert_cmpint(g_array_index(damaged, int, i), ==, -1);
    }
}

static void test_reordering_loses_nothing(void)
{
    for (int delay = 0; delay < 2; delay++) {
        g_autoptr(GArray) psns = send_through((RxfFaults) {
            .reorder = 50 * PERCENT, .delay_ns = delay * 5 * MS });
        bool seen[FRAMES] = { 0 };
        int moved = 0;

        g_assert_cmpuint(psns->len, ==, FRAMES);
        for (int i = 0; i < FRAMES; i++) {
            int psn = g_array_index(psns, int, i);

            g_assert_cmpint(ABS(psn - i), <=, 4);
            g_assert_false(seen[psn]);
            seen[psn] = true;
            moved += psn != i;
        }
        g_assert_cmpint(moved, >, FRAMES / 2);
    }
}

static void test_seeds(void)
{
    RxfFaults faults = { .drop = 50 * PERCENT, .seed = 1 };
    g_autoptr(GArray) first = send_through(faults);
    g_autoptr(GArray) same = send_through(faults);
    g_autoptr(GArray) other = NULL;

    faults.seed++;
    other = send_through(faults);
    g_assert_cmpmem(same->data, same->len * sizeof(int), first->data,
                    first->len * sizeof(int));
    g_assert_cmpint(memcmp(other->data, first->data, 100 * sizeof(int)), !=, 0);
}

static void test_delay(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    int64_t start = p->world->now;

    host_set_faults(p->a.host, (RxfFaults) { .delay_ns = 7 * MS });
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, BUF_SIZE), RXF_WC_SUCCESS);
    g_assert_cmpint(p->world->now - start, ==, 7 * MS);
    assert_counter(&p->a, RETRANSMISSIONS, 0);
}

static void test_jitter(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    int64_t least = RXF_NEVER, most = 0;

    host_set_faults(p->a.host, (RxfFaults) { .delay_ns = MS, .jitter_ns = MS });
    for (int i = 0; i < 100; i++) {
        int64_t start = p->world->now;

        pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
        least = MIN(least, p->world->now - start);
        most = MAX(most, p->world->now - start);
    }
    g_assert_true(least > MS && least < MS * 11 / 10);
    g_assert_true(most > MS * 19 / 10 && most <= 2 * MS + 1);
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, BUF_SIZE), RXF_WC_SUCCESS);
    assert_counter(&p->b, OUT_OF_SEQUENCE, 0);
}

static void test_aim_at_a_peer(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    const uint8_t *mac = p->a.host->nic->own_mac;
    uint64_t peer = get(&mac, ROCE_MAC_LEN);

    for (uint64_t hits = 0; hits < 2; hits++) {
        host_set_faults(p->b.host, (RxfFaults) {
            .drop = RXF_CERTAIN, .rnr = RXF_CERTAIN, .nth = 1,
            .persist_delay_ns = MS, .peer = peer + !hits });
        pair_do(p, pair_pmem_write(p, 1, 0, 8), RXF_WC_SUCCESS);
        assert_counter(&p->a, TIMEOUTS, hits);
        g_assert_cmpint(rxf_injector_persist_delay(
            &p->b.host->nic->transport.port.injector,
            p->a.host->nic->own_mac), ==, hits * MS);
        end_recv(&p->b, 7, 8);
        pair_do(p, pair_wr(p, 3, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
        assert_counter(&p->a, RX_NAK_RNR, hits);
    }
}

static void test_delayed_frames_are_limited(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_UC);
    const unsigned frames = 600 * BUF_SIZE / MTU;
    unsigned sent;

    host_set_faults(p->b.host, (RxfFaults) { .delay_ns = SECOND });
    for (int i = 0; i < 600; i++) {
        send_from_b(p, BUF_SIZE);
    }
    world_run(p->world, SECOND);
    sent = peer_discard(p);
    g_assert_cmpuint(sent, ==, (64 << 20) / (MTU + 58));
    assert_counter(&p->b, TX_DROPPED, frames - sent);
}

static void test_aim(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    RxfFaults faults = { .drop = RXF_CERTAIN, .nth = 2, .qp = 1 };

    g_assert_null(rxf_fault_parse(&faults, find_setting("opcode"),
                                  "flush-response"));
    for (uint64_t hits = 0; hits < 2; hits++) {
        host_set_faults(p->b.host, faults);
        pair_do(p, pair_wr(p, 1, RXF_WR_READ, 0), RXF_WC_SUCCESS);
        pair_do(p, pair_flush(p, 2, 0, 8), RXF_WC_SUCCESS);
        pair_do(p, pair_wr(p, 3, RXF_WR_ATOMIC_WRITE, 8), RXF_WC_SUCCESS);
        assert_counter(&p->a, TIMEOUTS, 0);
        pair_do(p, pair_flush(p, 4, 0, 8), RXF_WC_SUCCESS);
        pair_do(p, pair_flush(p, 5, 0, 8), RXF_WC_SUCCESS);
        assert_counter(&p->a, TIMEOUTS, hits);
        assert_counter(&p->b, INJECTED_FAULTS, hits);
        faults.qp = p->b.qp->qpn;
    }
}

static void test_rnr_and_failed_persists(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    host_set_faults(p->b.host, (RxfFaults) {
        .rnr = RXF_CERTAIN, .persist_fail = RXF_CERTAIN, .nth = 1 });
    end_recv(&p->b, 7, 8);
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
    assert_counter(&p->a, RX_NAK_RNR, 1);
    pair_do(p, pair_wr(p, 2, RXF_WR_FLUSH, 8), RXF_WC_SUCCESS);
    pair_do(p, pair_pmem_write(p, 3, 0, 8), RXF_WC_SUCCESS);
    pair_do(p, pair_flush(p, 4, 0, 8), RXF_WC_REM_OP_ERR);
    g_assert_cmpuint(host_cut_power(p->b.host, 0), ==, 8);
    g_assert_false(rxf_nic_inject_qp_fatal(p->b.host->nic, 5));
}

/* Neither one that is ready to go, nor one that is being delayed */
static void test_no_answer_outlives_the_power(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    host_set_faults(p->b.host, (RxfFaults) { .delay_ns = MS });
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 0, 8));
    world_run(p->world, 0);
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 1, 8));
    peer_send(p, peer_request(p, ROCE_OP_ATOMIC_WRITE, 2, 8));
    host_cut_power(p->b.host, 0);
    world_run(p->world, SECOND);
    g_assert_cmpuint(peer_discard(p), ==, 0);
    assert_event(&p->b, RXF_EVENT_QP_FATAL, p->b.qp->qpn);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fault/text", test_text);
    g_test_add_func("/fault/chances", test_chances);
    g_test_add_func("/fault/reordering-loses-nothing",
                    test_reordering_loses_nothing);
    g_test_add_func("/fault/seeds", test_seeds);
    g_test_add_func("/fault/delay", test_delay);
    g_test_add_func("/fault/delayed-frames-are-limited",
                    test_delayed_frames_are_limited);
    g_test_add_func("/fault/jitter", test_jitter);
    g_test_add_func("/fault/aim", test_aim);
    g_test_add_func("/fault/aim-at-a-peer", test_aim_at_a_peer);
    g_test_add_func("/fault/rnr-and-failed-persists",
                    test_rnr_and_failed_persists);
    g_test_add_func("/fault/no-answer-outlives-the-power",
                    test_no_answer_outlives_the_power);
    return g_test_run();
}
