/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Mutations that keep an input's structure
 */

#include "fuzz.h"

static size_t below(GRand *rand, size_t limit)
{
    return g_rand_int_range(rand, 0, limit);
}

/* Changes bytes, and moves none of those around them */
static void mutate_in_place(uint8_t *data, size_t len, GRand *rand)
{
    size_t at = below(rand, len);
    size_t span = 1 + below(rand, 8);

    span = MIN(span, len - at);
    LLVMFuzzerMutate(data + at, span, span);
}

static void mutate_step(uint8_t *step, GRand *rand)
{
    Patch *patch = (Patch *)(step + offsetof(Step, patches)) + below(rand, 2);

    switch (below(rand, 6)) {
    case 0:
        mutate_in_place(step, sizeof(Step), rand);
        break;
    case 1:
        *patch = (Patch) { below(rand, 256), 1 << below(rand, 4), { 0 } };
        memset(patch->bytes, below(rand, 2) ? 0xff : 0, sizeof(patch->bytes));
        LLVMFuzzerMutate(patch->bytes, patch->len, patch->len);
        break;
    case 2 ... 3:
        /* Most fields choose among a few things */
        step[below(rand, offsetof(Step, patches))] = below(rand, 16);
        break;
    default:
        mutate_in_place(step, offsetof(Step, patches), rand);
    }
}

/* Steps are added and removed whole, so that the rest keep their meaning */
size_t mutate_steps(uint8_t *data, size_t len, size_t max, GRand *rand)
{
    size_t count = len / sizeof(Step), choice = below(rand, 8);
    uint8_t *step, *end = data + count * sizeof(Step);
    Step copy;

    if (!count) {
        return LLVMFuzzerMutate(data, len, max);
    }
    step = data + below(rand, count) * sizeof(Step);
    if (choice == 0 && count > 1) {
        memmove(step, step + sizeof(Step), end - step - sizeof(Step));
        return (count - 1) * sizeof(Step);
    }
    if (choice <= 3 && count < MIN(max / sizeof(Step), MAX_STEPS)) {
        memcpy(&copy, data + below(rand, count) * sizeof(Step), sizeof(copy));
        if (choice > 1) {
            copy.action = below(rand, 2 * NUM_ACTIONS);
            copy.opcode = below(rand, RXF_WR_FAST_REG + 1);
        }
        step += sizeof(Step);
        memmove(step + sizeof(Step), step, end - step);
        memcpy(step, &copy, sizeof(copy));
        return (count + 1) * sizeof(Step);
    }
    mutate_step(step, rand);
    return len;
}

typedef struct Sampler {
    uint8_t *next, *end;
    GRand *rand;
    size_t weight;
    uint8_t *field;
    size_t field_len;
} Sampler;

/* Most bytes of a stream are padding, and most checks are on its numbers */
static bool sample_field(void *opaque, void *buf, size_t len)
{
    Sampler *s = opaque;
    size_t weight = len > sizeof(uint64_t) ? 12 : 1;

    if (len > (size_t)(s->end - s->next)) {
        return false;
    }
    s->weight += weight;
    if (below(s->rand, s->weight) < weight) {
        s->field = s->next;
        s->field_len = len;
    }
    memcpy(buf, s->next, len);
    s->next += len;
    return true;
}

/* The loader itself says where the fields are */
static void mutate_field(uint8_t *data, size_t len, GRand *rand)
{
    Sampler s = { data + STREAM_START, data + len, rand, 0,
                  data + STREAM_START, 1 };
    g_autoptr(Rig) rig = rig_new((const Step *)data);

    migrate_nic(rig->nic, &(RxfStream) { true, sample_field, &s, NULL, 0 });
    if (below(rand, 2)) {
        mutate_in_place(s.field, s.field_len, rand);
    } else {
        /* A structure's numbers come before its padding */
        size_t at = s.field_len > sizeof(uint64_t)
                    ? below(rand, 1 + below(rand, s.field_len)) : 0;

        s.field[at] += g_rand_int_range(rand, -12, 13);
    }
}

size_t mutate_stream(uint8_t *data, size_t len, size_t max, GRand *rand)
{
    size_t choice = below(rand, 16);

    if (len <= STREAM_START) {
        return LLVMFuzzerMutate(data, len, max);
    }
    if (choice == 0) {
        return STREAM_START + LLVMFuzzerMutate(data + STREAM_START,
                                               len - STREAM_START,
                                               max - STREAM_START);
    }
    if (choice <= 6) {
        mutate_step(data + below(rand, STREAM_STEPS) * sizeof(Step), rand);
    } else {
        mutate_field(data, len, rand);
    }
    return len;
}
