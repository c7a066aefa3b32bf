/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules of persistence by name. The simulator mixes them at random.
 */

#include <signal.h>
#include <sys/resource.h>

#include "harness/board.h"

#define MIB (1 << 20)

static const PmemCpu kernel = { 0, 0 }, other_cpu = { 1, 0 };
static const PmemCpu thread = { 0, UINT64_C(1) << 63 | 1 };
static const PmemCpu other_thread = { 0, UINT64_C(1) << 63 | 2 };

static Board *new_board(PmemPlatform platform)
{
    Board *b = board_new(2 * PMEM_PAGE, platform);

    memset(b->memory, '.', b->size);
    return b;
}

static void put(Board *b, uint32_t qpn, uint64_t offset, const char *text)
{
    board_write(b, qpn, offset, text, strlen(text));
}

static void store(Board *b, PmemCpu cpu, uint64_t offset, const char *text)
{
    g_assert_true(board_store(b, cpu, offset, text, strlen(text), false));
}

static void stream(Board *b, PmemCpu cpu, uint64_t offset, const char *text)
{
    g_assert_true(board_store(b, cpu, offset, text, strlen(text), true));
}

static void assert_holds(Board *b, uint64_t offset, const char *text)
{
    g_autofree char *found = g_strndup((char *)b->memory + offset,
                                       strlen(text));

    g_assert_cmpstr(found, ==, text);
}

static void assert_survives(Board *b, const char *text)
{
    board_cut_power(b, 0);
    assert_holds(b, 0, text);
}

static void test_losses_name_their_writers(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);
    g_autoptr(GString) text = g_string_new("");
    const GArray *listed;

    put(b, 1, 6, "first");
    put(b, 2, 9, "second");
    store(b, other_cpu, 15, "cpu");
    store(b, thread, 64, "unfenced");
    board_write_back(b, thread, 64);
    stream(b, other_cpu, 128, "streamed");
    pmem_device_write(&b->domain, (PmemExtent) { b->region, 4000, 5000 });
    listed = board_cut_power(b, 0)->listed;
    for (unsigned i = 0; i < listed->len; i++) {
        PmemLoss loss = g_array_index(listed, PmemLostRange, i).loss;

        g_string_append_printf(text, "%u+%u:%c%u/%u:%c ", (unsigned)loss.offset,
                               (unsigned)loss.len, "qdcs"[loss.writer.kind],
                               loss.writer.id, loss.writer.key,
                               "FWS"[loss.lack]);
    }
    g_assert_cmpstr(text->str, ==, "6+3:q1/101:F 9+6:q2/102:F 15+3:c1/0:W "
                    "64+8:c0/0:S 128+8:s1/0:S 4000+1000:d0/0:W ");
}

static void test_a_flush_is_exact_within_one_write(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    put(b, 1, 0, "0123456789abcdef");
    board_flush(b, 3, 7);
    board_end_sync(b, true);
    g_assert_cmpuint(pmem_unflushed(&b->domain), ==, 9);
    assert_survives(b, "...3456789......");
}

static void test_a_line_keeps_its_order(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    put(b, 1, 0, "a record");
    put(b, 1, 8, "its tail");
    board_flush(b, 8, 8);
    board_end_sync(b, true);
    assert_survives(b, "a recordits tail");
}

static void test_a_flush_needs_its_sync(void)
{
    for (int ends = 0; ends < 3; ends++) {
        g_autoptr(Board) b = new_board(PMEM_STRICT);

        put(b, 1, 0, "flushed");
        board_flush(b, 0, 128);
        put(b, 1, 64, "later");
        if (ends) {
            board_end_sync(b, ends == 2);
        }
        assert_survives(b, ends == 2 ? "flushed" : ".......");
        assert_holds(b, 64, ".....");
    }
}

static void test_only_its_own_fence_counts(void)
{
    const struct {
        PmemCpu writer, fencer;
        bool durable;
    } cases[] = {
        { thread, thread, true }, { kernel, kernel, true },
        { kernel, thread, true }, { thread, other_thread, false },
        { thread, kernel, false }, { kernel, other_cpu, false },
    };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        g_autoptr(Board) b = new_board(PMEM_STRICT);
        bool durable = cases[i / 2].durable;

        board_store(b, cases[i / 2].writer, 0, "data", 4, i % 2);
        if (!(i % 2)) {
            board_write_back(b, cases[i / 2].writer, 0);
        }
        pmem_cpu_fence(&b->domain, cases[i / 2].fencer);
        assert_survives(b, durable ? "data" : "....");
    }
}

static void test_a_fence_needs_a_write_back(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    store(b, thread, 0, "old");
    board_write_back(b, thread, 0);
    store(b, thread, 0, "new");
    pmem_cpu_fence(&b->domain, thread);
    assert_survives(b, "old");
}

static void test_an_equal_value_is_a_store(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    put(b, 1, 0, "the same");
    stream(b, thread, 0, "the same");
    pmem_cpu_fence(&b->domain, thread);
    assert_survives(b, "the same");
}

static void test_eadr_needs_only_fences(void)
{
    g_autoptr(Board) b = new_board(PMEM_EADR);

    put(b, 1, 0, "nic");
    store(b, thread, 3, "cpu");
    stream(b, thread, 6, "stream");
    assert_survives(b, "niccpu......");
}

static void test_a_qp_persists_its_own_writes(void)
{
    g_autoptr(Board) b = new_board(PMEM_DDIO_OFF);

    put(b, 1, 0, "one");
    put(b, 2, 64, "two");
    board_migrate(b);
    board_read(b, 1);
    board_end_sync(b, true);
    assert_survives(b, "one");
    assert_holds(b, 64, "...");
}

static void test_states_in_between(void)
{
    unsigned seen = 0;

    for (uint64_t seed = 1; seed <= 64; seed++) {
        g_autoptr(Board) b = new_board(PMEM_STRICT);

        for (char value = '1'; value <= '3'; value++) {
            board_store(b, thread, 0, &value, 1, false);
        }
        board_cut_power(b, seed);
        seen |= 1 << (b->memory[0] == '.' ? 0 : b->memory[0] - '0');
    }
    g_assert_cmphex(seen, ==, 0xf);
}

static char *cut_with_seed(uint64_t seed, bool non_temporal, bool backwards)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);
    int unit = non_temporal ? 8 : PMEM_LINE, size = b->size, kept = 0, torn = 0;
    char line[PMEM_LINE];

    memset(line, 'x', sizeof(line));
    for (int i = 0; i < size; i += PMEM_LINE) {
        board_store(b, thread, backwards ? size - PMEM_LINE - i : i, line,
                    PMEM_LINE, non_temporal);
    }
    board_cut_power(b, seed);
    for (int i = 0; i < size; i++) {
        g_assert_cmpint(b->memory[i], ==, b->memory[i & -unit]);
        torn += b->memory[i] != b->memory[i & -PMEM_LINE];
        kept += b->memory[i] == 'x';
    }
    g_assert_cmpint(!!torn, ==, non_temporal);
    g_assert_cmpint(ABS(kept - size / 2), <, size / 6);
    return g_strndup((char *)b->memory, size);
}

static void test_a_seed_keeps_half(void)
{
    for (int non_temporal = 0; non_temporal < 2; non_temporal++) {
        g_autofree char *first = cut_with_seed(1, non_temporal, false);
        g_autofree char *same = cut_with_seed(1, non_temporal, true);
        g_autofree char *other = cut_with_seed(2, non_temporal, false);

        g_assert_cmpstr(same, ==, first);
        g_assert_cmpstr(other, !=, first);
    }
}

static void test_cpus_stop_at_a_fence(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    b->domain.power->left[PMEM_AT_FENCE] = 2;
    g_assert_true(pmem_cpu_fence(&b->domain, thread));
    store(b, thread, 0, "first");
    g_assert_true(pmem_cpu_flush(&b->domain, board_line(b, 0)));
    stream(b, thread, 64, "second");
    g_assert_false(pmem_cpu_fence(&b->domain, thread));
    g_assert_cmpuint(b->halts, ==, 1);

    g_assert_false(board_store(b, other_cpu, 0, "late", 4, false));
    g_assert_false(pmem_cpu_flush(&b->domain, board_line(b, 64)));
    g_assert_false(pmem_cpus_write_back_all(&b->domain));
    g_assert_cmpint(board_cut_power(b, 0)->cause, ==, PMEM_AT_FENCE);
    assert_holds(b, 0, "first");
    assert_holds(b, 64, "......");
}

/* However late they are, they finish with one write and never see the next */
static void test_cpus_come_to_rest(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    b->domain.power->left[PMEM_AT_WRITE] = 2;
    put(b, 1, 0, "first");
    put(b, 1, 64, "second");
    assert_holds(b, 64, "......");
    g_assert_false(pmem_power_is_at_rest(&b->domain, 20 * RXF_MS));
    g_assert_true(pmem_cpu_flush(&b->domain, board_line(b, 0)));
    g_assert_false(pmem_power_is_at_rest(&b->domain, 20 * RXF_MS));
    g_assert_false(pmem_power_is_at_rest(&b->domain, 20 * RXF_MS));
    g_assert_true(pmem_power_is_at_rest(&b->domain, 20 * RXF_MS));
    g_assert_cmpuint(board_cut_power(b, 0)->bytes, ==, strlen("second"));
    assert_holds(b, 0, "first");
}

static void test_the_last_atomic_sees_the_cpus(void)
{
    RxfAtomic add = { .op = RXF_ATOMIC_ADD, .value = 1 };
    g_autoptr(Board) b = new_board(PMEM_EADR);

    b->domain.power->left[PMEM_AT_WRITE] = 1;
    g_assert_true(pmem_client_atomic(&b->client, 0, &add,
                                     &(RxfOrigin) { 1, 1, true }));
    store(b, thread, 0, "a");
    assert_survives(b, "b.");
}

static void test_untracked_bytes(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);

    store(b, kernel, 0, "before");
    pmem_set_untracked(&b->domain, 64);
    stream(b, kernel, 60, "overlaps");
    assert_survives(b, "before");
    assert_holds(b, 60, "over....");
}

/* More than the pool keeps in memory, and than it keeps mapped in */
static Board *fill_large_board(void)
{
    Board *b = board_new(112 * MIB, PMEM_STRICT);

    for (uint64_t at = 0; at < b->size; at += PMEM_PAGE) {
        memcpy(b->memory + at, &at, sizeof(at));
        board_write(b, 1, at, "unflushed", 8);
    }
    return b;
}

static void test_no_limit(void)
{
    g_autoptr(Board) b = fill_large_board();

    board_migrate(b);
    g_assert_null(board_cut_power(b, 0)->trouble);
    for (uint64_t at = 0; at < b->size; at += PMEM_PAGE) {
        g_assert_cmpmem(b->memory + at, sizeof(at), &at, sizeof(at));
    }
}

static void test_a_full_disk(void)
{
    g_autoptr(Board) b = NULL;
    struct rlimit usual;

    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE,
                                &(struct rlimit) { 8 * MIB, usual.rlim_max }));
    b = fill_large_board();
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &usual));
    g_assert_cmpuint(b->complaints, ==, 1);

    board_migrate(b);
    g_assert_nonnull(board_cut_power(b, 0)->trouble);
    assert_holds(b, 0, "unflushe");
    put(b, 1, 0, "again");
    assert_survives(b, "unflushe");
}

static void test_damaged_streams(void)
{
    g_autoptr(Board) b = new_board(PMEM_STRICT);
    g_autoptr(Board) smaller = board_new(b->size - PMEM_LINE, PMEM_STRICT);
    g_autoptr(GByteArray) state = NULL;

    put(b, 1, b->size - 4, "last");
    board_flush(b, b->size - 4, 2);
    stream(b, thread, 0, "one");
    stream(b, thread, 0, "two");
    state = stream_save(migrate_domain, &b->domain);
    g_assert_nonnull(stream_load(migrate_domain, &smaller->domain, state->data,
                                 state->len));
    for (size_t i = 0; i < state->len; i++) {
        g_assert_nonnull(stream_load(migrate_domain, &b->domain, state->data,
                                     i));
        g_assert_cmpuint(pmem_unflushed(&b->domain), ==, 0);
        state->data[i] ^= 0x81;
        stream_load(migrate_domain, &b->domain, state->data, state->len);
        board_cut_power(b, i);
        state->data[i] ^= 0x81;
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pmem/losses-name-their-writers",
                    test_losses_name_their_writers);
    g_test_add_func("/pmem/a-flush-is-exact-within-one-write",
                    test_a_flush_is_exact_within_one_write);
    g_test_add_func("/pmem/a-line-keeps-its-order",
                    test_a_line_keeps_its_order);
    g_test_add_func("/pmem/a-flush-needs-its-sync",
                    test_a_flush_needs_its_sync);
    g_test_add_func("/pmem/only-its-own-fence-counts",
                    test_only_its_own_fence_counts);
    g_test_add_func("/pmem/a-fence-needs-a-write-back",
                    test_a_fence_needs_a_write_back);
    g_test_add_func("/pmem/an-equal-value-is-a-store",
                    test_an_equal_value_is_a_store);
    g_test_add_func("/pmem/eadr-needs-only-fences",
                    test_eadr_needs_only_fences);
    g_test_add_func("/pmem/a-qp-persists-its-own-writes",
                    test_a_qp_persists_its_own_writes);
    g_test_add_func("/pmem/states-in-between", test_states_in_between);
    g_test_add_func("/pmem/a-seed-keeps-half", test_a_seed_keeps_half);
    g_test_add_func("/pmem/cpus-stop-at-a-fence", test_cpus_stop_at_a_fence);
    g_test_add_func("/pmem/cpus-come-to-rest", test_cpus_come_to_rest);
    g_test_add_func("/pmem/the-last-atomic-sees-the-cpus",
                    test_the_last_atomic_sees_the_cpus);
    g_test_add_func("/pmem/untracked-bytes", test_untracked_bytes);
    g_test_add_func("/pmem/no-limit", test_no_limit);
    g_test_add_func("/pmem/a-full-disk", test_a_full_disk);
    g_test_add_func("/pmem/damaged-streams", test_damaged_streams);
    return g_test_run();
}
