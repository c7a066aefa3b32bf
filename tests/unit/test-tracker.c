/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The tracker's cases by name. The simulator mixes them at random.
 */

#include "harness/host.h"

#define SIZE (16 * PMEM_TRACKER_CHUNK)

static char memory[SIZE];
static PmemWrite settings;
static GString *losses;

static PmemTracker *new_tracker(void)
{
    memset(memory, '.', SIZE);
    settings = (PmemWrite) { .qpn = 1, .limit = PMEM_TRACKER_MAX_LIMIT };
    losses = losses ? g_string_truncate(losses, 0) : g_string_new("");
    return pmem_tracker_new(memory, SIZE);
}

static void put(PmemTracker *t, uint64_t offset, const char *text)
{
    PmemWrite write = settings;

    write.offset = offset;
    write.len = strlen(text);
    write.before = memory + offset;
    write.after = text;
    pmem_tracker_write(t, &write);
    memcpy(memory + offset, text, write.len);
}

static void sync_now(PmemTracker *t)
{
    pmem_tracker_sync_start(t);
    pmem_tracker_sync_done(t, true);
}

static void lose(void *opaque, const PmemLoss *loss)
{
    g_string_append_printf(losses, "%u+%zu:%u/%u ", (unsigned)loss->offset,
                           loss->len, loss->qpn, loss->key);
    memcpy(memory + loss->offset, loss->durable, loss->len);
}

static void assert_survives(PmemTracker *t, const char *text)
{
    g_autofree char *found = NULL;

    pmem_tracker_cut(t, 0, lose, NULL);
    found = g_strndup(memory, strlen(text));
    g_assert_cmpstr(found, ==, text);
}

static void test_losses_name_their_writers(void)
{
    g_autoptr(PmemTracker) t = new_tracker();

    settings.key = 7;
    put(t, 600, "far");
    put(t, 6, "first");
    settings.qpn = 2;
    put(t, 9, "second");
    g_assert_cmpuint(pmem_tracker_unflushed(t), ==, 12);
    assert_survives(t, "................");
    g_assert_cmpstr(losses->str, ==, "6+2:1/7 8+7:2/7 600+3:1/7 ");
}

static void test_a_flush_covers_its_bytes_only(void)
{
    g_autoptr(PmemTracker) t = new_tracker();

    put(t, 0, "0123456789abcdef");
    pmem_tracker_flush(t, 3, 7);
    pmem_tracker_flush(t, 0, 0);
    pmem_tracker_write_back(t, 12, 1);
    sync_now(t);
    g_assert_cmpuint(pmem_tracker_unflushed(t), ==, 8);
    assert_survives(t, "...3456789..c...");
}

static void test_writes_race_a_flush(void)
{
    static const char *const outcomes[] = { "......", "aaaa..", "aabbb." };

    for (int syncs = 0; syncs < 3; syncs++) {
        g_autoptr(PmemTracker) t = new_tracker();

        put(t, 0, "aaaa");
        pmem_tracker_flush(t, 0, 8);
        pmem_tracker_sync_start(t);
        put(t, 2, "bbb");
        pmem_tracker_flush(t, 0, 8);
        put(t, 0, "cccccc");
        pmem_tracker_sync_done(t, syncs > 0);
        if (syncs != 1) {
            sync_now(t);
        }
        assert_survives(t, outcomes[syncs]);
    }
}

static void test_cpu_stores_are_kept(void)
{
    g_autoptr(PmemTracker) t = new_tracker();

    put(t, 0, "aaaaaaaabbbbbbbbcccccccc");
    memory[1] = memory[9] = 'X';
    put(t, 8, "dddddddd");
    assert_survives(t, "aXaaaaaabXbbbbbb........");
}

/* Even when a migration has merged what both wrote to one word */
static void test_a_qp_persists_its_own_writes(void)
{
    g_autoptr(PmemTracker) t = new_tracker();
    uint64_t offset, len;

    settings.by_qp = true;
    put(t, 0, "aaaaaaaaaa");
    g_assert_true(pmem_tracker_flush_qp(t, 1, &offset, &len));
    g_assert_cmpuint(offset, ==, 0);
    g_assert_cmpuint(len, ==, 16);
    g_assert_false(pmem_tracker_flush_qp(t, 2, &offset, &len));
    settings.qpn = 2;
    put(t, 9, "bbbbbbbbbb");
    stream_reload_tracker(t);
    pmem_tracker_flush_qp(t, 1, &offset, &len);
    sync_now(t);
    assert_survives(t, "aaaaaaaaaa..........");
}

static void test_the_oldest_is_evicted(void)
{
    g_autoptr(PmemTracker) t = new_tracker();

    settings.limit = 2 * PMEM_TRACKER_CHUNK;
    put(t, PMEM_TRACKER_CHUNK, "x");
    put(t, 0, "old");
    put(t, PMEM_TRACKER_CHUNK, "y");
    g_assert_cmpuint(pmem_tracker_evicted(t), ==, 0);
    put(t, 2 * PMEM_TRACKER_CHUNK, "z");
    g_assert_cmpuint(pmem_tracker_evicted(t), ==, 3);
    assert_survives(t, "old.");
    g_assert_cmpstr(losses->str, ==, "512+1:1/0 1024+1:1/0 ");
}

static char *cut_with_seed(uint64_t seed, bool backwards)
{
    g_autoptr(PmemTracker) t = new_tracker();
    int kept = 0;

    for (int i = 0; i < SIZE; i += 8) {
        put(t, backwards ? SIZE - 8 - i : i, "xxxxxxxx");
    }
    pmem_tracker_cut(t, seed, lose, NULL);
    for (int i = 0; i < SIZE; i++) {
        g_assert_cmpint(memory[i], ==, memory[i & ~7]);
        kept += memory[i] == 'x';
    }
    g_assert_cmpint(ABS(kept - SIZE / 2), <, SIZE / 10);
    return g_strndup(memory, SIZE);
}

static void test_a_seed_keeps_half_of_the_words(void)
{
    g_autofree char *first = cut_with_seed(1, false);
    g_autofree char *same = cut_with_seed(1, true);
    g_autofree char *other = cut_with_seed(2, false);

    g_assert_cmpstr(same, ==, first);
    g_assert_cmpstr(other, !=, first);
}

static void test_damaged_streams(void)
{
    g_autoptr(PmemTracker) t = new_tracker();
    g_autoptr(PmemTracker) smaller = pmem_tracker_new(memory, SIZE - 8);
    g_autoptr(GByteArray) state = NULL;

    put(t, SIZE - 4, "last");
    state = stream_save(migrate_tracker, t);
    g_assert_nonnull(stream_load(migrate_tracker, smaller, state->data,
                                 state->len));
    for (size_t i = 0; i < state->len; i++) {
        g_assert_nonnull(stream_load(migrate_tracker, t, state->data, i));
        g_assert_cmpuint(pmem_tracker_unflushed(t), ==, 0);
        state->data[i] ^= 0x81;
        stream_load(migrate_tracker, t, state->data, state->len);
        pmem_tracker_cut(t, 0, lose, NULL);
        state->data[i] ^= 0x81;
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tracker/losses-name-their-writers",
                    test_losses_name_their_writers);
    g_test_add_func("/tracker/a-flush-covers-its-bytes-only",
                    test_a_flush_covers_its_bytes_only);
    g_test_add_func("/tracker/writes-race-a-flush", test_writes_race_a_flush);
    g_test_add_func("/tracker/cpu-stores-are-kept", test_cpu_stores_are_kept);
    g_test_add_func("/tracker/a-qp-persists-its-own-writes",
                    test_a_qp_persists_its_own_writes);
    g_test_add_func("/tracker/the-oldest-is-evicted",
                    test_the_oldest_is_evicted);
    g_test_add_func("/tracker/a-seed-keeps-half-of-the-words",
                    test_a_seed_keeps_half_of_the_words);
    g_test_add_func("/tracker/damaged-streams", test_damaged_streams);
    return g_test_run();
}
