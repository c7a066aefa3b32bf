/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the sanitizer reports: findings, gaps, and what survives a migration
 */

#include "harness/sanitize.h"

static void set_stack(End *end, const char *text)
{
    uint64_t addr = host_alloc(end->host, strlen(text), 1);

    memcpy(host_memory(end->host, addr, 1), text, strlen(text));
    drv_note(end->drv, end->qp->qpn, (struct rxf_note) {
        .about = RXF_ABOUT_SQ, .type = RXF_NOTE_CALLER, .stack = addr,
        .stack_len = strlen(text),
    });
}

static void test_report_and_folding(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    const SanFinding *finding;

    report_polls(p);
    set_stack(&p->a, "/bin/x+0x10\n");
    p->a.buf[2999] = 0x40;
    send_buffer(p, true);
    send_buffer(p, true);
    finding = only(&p->a, SAN_SEND_BUFFER);
    g_assert_cmpuint(finding->count, ==, 2);
    g_assert_cmpstr(finding->subject.process.name, ==, "program");
    g_assert_cmpuint(finding->subject.process.pid, ==, PID);
    g_assert_cmpuint(finding->subject.qpn, ==, p->a.qp->qpn);
    g_assert_cmpuint(finding->subject.wr_id, ==, 1);
    g_assert_cmpstr(finding->subject.opcode, ==, "WRITE");
    g_assert_cmphex(finding->subject.addr, ==, p->a.mr.addr + 2999);
    g_assert_cmpstr(finding->subject.stack, ==, "/bin/x+0x10\n");
    assert_logged(&p->a, "byte 2999 of its 3000 changed from 0x40 to 0x41");

    /* Other lines are other findings, up to the limit */
    p->world->verbose = false;
    for (int line = 0; line < SAN_MAX_FINDINGS + 10; line++) {
        g_autofree char *stack = g_strdup_printf("/bin/\xff+0x%x\n", line);

        set_stack(&p->a, stack);
        post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
        p->a.buf[0]++;
        take(&p->a, 1);
    }
    g_assert_true(has_gap(&p->a, SAN_GAP_FINDINGS));
    finding = findings(&p->a)->pdata[1];
    g_assert_true(g_utf8_validate(finding->subject.stack, -1, NULL));
    /* One place has gone to the gap that a queue of no known depth leaves */
    g_assert_cmpuint(findings(&p->a)->len, ==, SAN_MAX_FINDINGS);
    finding = findings(&p->a)->pdata[SAN_MAX_FINDINGS - 1];
    g_assert_cmpuint(finding->count, ==, 12);
}

static void test_message_for_an_orphan(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    const SanFinding *finding;

    receive(&p->b, 1, 0, 8);
    note(&p->b, RXF_ABOUT_REGION, p->b.mr.key, RXF_NOTE_DEREGISTER, 0);
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 8));
    g_assert_cmpuint(findings(&p->b)->len, ==, 2);
    finding = findings(&p->b)->pdata[1];
    g_assert_cmpint(finding->rule, ==, SAN_DEREGISTERED);
}

/* A peer may read what has been freed, except under AddressSanitizer */
static void test_read_after_free(void)
{
    g_autoptr(Pair) p = sanitized_pair();

    note_range(&p->b, RXF_NOTE_WITNESS, false, 0);
    note_range(&p->b, RXF_NOTE_FREED, 4, 256);
    pair_do(p, pair_wr(p, 1, RXF_WR_READ, 8), RXF_WC_SUCCESS);
    assert_clean(p);
    note_range(&p->b, RXF_NOTE_WITNESS, true, 0);
    pair_do(p, pair_wr(p, 2, RXF_WR_READ, 8), RXF_WC_SUCCESS);
    g_assert_cmphex(only(&p->b, SAN_FREED)->subject.addr, ==, p->b.mr.addr + 4);
}

/* With no notes at all, a request is the program's once its CQE is written */
static void test_no_witness(void)
{
    g_autoptr(Pair) p = sanitized_pair();

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    world_run(p->world, 0);
    p->a.buf[0]++;
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 8));
    assert_clean(p);
    p->a.buf[0]++;
    world_run(p->world, 0);
    g_assert_cmpuint(only(&p->a, SAN_SEND_BUFFER)->subject.wr_id, ==, 2);
}

/* However much has gone before, and wherever the byte is */
static void test_every_byte(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    const int rounds = 600;

    report_polls(p);
    for (int id = 0; id < rounds; id++) {
        post(&p->a, pair_wr(p, id, RXF_WR_WRITE, BUF_SIZE));
        p->a.buf[id * 7919 % BUF_SIZE]++;
        take(&p->a, id);
    }
    g_assert_cmpuint(only(&p->a, SAN_SEND_BUFFER)->count, ==, rounds);
}

static void test_gaps(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    SanBuffers *buffers = &san_of(verbs_of(&p->a))->buffers;

    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_DEPTH, 8);
    note_cq(&p->a, RXF_NOTE_DEPTH, 8);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    g_assert_true(has_gap(&p->a, SAN_GAP_PROVIDER));
    take(&p->a, 1);
    send_buffer(p, false);
    g_assert_cmpuint(san_findings(verbs_of(&p->a))->len, ==, 1);

    buffers->bytes += SAN_MAX_COPIES;
    send_buffer(p, true);
    buffers->bytes -= SAN_MAX_COPIES;
    g_assert_true(has_gap(&p->a, SAN_GAP_COPIES));

    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    buffers->log->writes += SAN_LOG_LEN + 1;
    p->a.buf[0]++;
    take(&p->a, 1);
    g_assert_true(has_gap(&p->a, SAN_GAP_LOG));

    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_GAP, RXF_GAP_IO_URING);
    g_assert_true(has_gap(&p->a, RXF_GAP_IO_URING));

    p->a.mr = drv_reg_on_demand(p->a.drv, 0, p->a.mr.addr, 4096, 0);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    g_assert_true(has_gap(&p->a, SAN_GAP_ABSENT));
    assert_clean(p);
}

static void test_migration(void)
{
    g_autoptr(Pair) p = sanitized_pair();

    report_polls(p);
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    post(&p->a, pair_wr(p, 2, RXF_WR_READ, 8));
    host_migrate(p->a.host);
    take(&p->a, 1);
    take(&p->a, 2);
    send_buffer(p, false);
    assert_clean(p);
    g_assert_true(has_gap(&p->a, SAN_GAP_MIGRATED));
    send_buffer(p, true);
    only(&p->a, SAN_SEND_BUFFER);

    /* A guest goes on with its notes where nobody listens */
    p->a.host->config.nic.sanitize = false;
    host_migrate(p->a.host);
    send_buffer(p, true);
    g_assert_null(findings(&p->a));
}

static void test_migration_forgets_sends(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    report_polls(p);
    g_assert_true(drv_queue_send(p->a.qp, &wr));
    drv_ring_qp(p->a.qp);
    host_migrate(p->a.host);
    report_polls(p);
    world_run(p->a.host->world, 0);
    p->a.buf[0]++;
    take(&p->a, 1);
    assert_clean(p);
}

static void test_bad_notes(void)
{
    g_autoptr(Pair) p = sanitized_pair();
    const struct {
        uint8_t about, type;
        uint32_t handle;
    } notes[] = {
        { RXF_ABOUT_SQ, RXF_NOTE_POSTED, 7 },
        { RXF_ABOUT_SQ, RXF_NOTE_POLLED, p->a.qp->qpn },
        { RXF_ABOUT_CQ, RXF_NOTE_POSTED, p->a.cq->handle },
        { RXF_ABOUT_REGION, 200, p->a.mr.key },
        { RXF_ABOUT_PROCESS, RXF_NOTE_POSTED, 0 },
        { 200, RXF_NOTE_POSTED, p->a.qp->qpn },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++) {
        struct rxf_command cmd = {
            .opcode = RXF_CMD_NOTE,
            .handle = htole32(notes[i].handle),
            .note = { .about = notes[i].about, .type = notes[i].type },
        };

        g_assert_cmpint(drv_command(p->a.drv, &cmd), ==, RXF_ERR_INVALID);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sanitize-reports/report-and-folding",
                    test_report_and_folding);
    g_test_add_func("/sanitize-reports/message-for-an-orphan",
                    test_message_for_an_orphan);
    g_test_add_func("/sanitize-reports/read-after-free", test_read_after_free);
    g_test_add_func("/sanitize-reports/no-witness", test_no_witness);
    g_test_add_func("/sanitize-reports/every-byte", test_every_byte);
    g_test_add_func("/sanitize-reports/gaps", test_gaps);
    g_test_add_func("/sanitize-reports/migration", test_migration);
    g_test_add_func("/sanitize-reports/migration-forgets-sends",
                    test_migration_forgets_sends);
    g_test_add_func("/sanitize-reports/bad-notes", test_bad_notes);
    return g_test_run();
}
