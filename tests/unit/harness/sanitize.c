/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Programs under the sanitizer
 */

#include "sanitize.h"

void note(End *end, enum rxf_note_about about, uint32_t handle,
          enum rxf_note_type type, uint64_t value)
{
    drv_note(end->drv, handle, (struct rxf_note) {
        .about = about, .type = type, .value = value,
        .pid = PID + end->process, .tid = THREAD + end->process,
        .name = "program",
    });
}

void note_cq(End *end, enum rxf_note_type type, uint64_t value)
{
    note(end, RXF_ABOUT_CQ, end->cq->handle, type, value);
}

Pair *sanitized_pair(void)
{
    HostConfig config = pair_config();
    Pair *p;

    config.nic.sanitize = true;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    return p;
}

void report_polls(Pair *p)
{
    note_cq(&p->a, RXF_NOTE_WITNESS, 0);
    note_cq(&p->b, RXF_NOTE_WITNESS, 0);
}

void post(End *end, DrvWr wr)
{
    g_assert_true(drv_queue_send(end->qp, &wr));
    note(end, RXF_ABOUT_SQ, end->qp->qpn, RXF_NOTE_POSTED, 0);
    drv_ring_qp(end->qp);
    world_run(end->host->world, 0);
}

void receive(End *end, uint64_t id, uint32_t offset, uint32_t length)
{
    drv_post_recv(end->qp, id, drv_sge(end->mr, offset, length));
    note(end, RXF_ABOUT_RQ, end->qp->qpn, RXF_NOTE_POSTED, 0);
}

void take(End *end, uint64_t id)
{
    drv_expect(end->cq, id, RXF_WC_SUCCESS);
    note_cq(end, RXF_NOTE_POLLED, 0);
}

DrvWr from_b(Pair *p, uint64_t id, uint32_t opcode, uint32_t length)
{
    DrvWr wr = pair_wr(p, id, opcode, length);

    wr.sge = drv_sge(p->b.mr, 0x8000, length);
    wr.addr = p->a.mr.addr + 0x8000;
    wr.rkey = p->a.mr.key;
    return wr;
}

Pair second_qps(Pair *p)
{
    Pair other = *p;

    pair_connect(&other, RXF_QPT_RC);
    report_polls(&other);
    note(&other.a, RXF_ABOUT_SQ, other.a.qp->qpn, RXF_NOTE_DEPTH, 8);
    return other;
}

DrvQueue *connect_xrc(End *from, End *to)
{
    DrvQpInit init = { .type = RXF_QPT_XRC_TGT, .xrcd = 1 };
    DrvQp *target = drv_create_qp(to->drv, init);

    init = (DrvQpInit) { .type = RXF_QPT_XRC_INI, .send_cq = from->cq };
    from->qp = drv_create_qp(from->drv, init);
    drv_connect(from->qp, target);
    return drv_create_xrc_srq(to->drv, 0, 2, 1, to->cq);
}

void note_range(End *end, enum rxf_note_type type, uint64_t offset,
                uint64_t length)
{
    drv_note(end->drv, end->mr.key, (struct rxf_note) {
        .about = RXF_ABOUT_REGION, .type = type, .value = offset,
        .length = length,
    });
}

RoceVerbs *verbs_of(End *end)
{
    return &end->host->nic->transport.verbs;
}

const GPtrArray *findings(End *end)
{
    static GPtrArray *list;
    const GPtrArray *all = san_findings(verbs_of(end));

    g_clear_pointer(&list, g_ptr_array_unref);
    list = all ? g_ptr_array_new() : NULL;
    for (unsigned i = 0; all && i < all->len; i++) {
        if (((SanFinding *)all->pdata[i])->rule != SAN_UNCHECKED) {
            g_ptr_array_add(list, all->pdata[i]);
        }
    }
    return list;
}

bool has_gap(End *end, unsigned gap)
{
    const GPtrArray *all = san_findings(verbs_of(end));

    for (unsigned i = 0; i < all->len; i++) {
        const SanFinding *it = all->pdata[i];

        if (it->rule == SAN_UNCHECKED && it->gap == gap) {
            return true;
        }
    }
    return false;
}

const SanFinding *only(End *end, SanRule rule)
{
    const SanFinding *finding;

    g_assert_cmpuint(findings(end)->len, ==, 1);
    finding = findings(end)->pdata[0];
    g_assert_cmpstr(san_rules[finding->rule].name, ==, san_rules[rule].name);
    return finding;
}

void assert_clean(Pair *p)
{
    g_assert_cmpuint(findings(&p->a)->len, ==, 0);
    g_assert_cmpuint(findings(&p->b)->len, ==, 0);
}

void send_buffer(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 3000));
    p->a.buf[2999] ^= wrong;
    take(&p->a, 1);
    p->a.buf[0]++;
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 3000));
    take(&p->a, 2);
}

static void test_twins(const void *data)
{
    const Twins *twins = data;
    g_autoptr(Pair) right = sanitized_pair(), wrong = sanitized_pair();

    report_polls(right);
    twins->run(right, false);
    assert_clean(right);
    for (SanGap gap = SAN_GAP_ANSWER; gap < SAN_NUM_GAPS; gap++) {
        g_assert_cmpint(has_gap(&right->a, gap) || has_gap(&right->b, gap), ==,
                        gap == twins->gap);
    }

    report_polls(wrong);
    twins->run(wrong, true);
    if (twins->rule == SAN_UNCHECKED) {
        assert_clean(wrong);
        g_assert_true(has_gap(&wrong->a, SAN_GAP_ANSWER));
        return;
    }
    g_assert_cmpuint(only(twins->on_b ? &wrong->b : &wrong->a,
                          twins->rule)->count, ==, 1);
    g_assert_cmpuint(findings(twins->on_b ? &wrong->a : &wrong->b)->len, ==, 0);
}

void add_twins(const char *prefix, const Twins *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *path = g_strconcat(prefix, all[i].name, NULL);

        g_test_add_data_func(g_strdelimit(path, "_", '-'), &all[i], test_twins);
    }
}
