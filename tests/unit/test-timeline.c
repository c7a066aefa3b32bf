/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Traces: from what two NICs do to what tools/trace makes of their records
 */

#include <unistd.h>

#include "harness/pair.h"

#define CONTEXT 7
#define SLOTS   4096
#define PID     40
#define TID     41

static Pair *recorded(size_t slots, bool shuffle)
{
    HostConfig config = pair_config();

    config.record_slots = slots;
    config.nic.shuffle = shuffle;
    return pair_hosts(config, config);
}

/* As the launcher does between two runs */
static void restart(Pair *p)
{
    p->a.host->record->start = p->a.host->record->end;
    p->b.host->record->start = p->b.host->record->end;
}

static void connect_anew(Pair *p, enum rxf_qp_type type)
{
    DrvQpInit init = { .type = type, .context = CONTEXT };

    pair_create(p, init, init);
    pair_start(p);
    restart(p);
}

static Pair *connected(enum rxf_qp_type type)
{
    Pair *p = recorded(SLOTS, false);

    connect_anew(p, type);
    return p;
}

/* @sources is a file that names a's stacks */
static char *run_tracer(Pair *p, const char *options, const char *sources)
{
    /* It frees little, as it ends at once */
    g_autofree char *command = g_strdup_printf(
        "sh -c 'ASAN_OPTIONS=detect_leaks=0 exec \"$TRACER\" %s "
        "--nic=020000000001=a --nic=020000000002=b a /proc/%d/fd/%d %s "
        "b /proc/%d/fd/%d /dev/null'", options, getpid(), p->a.host->record_fd,
        sources, getpid(), p->b.host->record_fd);
    char *output;
    int status;

    g_assert_true(g_spawn_command_line_sync(command, &output, NULL, &status,
                                            NULL));
    g_assert_cmpint(status, ==, 0);
    return output;
}

static void replace(char **text, const char *with, const char *fmt, ...)
    G_GNUC_PRINTF(3, 4);

static void replace(char **text, const char *with, const char *fmt, ...)
{
    g_autofree char *pattern = NULL, *old = *text;
    g_autoptr(GRegex) regex = NULL;
    va_list ap;

    va_start(ap, fmt);
    pattern = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    *text = g_regex_replace(regex, old, -1, 0, with, 0, NULL);
}

/* With names for the numbers that a NIC has chosen, and with no times */
static char *plain(Pair *p, char *text)
{
    replace(&text, " ", " +");
    replace(&text, "", "^ [0-9.]+ | time=\"when the NIC took it\"| cq=\\w+");
    replace(&text, "BUF", "0x%" PRIx64 " key=0x%x", p->b.mr.addr, p->b.mr.key);
    replace(&text, "QA", "0x%x\\b", p->a.qp->qpn);
    replace(&text, "QB", "0x%x\\b", p->b.qp->qpn);
    return text;
}

static void assert_trace(Pair *p, const char *options, const char *expected)
{
    g_autofree char *text = plain(p, run_tracer(p, options, "/dev/null"));

    if (strcmp(text, expected)) {
        g_error("the trace has\n%sand not\n%s", text, expected);
    }
}

/* A line for each arrow, with the names of the events at its ends */
static void assert_arrows(Pair *p, const char *expected)
{
    g_autofree char *json = run_tracer(p, "--json", "/dev/null");
    g_autoptr(GRegex) event = g_regex_new(
        "^{\"ph\":\"([Xsf])\",\"cat\":\"rdma\"(,\"ts\":[0-9.]+,\"pid\":\\d+,"
        "\"tid\":\\d+),.*?\"name\":\"(.*?)\"", G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal,
                                                        g_free, g_free);
    g_autoptr(GString) arrows = g_string_new(NULL);
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(event, json, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);

        if (*parts[1] == 'X') {
            g_assert_true(g_hash_table_insert(names, g_strdup(parts[2]),
                                              g_strdup(parts[3])));
        } else {
            g_string_append(arrows, g_hash_table_lookup(names, parts[2]));
            g_string_append(arrows, *parts[1] == 's' ? " > " : "\n");
        }
    }
    g_assert_cmpstr(arrows->str, ==, expected);
}

static void leave_note(DrvRing *ring, uint16_t context, uint32_t doorbell,
                       uint32_t handle, struct rxf_trace_note note)
{
    Host *host = ring->drv->opaque;

    memcpy(host_memory(host, ring->base + offsetof(struct rxf_ring_header,
                                                   note), sizeof(note)),
           &note, sizeof(note));
    drv_doorbell(ring->drv, context, doorbell, handle);
}

static struct rxf_trace_note thread_note(uint32_t index, uint32_t count)
{
    return (struct rxf_trace_note) {
        .index = htole32(index), .count = htole32(count),
        .pid = htole32(PID), .tid = htole32(TID), .names = { "app", "worker" },
    };
}

/* As our provider posts */
static void post_noted(DrvQp *qp, DrvWr wr, uint32_t site)
{
    uint32_t index = qp->sq.index;
    struct rxf_send_wqe *wqe = (void *)host_memory(
        qp->drv->opaque, drv_ring_slot(&qp->sq, index), sizeof(*wqe));

    g_assert_true(drv_queue_send(qp, &wr));
    wqe->site = htole32(site);
    leave_note(&qp->sq, CONTEXT, RXF_DB_TRACE_SQ, qp->qpn,
               thread_note(index, 1));
    drv_ring_qp(qp);
}

static void test_write(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);

    pair_do(p, pair_wr(p, 5, RXF_WR_WRITE, MTU + 1), RXF_WC_SUCCESS);
    assert_trace(p, "",
        "a QA post WRITE wr_id=5 bytes=1025 addr=BUF signaled=1\n"
        "a QA tx WRITE wr_id=5 peer=b peer_qp=QB psn=0 part=first bytes=1024\n"
        "a QA tx WRITE wr_id=5 peer=b peer_qp=QB psn=1 part=last bytes=1\n"
        "b QB rx WRITE wr_id=5 peer=a peer_qp=QA psn=0 part=first bytes=1024\n"
        "b QB rx WRITE wr_id=5 peer=a peer_qp=QA psn=1 part=last bytes=1\n"
        "b QB execute WRITE wr_id=5 peer=a peer_qp=QA psn=1 bytes=1025 "
        "addr=BUF\n"
        "b QB tx ACK peer=a peer_qp=QA psn=1\n"
        "a QA rx ACK wr_id=5 peer=b peer_qp=QB psn=1\n"
        "a QA complete WRITE wr_id=5 status=SUCCESS bytes=1025\n");
}

static void test_send_and_its_arrows(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, UINT64_C(1) << 40, RXF_WR_SEND_IMM, 8);

    wr.imm = 0x1234;
    end_recv(&p->b, 9, 100);
    pair_do(p, wr, RXF_WC_SUCCESS);
    assert_trace(p, "--where=kind=post,completion",
        "a QA post SEND with immediate wr_id=0x10000000000 bytes=8 "
        "signaled=1\n"
        "b QB post RECV wr_id=9 bytes=100\n"
        "b QB complete RECV wr_id=9 status=SUCCESS bytes=8 imm=0x1234\n"
        "a QA complete SEND with immediate wr_id=0x10000000000 "
        "status=SUCCESS bytes=8\n");
    assert_arrows(p, "tx SEND > rx SEND\n"
                     "post SEND with immediate > execute SEND\n"
                     "post RECV > complete RECV\n"
                     "execute SEND > complete RECV\n"
                     "tx ACK > rx ACK\n"
                     "post SEND with immediate > "
                     "complete SEND with immediate\n");
}

static void test_datagram(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_UD);

    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
    world_run(p->world, MS);
    end_recv(&p->b, 9, 100);
    pair_do(p, pair_wr(p, 2, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 9, RXF_WC_SUCCESS);
    assert_trace(p, "--where=kind=drop,effect",
        "b QB drop packet why=\"the QP cannot take it\"\n"
        "b QB execute SEND wr_id=2 peer=a peer_qp=QA psn=1 bytes=8\n");
}

static void test_effects(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);

    pair_do(p, pair_wr(p, 1, RXF_WR_READ, 2 * MTU), RXF_WC_SUCCESS);
    pair_do(p, pair_wr(p, 2, RXF_WR_FETCH_ADD, 8), RXF_WC_SUCCESS);
    assert_trace(p, "--where=kind=effect",
        "b QB execute READ wr_id=1 peer=a peer_qp=QA psn=0 bytes=2048 "
        "addr=BUF\n"
        "b QB execute FETCH ADD wr_id=2 peer=a peer_qp=QA psn=2 addr=BUF\n");
    pair_do(p, pair_pmem_write(p, 3, 0x100, 24), RXF_WC_SUCCESS);
    assert_trace(p, "--where=kind=pmem",
        "b QB write pmem wr_id=3 offset=0x100 bytes=24 request=WRITE "
        "poster=a\n");
}

static void test_lost_packet(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);

    host_set_faults(p->a.host, (RxfFaults) { .drop = RXF_CERTAIN, .nth = 1 });
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    assert_trace(p, "--where=node=a --where=kind=packet,fault,error",
        "a QA tx WRITE wr_id=1 peer=b peer_qp=QB psn=0 bytes=8\n"
        "a QA inject drop wr_id=1 peer=b peer_qp=QB psn=0\n"
        "a QA timeout wr_id=1\n"
        "a QA tx WRITE wr_id=1 peer=b peer_qp=QB psn=0 bytes=8 again=1\n"
        "a QA rx ACK wr_id=1 peer=b peer_qp=QB psn=0\n");
}

static void test_dropped_frames(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_UC);

    end_set_port(&p->a, false, RXF_MAX_MTU);
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    end_set_port(&p->a, true, RXF_MAX_MTU);
    host_set_faults(p->a.host, (RxfFaults) { .corrupt = RXF_CERTAIN });
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    host_set_faults(p->a.host, (RxfFaults) { 0 });
    world_run(p->world, MS);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_RESET));
    pair_do(p, pair_wr(p, 3, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    world_run(p->world, MS);
    assert_trace(p, "--where=kind=drop",
        "a QA drop WRITE wr_id=1 peer=b peer_qp=QB psn=0 "
        "why=\"the link is down\"\n"
        "b drop frame peer=a why=\"its ICRC is wrong\"\n"
        "b QB drop WRITE wr_id=3 peer=a psn=2 why=\"no QP accepts it\"\n");
}

static void test_states_and_events(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);

    drv_arm_cq(p->b.cq, false);
    end_recv(&p->b, 9, 8);
    g_assert_true(rxf_nic_inject_qp_fatal(p->b.host->nic, p->b.qp->qpn));
    drv_expect(p->b.cq, 9, RXF_WC_WR_FLUSH_ERR);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_RESET));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    assert_trace(p, "",
        "b arm\n"
        "b QB inject fatal-qp\n"
        "b QB error why=\"fatal error: injected\"\n"
        "b QB event QP_FATAL\n"
        "b QB enter ERR peer=a peer_qp=QA\n"
        "b QB post RECV wr_id=9 bytes=8\n"
        "b QB complete RECV wr_id=9 status=WR_FLUSH_ERR\n"
        "b event COMPLETION\n"
        "b QB enter RESET peer=a peer_qp=QA\n"
        "b QB destroy QP\n");
}

/* Neither a busy QP nor all that is flushed may hide it */
static void test_failure(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);
    DrvQp *failed = p->a.qp, *peer = p->b.qp;
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    wr.rkey ^= 1;
    pair_do(p, wr, RXF_WC_REM_ACCESS_ERR);
    pair_connect(p, RXF_QPT_RC);
    for (int i = 0; i < 10; i++) {
        drv_post_send(failed, wr);
        drv_expect(failed->send_cq, 1, RXF_WC_WR_FLUSH_ERR);
        pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    }
    assert_trace(p, "--failure --where=wr_id=2", "");
    p->a.qp = failed;
    p->b.qp = peer;
    assert_trace(p, "--failure --where=kind=post,completion,state --last=3",
        "b QB enter ERR peer=a peer_qp=QA\n"
        "a QA enter ERR peer=b peer_qp=QB\n"
        "a QA complete WRITE wr_id=1 status=REM_ACCESS_ERR\n");
}

static void test_notes(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);
    struct rxf_trace_note part = { .index = htole32(3) };
    struct rxf_trace_note poll = thread_note(0, 1);
    g_autofree char *path = NULL, *sources = NULL, *text = NULL, *json = NULL;
    const char *strings = p->a.host->record->strings, *stack;
    DrvQp *qp = p->a.qp;

    /* A stack in two parts, and its source as the launcher would find it */
    memset(part.text, 'x', sizeof(part.text));
    leave_note(&qp->sq, CONTEXT, RXF_DB_TRACE_SQ, qp->qpn, part);
    strcpy(part.text, "+0x10\n");
    leave_note(&qp->sq, CONTEXT, RXF_DB_TRACE_SQ, qp->qpn, part);
    stack = memmem(strings, DRV_PAGE_SIZE, "xx", 2);
    g_assert_cmpstr(stack + sizeof(part.text), ==, "+0x10\n");
    sources = g_strdup_printf("%td \"app\".c:12\n", stack - strings);
    close(g_file_open_tmp(NULL, &path, NULL));
    g_assert_true(g_file_set_contents(path, sources, -1, NULL));

    post_noted(qp, pair_wr(p, 1, RXF_WR_SEND, 0), 3);
    end_recv(&p->b, 9, 8);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    leave_note(&p->a.cq->ring, CONTEXT, RXF_DB_TRACE_CQ, p->a.cq->handle, poll);
    text = plain(p, run_tracer(p, "--where=thread=41", path));
    unlink(path);
    g_assert_cmpstr(text, ==,
        "a QA post SEND wr_id=1 bytes=0 signaled=1 thread=41 "
        "source='app'.c:12\n"
        "a QA poll SEND wr_id=1 status=SUCCESS thread=41\n");
    json = run_tracer(p, "--json", "/dev/null");
    g_assert_nonnull(strstr(json, "\"a: app (pid 40)\""));
    g_assert_nonnull(strstr(json, "\"worker (thread 41)\""));
}

static void test_bad_notes(void)
{
    g_autoptr(Pair) p = connected(RXF_QPT_RC);
    struct rxf_trace_note note = thread_note(-1, -1);
    g_autofree char *json = NULL;
    DrvQp *qp = p->a.qp;

    memset(host_memory(p->a.host, drv_ring_slot(&qp->sq, 0), 1), 0xff,
           drv_ring_size(&qp->sq) - sizeof(struct rxf_ring_header));
    leave_note(&qp->sq, CONTEXT + 1, RXF_DB_TRACE_SQ, qp->qpn, note);
    rxf_nic_write_context(p->a.host->nic, RXF_DB_TRACE_SQ, qp->qpn);
    assert_trace(p, "", "");

    memcpy(note.names, "\"\\\n\xff\xc3\xa9 fills the field, and so does this",
           sizeof(note.names));
    leave_note(&qp->sq, CONTEXT, RXF_DB_TRACE_SQ, qp->qpn, note);
    g_assert_cmpuint(p->a.host->record->end - p->a.host->record->start, ==,
                     (1 << qp->sq.log_slots) - 1);
    json = run_tracer(p, "--json", "/dev/null");
    g_assert_nonnull(strstr(json, "\"a: '/ ?\xc3\xa9 fills the (pid 40)\""));
}

static void test_long_note(void)
{
    g_autoptr(Pair) p = recorded(SLOTS, false);
    DrvQueue *cq = drv_create_cq_ex(p->a.drv, 10, 0, CONTEXT);

    restart(p);
    leave_note(&cq->ring, CONTEXT, RXF_DB_TRACE_CQ, cq->handle,
               thread_note(0, -1));
    g_assert_cmpuint(p->a.host->record->end - p->a.host->record->start, ==,
                     RXF_NOTE_MAX_COUNT);
}

static void test_full_record(void)
{
    g_autoptr(Pair) p = recorded(64, false);
    g_autofree char *posts = NULL;

    connect_anew(p, RXF_QPT_RC);
    for (int i = 0; i < 100; i++) {
        pair_do(p, pair_wr(p, i, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
        world_run(p->world, US);
    }
    assert_trace(p, "--where=kind=note", "b earlier events were overwritten\n"
                                         "a earlier events were overwritten\n");
    /* Of 63 events, with four to a request */
    posts = plain(p, run_tracer(p, "--where=kind=post", "/dev/null"));
    g_assert_true(g_str_has_prefix(posts, "a QA post WRITE wr_id=85 "));
    g_assert_nonnull(strstr(posts, "wr_id=99 "));
}

/* What explore and crash-test do: one NIC goes back to a saved state */
static void test_same_bytes(void)
{
    g_autoptr(Pair) p = recorded(256, true);
    g_autoptr(GByteArray) a = NULL, b = NULL;
    g_autofree uint8_t *ram = NULL;
    g_autofree char *first = NULL;
    DrvQp qp;
    DrvQueue cq;

    connect_anew(p, RXF_QPT_RC);
    a = host_save(p->a.host);
    b = host_save(p->b.host);
    ram = g_memdup2(p->a.host->ram, p->a.host->ram_used);
    qp = *p->a.qp;
    cq = *p->a.cq;
    for (int run = 0; run < 20; run++) {
        g_autofree char *json = NULL;

        g_assert_null(host_load(p->a.host, a->data, a->len));
        g_assert_null(host_load(p->b.host, b->data, b->len));
        memcpy(p->a.host->ram, ram, p->a.host->ram_used);
        *p->a.qp = qp;
        *p->a.cq = cq;
        restart(p);
        for (int i = 0; i < 8; i++) {
            post_noted(p->a.qp, pair_wr(p, 0, RXF_WR_WRITE, 8), 0);
        }
        world_run(p->world, 10 * MS);
        json = run_tracer(p, "--json", "/dev/null");
        first = first ?: g_strdup(json);
        g_assert_cmpstr(json, ==, first);

        /* The power fails with requests under way */
        for (int i = 0; i < run; i++) {
            post_noted(p->a.qp, pair_wr(p, 0, RXF_WR_WRITE, 8), 0);
        }
        world_run(p->world, run * 40 * US);
        g_queue_clear_full(&p->b.host->inbox, g_free);
    }
    g_assert_cmpuint(p->a.host->record->end, >, 2 * 256);
    g_assert_nonnull(strstr(first, "complete WRITE"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/timeline/write", test_write);
    g_test_add_func("/timeline/send-and-its-arrows", test_send_and_its_arrows);
    g_test_add_func("/timeline/datagram", test_datagram);
    g_test_add_func("/timeline/effects", test_effects);
    g_test_add_func("/timeline/lost-packet", test_lost_packet);
    g_test_add_func("/timeline/dropped-frames", test_dropped_frames);
    g_test_add_func("/timeline/states-and-events", test_states_and_events);
    g_test_add_func("/timeline/failure", test_failure);
    g_test_add_func("/timeline/notes", test_notes);
    g_test_add_func("/timeline/bad-notes", test_bad_notes);
    g_test_add_func("/timeline/long-note", test_long_note);
    g_test_add_func("/timeline/full-record", test_full_record);
    g_test_add_func("/timeline/same-bytes", test_same_bytes);
    return g_test_run();
}
