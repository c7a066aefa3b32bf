/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Inputs to start from: short conversations
 */

#include "fuzz.h"

#define MTU 256

#define STEP(what, qp, ...) { .action = what, .object = qp, __VA_ARGS__ }
#define FRAME(qp, op, ...) \
    STEP(DO_FRAME, qp, .opcode = ROCE_OP_##op, __VA_ARGS__)
#define SEND(qp, op, ...) STEP(DO_SEND, qp, .opcode = RXF_WR_##op, __VA_ARGS__)
#define RECV(qp) STEP(DO_RECV, qp, .length = 4 * MTU)
#define COMMAND(n, op, ...) \
    STEP(DO_COMMAND, n, .opcode = RXF_CMD_##op, __VA_ARGS__)
#define GO(qp, state, ...) \
    COMMAND(qp, MODIFY_QP, .extra = RXF_QPS_##state, __VA_ARGS__)
#define JUST(what, ...) STEP(DO_##what, 0, __VA_ARGS__)
#define NOTE(n, about, type, ...) \
    COMMAND(n, NOTE, .lkey = RXF_ABOUT_##about, .extra = RXF_NOTE_##type, \
            __VA_ARGS__)

#define SEED_WITH(setup, ...) do { \
    const Step steps[] = { { .flags = setup }, __VA_ARGS__ }; \
    emit(steps, sizeof(steps)); \
} while (0)
#define SEED(...) SEED_WITH(0, __VA_ARGS__)

static void requests_from_peer(SeedFunc *emit, uint8_t qp)
{
    SEED(RECV(qp), FRAME(qp, SEND, .flags = ROCE_FIRST), FRAME(qp, SEND),
         FRAME(qp, SEND, .flags = ROCE_LAST | ROCE_IMM, .length = 9),
         FRAME(qp, SEND, .flags = ROCE_ONLY));
    SEED(RECV(qp),
         FRAME(qp, WRITE, .flags = ROCE_FIRST, .length = MTU + 5,
               .rkey = KEY_SCATTERED),
         FRAME(qp, WRITE, .flags = ROCE_LAST | ROCE_IMM, .length = 5));
    SEED(FRAME(qp, READ, .length = 3 * MTU, .flags = STEP_HOLD),
         FRAME(qp, FETCH_ADD, .flags = STEP_HOLD), FRAME(qp, COMPARE_SWAP),
         FRAME(qp, FETCH_ADD, .delta = -1), FRAME(qp, READ, .delta = -3),
         FRAME(qp, READ, .delta = 2));
    SEED(FRAME(qp, WRITE, .flags = ROCE_ONLY, .rkey = KEY_PMEM, .length = 21,
               .offset = 500, .lkey = 1),
         FRAME(qp, FLUSH, .rkey = KEY_PMEM, .length = 512,
               .extra = RXF_FLUSH_PERSISTENT),
         FRAME(qp, ATOMIC_WRITE, .rkey = KEY_PMEM, .length = 8), JUST(SYNC));
    SEED(SEND(qp, BIND_MW, .rkey = KEY_WINDOW_2, .length = 64), RECV(qp),
         FRAME(qp, FETCH_ADD, .rkey = KEY_WINDOW_2),
         FRAME(qp, SEND, .flags = ROCE_ONLY | ROCE_INV, .rkey = KEY_WINDOW_2));
    SEED(SEND(qp, FAST_REG, .rkey = KEY_FAST, .length = 5000, .offset = 8),
         FRAME(qp, FETCH_ADD, .rkey = KEY_FAST),
         FRAME(qp, READ, .rkey = KEY_FAST, .length = 5000),
         SEND(qp, LOCAL_INV, .rkey = KEY_FAST));
}

static void requests_in_flight(SeedFunc *emit, uint8_t qp)
{
    SEED(RECV(qp), SEND(qp, SEND_IMM, .length = 3 * MTU, .delta = 1),
         SEND(qp, WRITE, .length = 20, .flags = RXF_SEND_INLINE),
         FRAME(qp, ACK), FRAME(qp, ACK, .extra = ROCE_NAK_SEQUENCE),
         FRAME(qp, ACK, .extra = ROCE_AETH_RNR), JUST(WAIT),
         FRAME(qp, ACK, .delta = 2));
    SEED(SEND(qp, READ, .length = MTU + 7, .lkey = KEY_SCATTERED),
         SEND(qp, FETCH_ADD, .length = 8, .flags = RXF_SEND_SIGNALED),
         SEND(qp, WRITE, .flags = RXF_SEND_FENCE),
         FRAME(qp, READ_RESPONSE, .flags = ROCE_FIRST),
         FRAME(qp, READ_RESPONSE, .flags = ROCE_LAST, .length = 7),
         FRAME(qp, ATOMIC_ACK), JUST(WAIT, .extra = 15));
    SEED(SEND(qp, WRITE, .rkey = KEY_PMEM, .length = 600),
         SEND(qp, FLUSH, .rkey = KEY_PMEM, .length = 8,
              .extra = RXF_FLUSH_PERSISTENT),
         SEND(qp, ATOMIC_WRITE, .rkey = KEY_PMEM), JUST(SYNC),
         FRAME(qp, READ_RESPONSE, .flags = ROCE_ONLY, .delta = 3));
    SEED(JUST(FAULTS, .extra = 0x3f, .length = 10), JUST(WIRE), RECV(qp),
         SEND(qp, SEND, .length = RIG_BUFFER_SIZE), JUST(WAIT, .extra = 3),
         JUST(WIRE), JUST(MIGRATE), STEP(DO_SCRIBBLE, qp, .delta = 2),
         STEP(DO_UNMAP, qp), JUST(POLL));
}

static void datagrams(SeedFunc *emit, uint8_t qp)
{
    SEED(RECV(qp), RECV(qp), FRAME(qp, SEND, .flags = ROCE_ONLY, .length = 99),
         FRAME(qp, SEND, .flags = ROCE_ONLY | ROCE_IMM | STEP_OTHER));
    SEED(RECV(qp), RECV(qp), JUST(POLL), SEND(qp, SEND, .extra = 1),
         SEND(qp, SEND_IMM, .extra = 2, .length = 30, .flags = STEP_ODD),
         SEND(qp, READ), SEND(qp, SEND), GO(qp, RTS));
}

#define PAGE_IN(qp, cause, ...) \
    STEP(DO_PAGING, qp, .opcode = RXF_PAGE_FAULT_##cause, __VA_ARGS__)
#define PAGE_OUT \
    JUST(PAGING, .flags = STEP_ODD, .rkey = KEY_ON_DEMAND, .length = 9)
#define PAGED_FRAME(qp, op, ...) \
    FRAME(qp, op, .rkey = KEY_ON_DEMAND, __VA_ARGS__)

static void page_faults(SeedFunc *emit, uint8_t qp)
{
    for (uint8_t how = 0; how <= STEP_OTHER; how += STEP_OTHER) {
        SEED(STEP(DO_RECV, qp, .lkey = KEY_ON_DEMAND, .length = MTU),
             FRAME(qp, SEND, .flags = ROCE_ONLY, .length = 200),
             PAGE_IN(qp, REQUEST, .extra = 2),
             PAGE_IN(qp, REQUEST, .flags = how),
             FRAME(qp, SEND, .flags = ROCE_ONLY, .length = 200),
             SEND(qp, SEND, .lkey = KEY_ON_DEMAND, .length = 5000, .delta = 1),
             PAGE_IN(qp, SEND, .flags = how), PAGE_OUT, JUST(WAIT));
        SEED(SEND(qp, READ, .lkey = KEY_ON_DEMAND, .length = 8),
             PAGE_IN(qp, SEND), PAGE_OUT,
             FRAME(qp, READ_RESPONSE, .flags = ROCE_ONLY, .length = 8),
             PAGE_IN(qp, RESPONSE, .flags = how), JUST(MIGRATE));
        SEED(PAGED_FRAME(qp, READ, .length = 8),
             PAGE_IN(qp, REQUEST, .extra = 1),
             PAGED_FRAME(qp, READ, .length = 3 * MTU),
             PAGE_IN(qp, REPLY, .flags = how), PAGED_FRAME(qp, FETCH_ADD),
             PAGED_FRAME(qp, WRITE, .flags = ROCE_ONLY, .length = 8),
             PAGE_IN(qp, REQUEST, .flags = 1),
             PAGED_FRAME(qp, FLUSH, .length = 8,
                         .extra = RXF_FLUSH_PERSISTENT));
    }
}

static void commands(SeedFunc *emit)
{
    const uint8_t new_qp = NUM_RIG_QPS;

    for (uint8_t type = RXF_QPT_RC; type <= RXF_QPT_XRC_TGT; type++) {
        SEED(COMMAND(0, CREATE_QP, .extra = type, .length = 1),
             GO(new_qp, INIT), GO(new_qp, RTR, .lkey = 1, .rkey = new_qp),
             RECV(new_qp), FRAME(new_qp, SEND, .flags = ROCE_ONLY),
             GO(new_qp, RTS), SEND(new_qp, SEND), COMMAND(new_qp, DESTROY_QP));
    }
    for (uint8_t type = RXF_KEY_REGION; type <= RXF_KEY_WINDOW_2; type++) {
        SEED(COMMAND(0, CREATE_KEY, .extra = type, .length = 500),
             SEND(QP_RC_LOOP, WRITE, .length = 8, .lkey = KEY_FOREIGN + 1),
             COMMAND(KEY_FOREIGN + 1, DESTROY_KEY));
    }
    for (uint8_t opcode = 1; opcode < RXF_NUM_COMMANDS; opcode++) {
        SEED(RECV(QP_RC_KERNEL), SEND(QP_UC, SEND),
             STEP(DO_COMMAND, QP_UD, .opcode = opcode, .length = 2));
    }
    for (int8_t change = 1; change < 8; change++) {
        SEED(FRAME(QP_RC, READ, .length = 3 * MTU, .flags = STEP_HOLD),
             COMMAND(KEY_BUFFER, MODIFY_KEY, .extra = RXF_KEY_REGION,
                     .length = 500, .delta = change),
             COMMAND(KEY_ON_DEMAND, MODIFY_KEY, .extra = RXF_KEY_REGION,
                     .length = 500, .delta = change, .flags = 2),
             SEND(QP_RC_LOOP, WRITE, .length = 8));
    }
    SEED(COMMAND(0, MODERATE_CQ, .extra = 3, .length = 50), JUST(POLL),
         SEND(QP_UC, SEND), JUST(MIGRATE), SEND(QP_UC, SEND), JUST(WAIT));
    SEED_WITH(SETUP_SANITIZES | SETUP_SHUFFLES, RECV(QP_XRC_TGT),
              RECV(QP_XRC_TGT), FRAME(QP_XRC_TGT, SEND, .flags = ROCE_FIRST),
              JUST(MIGRATE), COMMAND(SRQ_XRC, DESTROY_SRQ),
              FRAME(QP_XRC_TGT, SEND, .flags = ROCE_LAST, .length = 1));
    SEED(SEND(QP_RC, SEND), GO(QP_RC, SQD, .offset = 1), SEND(QP_RC, SEND),
         FRAME(QP_RC, ACK), GO(QP_RC, RTS), GO(QP_RC, ERR), GO(QP_RC, RESET));
    SEED(JUST(PORT_RING, .opcode = RXF_RING_NET_TX, .extra = 2, .delta = 1),
         JUST(PORT_RING, .extra = 1), STEP(DO_ACCIDENT, QP_RC),
         JUST(ACCIDENT, .opcode = 1));
}

/* Errors that take several steps to set up */
static void refusals(SeedFunc *emit)
{
    const Patch no_rights = { offsetof(struct rxf_command, qp_attr.access), 4,
                              { 0 } };

    for (uint8_t op = ROCE_OP_WRITE; op <= ROCE_OP_ATOMIC_WRITE; op++) {
        SEED(GO(QP_RC, RTS, .offset = RXF_QP_ACCESS >> 2,
                .patches = { no_rights }),
             STEP(DO_FRAME, QP_RC, .opcode = op, .flags = ROCE_ONLY,
                  .length = 8, .extra = RXF_FLUSH_GLOBAL));
    }
    for (uint8_t nak = ROCE_NAK_INVALID; nak <= ROCE_NAK_OPERATION; nak++) {
        SEED(SEND(QP_RC, SEND), FRAME(QP_RC, ACK, .extra = nak));
    }
    SEED(SEND(QP_RC, BIND_MW, .rkey = KEY_WINDOW_2, .length = 64), RECV(QP_RC),
         RECV(QP_RC_KERNEL),
         FRAME(QP_RC_KERNEL, SEND, .flags = ROCE_ONLY | ROCE_INV,
               .rkey = KEY_WINDOW_2),
         SEND(QP_RC, SEND, .lkey = KEY_WINDOW_2, .length = 8));
    SEED(FRAME(QP_RC, FLUSH, .extra = RXF_FLUSH_GLOBAL),
         JUST(UNMAP, .flags = STEP_OTHER),
         FRAME(QP_RC, WRITE, .flags = ROCE_ONLY, .length = 8));
    /* With the event queue stopped, an object goes before its event */
    SEED(JUST(PORT_RING, .opcode = RXF_RING_NET_TX, .extra = 2),
         JUST(PORT_RING, .opcode = RXF_RING_NET_RX, .extra = 2, .offset = 4096),
         JUST(REGISTER, .offset = RXF_DB_NET_ARM, .flags = STEP_OTHER),
         JUST(ETHERNET, .length = 60),
         JUST(ETHERNET, .length = 1500, .extra = 60, .flags = STEP_OTHER),
         JUST(REGISTER, .offset = RXF_REG_MTU, .length = 1500),
         JUST(REGISTER, .offset = RXF_REG_RING(1) + RXF_RING_LOG_SLOTS));
    SEED(COMMAND(QP_RC, SET_GID), STEP(DO_SEND, QP_RC), STEP(DO_PROBE, QP_RC),
         STEP(DO_PROBE, QP_RC, .opcode = ROCE_PROBE_SILENT));
    SEED(JUST(ACCIDENT, .opcode = 4, .flags = STEP_OTHER), JUST(PORT_RING),
         STEP(DO_ACCIDENT, QP_UC), STEP(DO_ACCIDENT, QP_RC),
         COMMAND(QP_RC, DESTROY_QP), JUST(PORT_RING, .extra = 2));
}

/* Coverage cannot lead the fuzzer to a check that is missing */
static void trespasses(SeedFunc *emit)
{
    const Patch last_byte = { 255, 1, { 0xff } };
    const Patch second_page = { sizeof(uint64_t), 1, { 8 } };

    for (uint8_t key = KEY_SCATTERED; key <= KEY_WINDOW_2; key++) {
        SEED(SEND(QP_UC, SEND, .lkey = key, .length = 8),
             FRAME(QP_RC, READ, .rkey = key, .length = 8),
             FRAME(QP_RC_KERNEL, FETCH_ADD, .rkey = key),
             FRAME(QP_UC, WRITE, .flags = ROCE_ONLY, .rkey = key, .length = 8),
             SEND(QP_RC_LOOP, READ, .lkey = key, .length = 8));
    }
    for (uint8_t page = 0; page <= CONTEXT_BYSTANDER; page++) {
        for (uint8_t object = 0; object <= NUM_RIG_QPS; object++) {
            SEED(SEND(object, SEND, .flags = STEP_OTHER),
                 STEP(DO_CONTEXT, object, .extra = page),
                 STEP(DO_CONTEXT, object, .extra = page, .opcode = 1),
                 STEP(DO_CONTEXT, object, .extra = page, .opcode = 3));
        }
    }
    for (uint8_t db = RXF_DB_TRACE_SQ / 4; db <= RXF_DB_TRACE_CQ / 4; db++) {
#define TRACE(...) \
    STEP(DO_CONTEXT, QP_RC, .extra = CONTEXT_PROGRAM, .opcode = db, \
         .lkey = 'x', __VA_ARGS__)
        SEED_WITH(SETUP_RECORDS, TRACE(.length = 200), TRACE(.length = 5),
                  TRACE(.delta = -1, .length = 200), RECV(QP_RC),
                  SEND(QP_RC, SEND), FRAME(QP_RC, ACK), TRACE(.delta = 1));
#undef TRACE
    }
    SEED(FRAME(QP_RC, READ, .rkey = KEY_SCATTERED, .offset = 993, .length = 8),
         SEND(QP_UC, SEND, .lkey = KEY_SCATTERED, .length = 1001));
    SEED(COMMAND(0, CREATE_QP, .extra = RXF_QPT_RC, .flags = STEP_ODD,
                 .patches = { second_page }),
         COMMAND(0, RESIZE_CQ, .flags = STEP_ODD, .patches = { last_byte }));
}

static void watched(SeedFunc *emit, uint8_t setup, uint8_t qp)
{
    SEED_WITH(setup, NOTE(0, CQ, WITNESS), NOTE(qp, SQ, CALLER, .length = 9),
              NOTE(qp, RQ, DEPTH, .offset = 1), RECV(qp), RECV(qp),
              NOTE(qp, RQ, POSTED), NOTE(qp, RQ, FULL),
              SEND(qp, READ, .length = 8), SEND(qp, WRITE, .length = 3 * MTU),
              FRAME(qp, SEND, .flags = ROCE_ONLY, .length = 8),
              FRAME(qp, WRITE, .flags = ROCE_ONLY, .length = 200),
              NOTE(0, CQ, SLEEP, .offset = 1), NOTE(0, CQ, WAKE, .offset = 1),
              NOTE(0, CQ, POLLED, .offset = 1),
              NOTE(0, REGION, UNMAPPED, .length = 4096),
              SEND(qp, SEND, .length = 8), NOTE(0, REGION, DEREGISTER),
              COMMAND(qp, DESTROY_QP));
}

void seeds_of_steps(SeedFunc *emit)
{
    for (uint8_t qp = QP_GSI; qp < NUM_RIG_QPS; qp++) {
        page_faults(emit, qp);
        if (qp == QP_GSI || qp == QP_UD) {
            datagrams(emit, qp);
        } else {
            requests_in_flight(emit, qp);
            watched(emit, SETUP_SANITIZES, qp);
            watched(emit, SETUP_SANITIZES | SETUP_SHUFFLES, qp);
            watched(emit, SETUP_RECORDS | SETUP_SHUFFLES, qp);
        }
        if ((qp >= QP_RC && qp <= QP_UC) || qp == QP_XRC_TGT) {
            requests_from_peer(emit, qp);
        }
    }
    commands(emit);
    refusals(emit);
    trespasses(emit);
}

void seeds_of_settings(SeedFunc *emit)
{
    static const char *const texts[] = {
        "1%", "0.01", " 2 ms", "1e3us", "0x1f", "7", "flush_response",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        emit(texts[i], strlen(texts[i]));
    }
}
