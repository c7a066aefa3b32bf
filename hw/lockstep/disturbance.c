/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: which occasions are disturbed, and for how long
 *
 * Disturbances can hide each other, so each seed has its own mix of them. The
 * chance falls with an occasion's number: a verb that is called once matters as
 * much as one that is called a million times, and a long run must not be slowed
 * so much that its own timeouts expire.
 */

#include <inttypes.h>

#include "hw/lockstep/disturbance.h"
#include "hw/rdma/base/random.h"

#define US              INT64_C(1000)
#define CERTAIN         (1 << 20)
/* The chance does not fall below a floor until so many have been chosen */
#define MAX_ON_FLOOR    128
#define MAX_STALL_SHIFT 15

struct Disturber {
    uint64_t seed;
    unsigned node;
    GHashTable *only;           /* NULL if all are allowed */
    GHashTable *counts;
    unsigned chosen;
};

typedef struct Range {
    int64_t shortest_ns;
    unsigned doublings;
} Range;

/* A busy scheduler, an SMI or a hypervisor, and a switch's pause frames */
static const Range ranges[DISTURB_NUM_KINDS] = {
    [DISTURB_THREAD] = { 20 * US, 10 },
    [DISTURB_CPU] = { 16 * US, 9 },
    [DISTURB_LINK] = { 4 * US, 8 },
};

Disturber *disturber_new(uint64_t seed, unsigned node, const char *which)
{
    Disturber *disturber = g_new0(Disturber, 1);

    disturber->seed = seed;
    disturber->node = node;
    disturber->counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                              g_free);
    if (!g_str_equal(which, "all")) {
        g_autofree char **words = g_strsplit(which, ",", -1);

        disturber->only = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                NULL);
        for (char **word = words; *word; word++) {
            g_hash_table_add(disturber->only, *word);
        }
    }
    return disturber;
}

void disturber_free(Disturber *disturber)
{
    g_clear_pointer(&disturber->only, g_hash_table_destroy);
    g_hash_table_destroy(disturber->counts);
    g_free(disturber);
}

static uint64_t count(Disturber *disturber, const char *name)
{
    uint64_t *number = g_hash_table_lookup(disturber->counts, name);

    if (!number) {
        number = g_new0(uint64_t, 1);
        g_hash_table_insert(disturber->counts, g_strdup(name), number);
    }
    return ++*number;
}

static uint64_t chance(const Disturber *disturber, DisturbanceKind kind,
                       uint64_t number)
{
    static const unsigned weights[][4] = {
        [DISTURB_THREAD] = { CERTAIN / 4, CERTAIN / 2, CERTAIN, 4 * CERTAIN },
        [DISTURB_CPU] = { 0, 0, CERTAIN / 2, 2 * CERTAIN },
        [DISTURB_LINK] = { 0, CERTAIN / 2, 2 * CERTAIN, 8 * CERTAIN },
    };
    static const unsigned floors[] = { 0, 0, CERTAIN / 256, CERTAIN / 32 };
    uint64_t mix = rxf_random(disturber->seed, kind);
    unsigned weight = weights[kind][mix % 4];
    unsigned floor = weight && disturber->chosen < MAX_ON_FLOOR
                     ? floors[mix / 4 % 4] : 0;

    return CLAMP(weight / (number + 3), floor, CERTAIN / 2);
}

static bool is_listed(const Disturber *disturber, const char *name,
                      uint64_t number)
{
    char word[64];

    g_snprintf(word, sizeof(word), "%s=%" PRIu64, name, number);
    return g_hash_table_contains(disturber->only, word);
}

/* Each doubling is as likely as the next */
static int64_t spread(uint64_t dice, int64_t least, unsigned doublings)
{
    int64_t base = least << dice % doublings;

    return base + (dice >> 16) % base;
}

bool disturber_choose(Disturber *disturber, DisturbanceKind kind,
                      const char *name, Disturbance *choice)
{
    uint64_t stream, dice, number;

    if (disturber->only && !g_hash_table_size(disturber->only)) {
        return false;
    }
    number = count(disturber, name);
    stream = rxf_random(disturber->seed, (uint64_t)g_str_hash(name) << 32 |
                                         disturber->node);
    dice = rxf_random(stream, number);
    if (disturber->only ? !is_listed(disturber, name, number)
                        : dice % CERTAIN >= chance(disturber, kind, number)) {
        return false;
    }
    disturber->chosen++;
    *choice = (Disturbance) {
        .number = number,
        .ns = spread(rxf_random(dice, 0), ranges[kind].shortest_ns,
                     ranges[kind].doublings),
        .after_ns = spread(rxf_random(dice, 1), 1, MAX_STALL_SHIFT),
    };
    return true;
}
