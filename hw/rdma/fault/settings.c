/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault settings as users write them
 */

#include "hw/rdma/fault/settings.h"

#define SETTING(name, type, field, help) \
    { name, RXF_FAULT_##type, offsetof(RxfFaults, field), help }

const RxfFaultSetting rxf_fault_settings[] = {
    SETTING("drop", CHANCE, drop, "Chance that a RoCE frame is lost"),
    SETTING("duplicate", CHANCE, duplicate, "Chance that it is sent twice"),
    SETTING("reorder", CHANCE, reorder, "Chance that later ones overtake it"),
    SETTING("corrupt", CHANCE, corrupt, "Chance that one of its bits flips"),
    SETTING("delay", DURATION, delay_ns, "Time that it spends on the way"),
    SETTING("rnr", CHANCE, rnr, "Chance that a posted receive is not found"),
    SETTING("persist-fail", CHANCE, persist_fail,
            "Chance that a persistent FLUSH fails"),
    SETTING("persist-delay", DURATION, persist_delay_ns,
            "Time added to a persistent FLUSH"),
    SETTING("seed", NUMBER, seed, "Seed for all chances"),
    SETTING("opcode", OPCODE, opcode, "Hit only frames of this kind"),
    SETTING("qp", NUMBER, qp, "Hit only this QP"),
    SETTING("nth", NUMBER, nth, "Hit only the Nth occasion that matches"),
    { 0 }
};

static const char *const opcode_names[RXF_NUM_AIMS] = {
    [ROCE_OP_RESERVED] = "any",
    [ROCE_OP_SEND] = "send",
    [ROCE_OP_WRITE] = "write",
    [ROCE_OP_READ] = "read",
    [ROCE_OP_COMPARE_SWAP] = "compare-swap",
    [ROCE_OP_FETCH_ADD] = "fetch-add",
    [ROCE_OP_FLUSH] = "flush",
    [ROCE_OP_ATOMIC_WRITE] = "atomic-write",
    [ROCE_OP_READ_RESPONSE] = "read-response",
    [ROCE_OP_ACK] = "ack",
    [ROCE_OP_ATOMIC_ACK] = "atomic-ack",
    [RXF_AIM_FLUSH_RESPONSE] = "flush-response",
    [RXF_AIM_ATOMIC_WRITE_RESPONSE] = "atomic-write-response",
};

typedef struct Unit {
    const char *suffix;
    double scale;
} Unit;

static const Unit chance_units[] = {
    { "%", RXF_CERTAIN / 100 }, { "", RXF_CERTAIN }, { 0 }
};

static const Unit duration_units[] = {
    { "ns", 1 }, { "us", 1e3 }, { "\u00b5s", 1e3 }, { "\u03bcs", 1e3 },
    { "ms", 1e6 }, { "s", 1e9 }, { 0 }
};

static bool parse_quantity(const char *text, const Unit *unit, uint64_t max,
                           uint64_t *value)
{
    char *end;
    double number = g_ascii_strtod(text, &end);

    if (end == text || !(number >= 0)) {
        return false;
    }
    end += strspn(end, " ");
    while (unit->suffix && g_ascii_strcasecmp(end, unit->suffix)) {
        unit++;
    }
    /* Zero alone needs no unit */
    if (!unit->suffix && (number > 0 || *end)) {
        return false;
    }
    number *= unit->scale;
    if (number > max || (number > 0 && number < 0.5)) {
        return false;
    }
    *value = number + 0.5;
    return true;
}

/* drop=1 could mean 1% or all, so a bare number has to be a fraction */
static bool parse_chance(const char *text, uint64_t *value)
{
    return strcmp(text, "1") &&
           parse_quantity(text, chance_units, RXF_CERTAIN, value);
}

static bool parse_number(const char *text, uint64_t *value)
{
    bool hex = !g_ascii_strncasecmp(text, "0x", 2);

    return g_ascii_string_to_unsigned(text + 2 * hex, hex ? 16 : 10, 0,
                                      G_MAXUINT64, value, NULL);
}

static char *parse_opcode(char *text, uint64_t *value)
{
    GString *expected;

    g_strdelimit(text, "_ ", '-');
    for (int i = 0; i < RXF_NUM_AIMS; i++) {
        if (!g_ascii_strcasecmp(text, opcode_names[i])) {
            *value = i;
            return NULL;
        }
    }
    expected = g_string_new("one of:");
    for (int i = 0; i < RXF_NUM_AIMS; i++) {
        g_string_append_printf(expected, " %s", opcode_names[i]);
    }
    return g_string_free(expected, false);
}

char *rxf_fault_parse(RxfFaults *faults, const RxfFaultSetting *setting,
                      const char *text)
{
    uint64_t *value = G_STRUCT_MEMBER_P(faults, setting->offset);
    g_autofree char *word = g_strstrip(g_strdup(text));

    switch (setting->type) {
    case RXF_FAULT_CHANCE:
        return parse_chance(word, value) ? NULL :
               g_strdup("a chance from 0.0001% to 100%, such as 1% or 0.01");
    case RXF_FAULT_DURATION:
        return parse_quantity(word, duration_units, RXF_MAX_DELAY_NS, value)
               ? NULL : g_strdup("a time of up to 10s, in ns, us, ms or s");
    case RXF_FAULT_NUMBER:
        return parse_number(word, value) ? NULL : g_strdup("a whole number");
    default:
        return parse_opcode(word, value);
    }
}

char *rxf_fault_format(const RxfFaults *faults,
                       const RxfFaultSetting *setting)
{
    uint64_t value = G_STRUCT_MEMBER(uint64_t, faults, setting->offset);

    switch (setting->type) {
    case RXF_FAULT_CHANCE:
        return g_strdup_printf("%g%%", value * 100.0 / RXF_CERTAIN);
    case RXF_FAULT_DURATION:
        return g_strdup_printf("%.11gms", value / 1e6);
    case RXF_FAULT_NUMBER:
        return g_strdup_printf("%" PRIu64, value);
    default:
        return g_strdup(opcode_names[value]);
    }
}
