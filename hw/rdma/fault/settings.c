/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault settings as users write them
 */

#include "hw/rdma/base/status.h"
#include "hw/rdma/fault/settings.h"

#define SETTING(name, type, field, help) \
    { name, RXF_FAULT_##type, offsetof(RxfFaults, field), help }

const RxfFaultSetting rxf_fault_settings[] = {
    SETTING("drop", CHANCE, drop, "Chance that a RoCE frame is lost"),
    SETTING("duplicate", CHANCE, duplicate, "Chance that it is sent twice"),
    SETTING("reorder", CHANCE, reorder, "Chance that later ones overtake it"),
    SETTING("corrupt", CHANCE, corrupt, "Chance that one of its bits flips"),
    SETTING("delay", DURATION, delay_ns, "Time that it spends on the way"),
    SETTING("jitter", DURATION, jitter_ns, "Most that is added to that time"),
    SETTING("rate", RATE, rate, "Speed of the link, for all traffic"),
    SETTING("rnr", CHANCE, rnr, "Chance that a posted receive is not found"),
    SETTING("persist-fail", CHANCE, persist_fail,
            "Chance that a persistent FLUSH fails"),
    SETTING("persist-delay", DURATION, persist_delay_ns,
            "Time added to a persistent FLUSH"),
    SETTING("fail", VERB, fail, "A verb that fails when programs call it"),
    SETTING("status", STATUS, status, "An error for programs' send requests"),
    SETTING("chance", COMPLEMENT, miss_chance,
            "Chance that fail or status strikes"),
    SETTING("seed", NUMBER, seed, "Seed for all chances"),
    SETTING("opcode", OPCODE, opcode, "Hit only frames or requests of a kind"),
    SETTING("qp", NUMBER, qp, "Hit only this QP"),
    SETTING("peer", MAC, peer, "Hit only what is for this MAC address"),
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

static const char *const verb_names[RXF_NUM_VERBS] = {
    [RXF_VERB_NONE] = "none",
    [RXF_VERB_REG_MR] = "reg_mr",
    [RXF_VERB_REREG_MR] = "rereg_mr",
    [RXF_VERB_ALLOC_MW] = "alloc_mw",
    [RXF_VERB_CREATE_CQ] = "create_cq",
    [RXF_VERB_RESIZE_CQ] = "resize_cq",
    [RXF_VERB_CREATE_SRQ] = "create_srq",
    [RXF_VERB_CREATE_QP] = "create_qp",
    [RXF_VERB_MODIFY_QP] = "modify_qp",
    [RXF_VERB_CREATE_AH] = "create_ah",
    [RXF_VERB_ATTACH_MCAST] = "attach_mcast",
    [RXF_VERB_POST_SEND] = "post_send",
    [RXF_VERB_POST_RECV] = "post_recv",
    [RXF_VERB_POST_SRQ_RECV] = "post_srq_recv",
};

static const struct {
    const char *const *names;
    size_t count;
} choices[] = {
    [RXF_FAULT_OPCODE] = { opcode_names, RXF_NUM_AIMS },
    [RXF_FAULT_VERB] = { verb_names, RXF_NUM_VERBS },
    [RXF_FAULT_STATUS] = { rxf_wc_status_names, RXF_NUM_WC_STATUSES },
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

static const Unit rate_units[] = {
    { "k", 1e3 }, { "M", 1e6 }, { "G", 1e9 }, { "T", 1e12 }, { 0 }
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

/* A capital B means bytes to some, and bits to others */
static bool parse_rate(const char *text, uint64_t *value)
{
    g_autoptr(GRegex) bits = g_regex_new("((?i:bits?(/s)?)|b(ps|/s)?)$",
                                         G_REGEX_RAW, 0, NULL);
    g_autofree char *number = g_regex_replace(bits, text, -1, 0, "", 0, NULL);
    uint64_t rate;

    if (!number || !parse_quantity(number, rate_units, RXF_MAX_RATE, &rate) ||
        (rate && rate < RXF_MIN_RATE)) {
        return false;
    }
    *value = rate;
    return true;
}

static bool parse_mac(const char *text, uint64_t *value)
{
    bool any = !g_ascii_strcasecmp(text, "any");

    if (!any && !g_regex_match_simple("^([[:xdigit:]]{2}(:(?!$)|$)){6}$", text,
                                      G_REGEX_RAW, 0)) {
        return false;
    }
    *value = 0;
    for (int i = 0; !any && i < ROCE_MAC_LEN; i++) {
        *value = *value << 8 | g_ascii_strtoull(text + 3 * i, NULL, 16);
    }
    return true;
}

static char *format_mac(uint64_t mac)
{
    GString *text = g_string_new(mac ? "" : "any");

    for (int shift = 40; mac && shift >= 0; shift -= 8) {
        g_string_append_printf(text, "%02x%s", (uint8_t)(mac >> shift),
                               shift ? ":" : "");
    }
    return g_string_free(text, false);
}

static bool parse_number(const char *text, uint64_t *value)
{
    bool hex = !g_ascii_strncasecmp(text, "0x", 2);

    return g_ascii_string_to_unsigned(text + 2 * hex, hex ? 16 : 10, 0,
                                      G_MAXUINT64, value, NULL);
}

/* Whatever its case and separators, and with or without libibverbs' prefix */
static char *plain_name(const char *name)
{
    char *plain = g_strdelimit(g_ascii_strdown(name, -1), "_ ", '-');
    size_t prefix = g_str_has_prefix(plain, "ibv-wc-") ? 7 :
                    g_str_has_prefix(plain, "ibv-") ? 4 : 0;

    return memmove(plain, plain + prefix, strlen(plain + prefix) + 1);
}

static char *parse_name(const char *text, RxfFaultType type, uint64_t *value)
{
    g_autoptr(GString) expected = g_string_new("one of:");
    g_autofree char *wanted = plain_name(text);

    for (size_t i = 0; i < choices[type].count; i++) {
        const char *name = choices[type].names[i];
        g_autofree char *plain = name ? plain_name(name) : NULL;

        /* Zero turns any fault off */
        if (name && (!strcmp(plain, wanted) || (!i && !strcmp(wanted, "0")))) {
            *value = i;
            return NULL;
        }
        if (name) {
            g_string_append_printf(expected, " %s", name);
        }
    }
    return g_strdup(expected->str);
}

/* It is its own inverse */
static uint64_t as_stored(const RxfFaultSetting *setting, uint64_t chance)
{
    return setting->type == RXF_FAULT_COMPLEMENT ? RXF_CERTAIN - chance
                                                 : chance;
}

char *rxf_fault_parse(RxfFaults *faults, const RxfFaultSetting *setting,
                      const char *text)
{
    uint64_t *value = G_STRUCT_MEMBER_P(faults, setting->offset);
    g_autofree char *word = g_strstrip(g_strdup(text));

    switch (setting->type) {
    case RXF_FAULT_CHANCE:
    case RXF_FAULT_COMPLEMENT:
        if (!parse_chance(word, value)) {
            return g_strdup("a chance from 0.0001% to 100%, such as 1% or "
                            "0.01");
        }
        *value = as_stored(setting, *value);
        return NULL;
    case RXF_FAULT_DURATION:
        return parse_quantity(word, duration_units, RXF_MAX_DELAY_NS, value)
               ? NULL : g_strdup("a time of up to 10s, in ns, us, ms or s");
    case RXF_FAULT_RATE:
        return parse_rate(word, value) ? NULL :
               g_strdup("from 100kbit to 1Tbit a second, such as 25Gbit, or 0");
    case RXF_FAULT_MAC:
        return parse_mac(word, value) ? NULL :
               g_strdup("a MAC address, or any");
    case RXF_FAULT_NUMBER:
        return parse_number(word, value) ? NULL : g_strdup("a whole number");
    default:
        return parse_name(word, setting->type, value);
    }
}

char *rxf_fault_format(const RxfFaults *faults,
                       const RxfFaultSetting *setting)
{
    uint64_t value = G_STRUCT_MEMBER(uint64_t, faults, setting->offset);

    switch (setting->type) {
    case RXF_FAULT_CHANCE:
    case RXF_FAULT_COMPLEMENT:
        return g_strdup_printf("%g%%", as_stored(setting, value) * 100.0 /
                                       RXF_CERTAIN);
    case RXF_FAULT_DURATION:
        return g_strdup_printf("%.11gms", value / 1e6);
    case RXF_FAULT_RATE:
        return g_strdup_printf("%.13gMbit", value / 1e6);
    case RXF_FAULT_MAC:
        return format_mac(value);
    case RXF_FAULT_NUMBER:
        return g_strdup_printf("%" PRIu64, value);
    default:
        return g_strdup(choices[setting->type].names[value]);
    }
}
