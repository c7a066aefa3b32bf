/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The targets, as libFuzzer sees them
 *
 * usage: fuzz --target=NAME [--seeds=FOLDER] [--log] [libFuzzer's arguments]
 */

#include <stdlib.h>

#include "fuzz.h"
#include "hw/rdma/roce/transport/control.h"

#define BIT(action) (1u << DO_##action)
#define ALL_ACTIONS (~0u)
#define BACKGROUND  (BIT(FRAME) | BIT(SEND) | BIT(RECV) | BIT(POLL) | \
                     BIT(WAIT) | BIT(SYNC) | BIT(WIRE) | BIT(UNMAP) | \
                     BIT(FAULTS) | BIT(MIGRATE) | BIT(PROBE) | BIT(PAGING))

typedef struct Target {
    const char *name;
    void (*run)(const uint8_t *data, size_t len);
    void (*seeds)(SeedFunc *emit);
    size_t (*mutate)(uint8_t *data, size_t len, size_t max, GRand *rand);
} Target;

static const Target *target;
static const char *seed_folder;
static bool logging;

static Rig *play(const uint8_t *data, size_t len, unsigned actions,
                 Action usual)
{
    size_t count = CLAMP(len / sizeof(Step), 1, MAX_STEPS);
    Step steps[MAX_STEPS] = { 0 };
    Rig *rig;

    memcpy(steps, data, MIN(len, sizeof(steps)));
    rig = rig_new(steps);
    rig->world->verbose = logging;
    rig_populate(rig, steps);
    audit_start(rig);
    steps_play(rig, steps + 1, count - 1, actions, usual);
    return rig;
}

static void run_frames(const uint8_t *data, size_t len)
{
    g_autoptr(Rig) rig = play(data, len, BACKGROUND, DO_FRAME);

    rig_check_bystander(rig);
}

static void run_rings(const uint8_t *data, size_t len)
{
    g_autoptr(Rig) rig = play(data, len, BACKGROUND | BIT(SCRIBBLE) |
                              BIT(CONTEXT), DO_SEND);

    rig_check_bystander(rig);
}

static void run_admin(const uint8_t *data, size_t len)
{
    g_autoptr(Rig) rig = play(data, len, ALL_ACTIONS, DO_COMMAND);

    rig_migrate(rig);
}

static void run_migration(const uint8_t *data, size_t len)
{
    Step steps[STREAM_STEPS];
    g_autoptr(Rig) rig = NULL;
    const char *error;

    if (len < STREAM_START) {
        return;
    }
    memcpy(steps, data, STREAM_START);
    rig = rig_new(steps);
    rig->world->verbose = logging;
    audit_start(rig);
    error = stream_load(migrate_nic, rig->nic, data + STREAM_START,
                        len - STREAM_START);
    if (error) {
        audit_empty(rig);
        return;
    }
    audit_objects(rig);
    steps_play(rig, steps + 1, STREAM_STEPS - 1, ALL_ACTIONS, DO_FRAME);
    rig_migrate(rig);
}

/* What is refused changes nothing, and what is taken can be written back */
static void run_settings(const uint8_t *data, size_t len)
{
    g_autofree char *text = g_strndup((const char *)data, len);

    for (const RxfFaultSetting *it = rxf_fault_settings; it->name; it++) {
        RxfFaults first = { 0 }, second = { 0 };
        g_autofree char *refusal = rxf_fault_parse(&first, it, text);
        g_autofree char *shown = rxf_fault_format(&first, it);

        if (!refusal) {
            g_assert_null(rxf_fault_parse(&second, it, shown));
        }
        g_assert_cmpmem(&first, sizeof(first), &second, sizeof(second));
    }
}

static void write_seed(const void *data, size_t len)
{
    static unsigned count;
    g_autofree char *path = g_strdup_printf("%s/seed-%03u", seed_folder,
                                            count++);
    GError *error = NULL;

    g_file_set_contents_full(path, data, len, G_FILE_SET_CONTENTS_NONE, 0644,
                             &error);
    g_assert_no_error(error);
}

/* A small stream gives each of its bytes more of the mutations */
static void keep_one_qp(Rig *rig, const RoceQp *kept)
{
    g_autoptr(GList) qps = roce_objects(rig->verbs, ROCE_KIND_QP);

    for (GList *link = qps; link; link = link->next) {
        RoceObject *qp = link->data;

        if (qp != &kept->obj && !qp->users) {
            roce_conn_destroy(qp);
        }
    }
}

/* Cuts a conversation in two, and puts the saved state in place of its start */
static void write_stream_seed(const void *data, size_t len)
{
    const Step *steps = data;
    size_t count = len / sizeof(Step), played = count / 2 + 1;
    g_autoptr(Rig) rig = play(data, played * sizeof(Step), ALL_ACTIONS,
                              DO_FRAME);
    g_autoptr(GByteArray) input = NULL;
    Step rest[STREAM_STEPS] = { steps[0] };

    for (size_t i = 1; i < STREAM_STEPS; i++) {
        rest[i] = played + i - 1 < count ? steps[played + i - 1]
                                         : (Step) { .action = DO_WAIT };
        rest[i].object = 0;
    }
    keep_one_qp(rig, rig_pick(rig, ROCE_KIND_QP, steps[played - 1].object));
    input = stream_save(migrate_nic, rig->nic);
    g_byte_array_prepend(input, (void *)rest, sizeof(rest));
    write_seed(input->data, input->len);
}

static void seeds_of_streams(SeedFunc *emit)
{
    seeds_of_steps(write_stream_seed);
}

static const Target targets[] = {
    { "frames", run_frames, seeds_of_steps, mutate_steps },
    { "admin", run_admin, seeds_of_steps, mutate_steps },
    { "rings", run_rings, seeds_of_steps, mutate_steps },
    { "migration", run_migration, seeds_of_streams, mutate_stream },
    { "settings", run_settings, seeds_of_settings, NULL },
    { "link", run_link, seeds_of_link, NULL },
};

/* libFuzzer leaves alone what begins with two dashes */
static const char *option(char **argv, const char *prefix)
{
    while (*argv && !g_str_has_prefix(*argv, prefix)) {
        argv++;
    }
    return *argv ? *argv + strlen(prefix) : NULL;
}

/* g_error() would raise SIGTRAP, for which libFuzzer saves no input */
static void abort_with(const char *domain, GLogLevelFlags level,
                       const char *message, void *unused)
{
    g_printerr("ERROR: %s\n", message);
    abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    g_log_set_default_handler(abort_with, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (!g_strcmp0(option(*argv, "--target="), targets[i].name)) {
            target = &targets[i];
        }
    }
    if (!target) {
        g_printerr("--target=NAME is missing, or names no target\n");
        exit(EXIT_FAILURE);
    }
    logging = option(*argv, "--log");
    seed_folder = option(*argv, "--seeds=");
    if (seed_folder) {
        target->seeds(write_seed);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    target->run(data, len);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max,
                               unsigned seed)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);

    return target->mutate ? target->mutate(data, len, max, rand)
                          : LLVMFuzzerMutate(data, len, max);
}
