/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Lower limits and fewer features, as another NIC has
 */

#include "hw/rdma/roce/verbs/key.h"
#include "hw/rdma/roce/verbs/limits.h"

#define MAX_WR  ((1 << ROCE_MAX_LOG_WR) - 1)

/* The names are ibv_devinfo's. Below the least, Linux cannot use the port. */
static const struct {
    const char *name;
    uint64_t least, most;
} table[RXF_NUM_LIMITS] = {
    [RXF_LIMIT_QP] = { "max_qp", 1, ROCE_MAX_QP },
    [RXF_LIMIT_CQ] = { "max_cq", 1, ROCE_MAX_CQ },
    [RXF_LIMIT_SRQ] = { "max_srq", 0, ROCE_MAX_SRQ },
    [RXF_LIMIT_MR] = { "max_mr", 1, ROCE_MAX_MR },
    [RXF_LIMIT_MW] = { "max_mw", 0, ROCE_MAX_MW },
    [RXF_LIMIT_AH] = { "max_ah", 1, ROCE_MAX_AH },
    [RXF_LIMIT_QP_WR] = { "max_qp_wr", 512, MAX_WR },
    [RXF_LIMIT_SRQ_WR] = { "max_srq_wr", 1, MAX_WR },
    [RXF_LIMIT_CQE] = { "max_cqe", 1280, (1 << ROCE_MAX_LOG_CQE) - 1 },
    [RXF_LIMIT_SEND_SGE] = { "max_sge", 2, ROCE_MAX_SGE },
    [RXF_LIMIT_RECV_SGE] = { "max_recv_sge", 1, ROCE_MAX_SGE },
    [RXF_LIMIT_READ_SGE] = { "max_sge_rd", 1, ROCE_MAX_SGE },
    [RXF_LIMIT_SRQ_SGE] = { "max_srq_sge", 1, ROCE_MAX_SGE },
    [RXF_LIMIT_INLINE] = { "max_inline_data", 0, ROCE_MAX_INLINE },
    [RXF_LIMIT_RD_ATOM] = { "max_qp_rd_atom", 1, ROCE_MAX_RD_ATOMIC },
    [RXF_LIMIT_INIT_RD_ATOM] = { "max_qp_init_rd_atom", 1, ROCE_MAX_RD_ATOMIC },
    [RXF_LIMIT_MESSAGE] = { "max_msg_sz", 4096, ROCE_MAX_MESSAGE },
    [RXF_LIMIT_MR_SIZE] = { "max_mr_size", 4096, ROCE_MAX_MR_SIZE },
    [RXF_LIMIT_ATOMICS] = { "atomic_cap", 0, 1 },
    [RXF_LIMIT_FLUSH] = { "flush", 0, 1 },
    [RXF_LIMIT_ATOMIC_WRITE] = { "atomic_write", 0, 1 },
    [RXF_LIMIT_UC] = { "uc", 0, 1 },
    [RXF_LIMIT_UD] = { "ud", 0, 1 },
    [RXF_LIMIT_PAGING] = { "odp", 0, 1 },
};

static bool parse_one(RoceLimits *limits, char *name, RxfError *err)
{
    char *number = strchr(name, '=');
    uint64_t value;
    int i = 0;

    if (!number ||
        !g_ascii_string_to_unsigned(number + 1, 10, 0, UINT64_MAX, &value,
                                    NULL)) {
        return rxf_fail(err, "'%s' is not NAME=NUMBER", name);
    }
    *number = '\0';
    while (i < RXF_NUM_LIMITS && strcmp(name, table[i].name)) {
        i++;
    }
    if (i == RXF_NUM_LIMITS) {
        return rxf_fail(err, "there is no limit named '%s'", name);
    }
    if (value < table[i].least) {
        return rxf_fail(err, "%s is %" PRIu64 ", and must be at least %" PRIu64,
                        name, value, table[i].least);
    }
    limits->less[i] = table[i].most - MIN(value, table[i].most);
    return true;
}

bool roce_limits_parse(RoceLimits *limits, const char *text, RxfError *err)
{
    g_auto(GStrv) words = g_strsplit_set(text, " ,", -1);

    *limits = (RoceLimits) { 0 };
    for (char **word = words; *word; word++) {
        if (**word && !parse_one(limits, *word, err)) {
            return false;
        }
    }
    return true;
}

void roce_limits_apply(RoceVerbs *verbs, const RoceLimits *limits)
{
    for (int i = 0; i < RXF_NUM_LIMITS; i++) {
        verbs->limits[i] = table[i].most - limits->less[i];
    }
}

bool roce_limit_refuse(const RoceVerbs *verbs, enum rxf_limit limit,
                       uint64_t value, RxfError *err)
{
    if (limit >= RXF_LIMIT_ATOMICS || limit <= RXF_LIMIT_AH) {
        return rxf_fail(err, "the limit %s is %" PRIu64, table[limit].name,
                        verbs->limits[limit]);
    }
    return rxf_fail(err, "%" PRIu64 " is more than the limit %s, which is %"
                    PRIu64, value, table[limit].name, verbs->limits[limit]);
}

static RoceStatus needs(RoceVerbs *verbs, enum rxf_limit feature, RxfError *err)
{
    return roce_limit_allows(verbs, feature, 1, err) ? RXF_OK
                                                     : RXF_ERR_UNSUPPORTED;
}

static RoceStatus check_depths(RoceVerbs *verbs, const struct rxf_qp_attr *attr,
                               RxfError *err)
{
    uint32_t mask = le32toh(attr->mask);

    return (!(mask & RXF_QP_MAX_RD_ATOMIC) ||
            roce_limit_allows(verbs, RXF_LIMIT_INIT_RD_ATOM,
                              attr->max_rd_atomic, err)) &&
           (!(mask & RXF_QP_MAX_DEST_RD_ATOMIC) ||
            roce_limit_allows(verbs, RXF_LIMIT_RD_ATOM,
                              attr->max_dest_rd_atomic, err))
           ? RXF_OK : RXF_ERR_INVALID;
}

RoceStatus roce_limits_check(RoceVerbs *verbs, const struct rxf_command *cmd,
                             RxfError *err)
{
    switch (cmd->opcode) {
    case RXF_CMD_CREATE_SRQ:
        return needs(verbs, RXF_LIMIT_SRQ, err);
    case RXF_CMD_CREATE_KEY:
        if (cmd->key.on_demand && needs(verbs, RXF_LIMIT_PAGING, err)) {
            return RXF_ERR_UNSUPPORTED;
        }
        return cmd->key.type == RXF_KEY_WINDOW_1 ||
               cmd->key.type == RXF_KEY_WINDOW_2
               ? needs(verbs, RXF_LIMIT_MW, err) :
               le32toh(cmd->key.access) & ROCE_ACCESS_FLUSH
               ? needs(verbs, RXF_LIMIT_FLUSH, err) : RXF_OK;
    case RXF_CMD_CREATE_QP:
        return cmd->qp.type == RXF_QPT_UC ? needs(verbs, RXF_LIMIT_UC, err) :
               cmd->qp.type == RXF_QPT_UD ? needs(verbs, RXF_LIMIT_UD, err) :
               RXF_OK;
    case RXF_CMD_MODIFY_QP:
        return check_depths(verbs, &cmd->qp_attr, err);
    default:
        return RXF_OK;
    }
}
