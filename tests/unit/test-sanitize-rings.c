/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Generated programs under the sanitizer. Each sends from a ring of buffers,
 * and refills one as soon as a credit allows. The seed chooses how messages and
 * credits travel, where the peer is, the network's faults, and who runs when.
 */

#include "harness/pair.h"
#include "hw/rdma/sanitize/sanitizer.h"

#define SEEDS       150
#define SLOTS       4
#define SLOT_SIZE   (3 * MTU)
#define MESSAGES    24
#define COUNTER     0x8000      /* of messages taken, in both buffers */

typedef struct Program {
    GRand *rand;
    Pair *data;
    Pair credits;               /* the same QPs, or others */
    uint32_t opcode, credit_opcode, length;
    bool reckless;              /* its credits come too soon */
    uint32_t sent, completed, credited, receives, taken;
    bool credit_is_out, damaged;
} Program;

static uint32_t below(Program *it, uint32_t limit)
{
    return g_rand_int_range(it->rand, 0, limit);
}

static void note(End *end, enum rxf_note_about about, enum rxf_note_type type)
{
    drv_note(end->drv, about == RXF_ABOUT_CQ ? end->cq->handle : end->qp->qpn,
             (struct rxf_note) { .about = about, .type = type,
                                 .pid = 1 + end->process });
}

static void post(End *end, DrvWr wr)
{
    g_assert_true(drv_queue_send(end->qp, &wr));
    note(end, RXF_ABOUT_SQ, RXF_NOTE_POSTED);
    drv_ring_qp(end->qp);
}

static void receive(End *end, uint32_t offset, uint32_t length)
{
    drv_post_recv(end->qp, 0, drv_sge(end->mr, offset, length));
    note(end, RXF_ABOUT_RQ, RXF_NOTE_POSTED);
}

static bool poll_cq(End *end, struct rxf_cqe *cqe)
{
    if (!drv_poll(end->cq, cqe)) {
        return false;
    }
    g_assert_cmpuint(cqe->status, ==, RXF_WC_SUCCESS);
    note(end, RXF_ABOUT_CQ, RXF_NOTE_POLLED);
    return true;
}

static uint32_t slot(uint32_t number)
{
    return number % SLOTS * SLOT_SIZE;
}

static void send_message(Program *it)
{
    Pair *p = it->data;
    DrvWr wr = pair_wr(p, it->sent + 1, it->opcode, it->length);

    /* Only credits make room at the peer */
    if (it->sent == MESSAGES || it->sent - it->credited == SLOTS ||
        it->sent - it->completed == 3 * SLOTS) {
        return;
    }
    wr.sge.addr += slot(it->sent);
    wr.addr += slot(it->sent);
    wr.flags = it->sent % SLOTS == SLOTS - 1 ? RXF_SEND_SIGNALED : 0;
    memset(p->a.buf + slot(it->sent), it->sent + 1, it->length);
    it->sent++;
    post(&p->a, wr);
}

static void post_receive(Program *it)
{
    if (it->receives - it->taken < SLOTS) {
        receive(&it->data->b, slot(it->receives++),
                it->opcode == RXF_WR_SEND ? it->length : 0);
    }
}

static void pass_credit(Program *it)
{
    Pair *p = &it->credits;
    uint8_t count = it->reckless ? it->sent : it->taken;
    DrvWr wr = pair_wr(p, 0, it->credit_opcode, 1);

    p->b.buf[COUNTER] = count;
    if (it->credit_is_out) {
        return;
    }
    it->credit_is_out = true;
    if (it->credit_opcode == RXF_WR_READ) {
        wr.sge.addr += COUNTER;
        wr.addr += COUNTER;
        post(&p->a, wr);
        return;
    }
    if (it->credit_opcode == RXF_WR_SEND) {
        receive(&p->a, COUNTER, 1);
    }
    wr.data = &count;
    wr.addr = p->a.mr.addr + COUNTER;
    wr.rkey = p->a.mr.key;
    post(&p->b, wr);
}

static void poll_sender(Program *it, End *end)
{
    struct rxf_cqe cqe;

    if (!poll_cq(end, &cqe)) {
        return;
    }
    if (cqe.wr_id) {
        it->completed = le64toh(cqe.wr_id);
    } else {
        it->credited = end->buf[COUNTER];
        it->credit_is_out = false;
    }
}

static void poll_receiver(Program *it, End *end)
{
    const uint8_t *message = end->buf + slot(it->taken);
    struct rxf_cqe cqe;

    if (!poll_cq(end, &cqe)) {
        return;
    }
    if (cqe.queue == RXF_CQE_RQ) {
        it->taken++;
        it->damaged |= message[0] != it->taken ||
                       message[it->length - 1] != it->taken;
    } else if (it->credit_opcode == RXF_WR_WRITE) {
        it->credit_is_out = false;
    }
}

static void step(Program *it)
{
    World *world = it->data->world;

    switch (below(it, 8)) {
    case 0:
        send_message(it);
        break;
    case 1:
        if (below(it, 2)) {
            post_receive(it);
        }
        break;
    case 2:
        pass_credit(it);
        break;
    case 3:
        poll_sender(it, &it->credits.a);
        if (it->credit_opcode == RXF_WR_WRITE) {
            it->credited = it->data->a.buf[COUNTER];
        }
        break;
    case 4:
        if (!below(it, 4)) {
            poll_sender(it, &it->data->a);
        }
        break;
    case 5:
        poll_receiver(it, &it->data->b);
        poll_receiver(it, &it->credits.b);
        break;
    default:
        for (int left = below(it, 16); left; left--) {
            world_step(world, world->now + SECOND);
        }
    }
}

static void set_faults(Program *it, End *end)
{
    host_set_faults(end->host, (RxfFaults) {
        .drop = below(it, 2) * RXF_CERTAIN / 50,
        .duplicate = below(it, 2) * RXF_CERTAIN / 20,
        .reorder = below(it, 2) * RXF_CERTAIN / 20,
        .delay_ns = below(it, 2) * below(it, MS),
        .seed = g_rand_int(it->rand),
    });
}

static const SanFinding *first_error(End *end)
{
    const GPtrArray *all = san_findings(&end->host->nic->transport.verbs);

    for (unsigned i = 0; i < all->len; i++) {
        if (!san_rules[((SanFinding *)all->pdata[i])->rule].is_note) {
            return all->pdata[i];
        }
    }
    return NULL;
}

static void connect_qps(Pair *p)
{
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .pd = p->b.process });
    pair_start(p);
    note(&p->a, RXF_ABOUT_SQ, RXF_NOTE_POSTED);
    note(&p->b, RXF_ABOUT_SQ, RXF_NOTE_POSTED);
    note(&p->a, RXF_ABOUT_CQ, RXF_NOTE_WITNESS);
    note(&p->b, RXF_ABOUT_CQ, RXF_NOTE_WITNESS);
}

/* b moves to a's device, and into a's process or another */
static void move_peer(Pair *p, uint32_t process)
{
    p->b = p->a;
    p->b.process = process;
    p->b.buf += BUF_SIZE / 2;
    p->b.mr = drv_reg_mr(p->a.drv, process, p->a.mr.addr + BUF_SIZE / 2,
                         BUF_SIZE / 2, DRV_ACCESS_RW);
}

/*
 * Returns whether a message was damaged, and checks the verdict. While a packet
 * has had no answer, a sender cannot tell whether the peer took it, so reckless
 * programs get no losses and no early retries.
 */
static bool run(uint32_t seed, bool reckless)
{
    static const uint32_t credits[] = { RXF_WR_SEND, RXF_WR_WRITE,
                                        RXF_WR_READ };
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    Program it = { .rand = rand, .reckless = reckless };
    HostConfig config = pair_config();
    g_autoptr(Pair) hosts = NULL;
    const SanFinding *error;
    Pair data, *p = &data;

    config.ram_size = 4 << 20;
    config.nic.sanitize = true;
    config.nic.shuffle = !reckless && below(&it, 2);
    config.nic.shuffle_seed = seed;
    hosts = pair_hosts(config, config);
    data = *hosts;
    it.data = p;
    if (below(&it, 2)) {
        move_peer(p, below(&it, 2));
    }
    p->world->verbose = false;
    p->a.buf[COUNTER] = p->b.buf[COUNTER] = 0;
    connect_qps(p);
    it.credits = *p;
    if (below(&it, 2)) {
        connect_qps(&it.credits);
    }
    it.opcode = reckless || below(&it, 2) ? RXF_WR_SEND : RXF_WR_WRITE_IMM;
    it.credit_opcode = credits[below(&it, G_N_ELEMENTS(credits))];
    it.length = 1 + below(&it, SLOT_SIZE);
    if (!reckless && below(&it, 2)) {
        set_faults(&it, &p->a);
        set_faults(&it, &p->b);
    }
    while (it.taken < MESSAGES) {
        step(&it);
    }
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RESET));

    error = first_error(&p->a) ?: first_error(&p->b);
    if (reckless ? it.damaged && !error : it.damaged || error) {
        g_error("seed %u: %s; %s", seed, it.damaged ? "damaged" : "intact",
                error ? error->text : "no error");
    }
    return it.damaged;
}

static uint32_t num_seeds(void)
{
    return g_test_slow() ? 50 * SEEDS : SEEDS;
}

static void test_right(void)
{
    for (uint32_t seed = 0; seed < num_seeds(); seed++) {
        run(seed, false);
    }
}

static void test_reckless(void)
{
    uint32_t damaged = 0;

    for (uint32_t seed = 0; seed < num_seeds(); seed++) {
        damaged += run(seed, true);
    }
    g_test_message("%u of %u did damage", damaged, num_seeds());
    g_assert_cmpuint(damaged, >, num_seeds() / 4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sanitize-rings/right-ones-are-not-blamed", test_right);
    g_test_add_func("/sanitize-rings/all-damage-is-blamed", test_reckless);
    return g_test_run();
}
