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
    [RXF_LIMIT_DM_SIZE] = { "max_dm_size", 0, ROCE_MAX_DM_SIZE },
    [RXF_LIMIT_SQ_SIZE] = { "max_sq_size", 4096, UINT32_MAX },
    [RXF_LIMIT_ATOMICS] = { "atomic_cap", 0, 1 },
    [RXF_LIMIT_FLUSH] = { "flush", 0, 1 },
    [RXF_LIMIT_ATOMIC_WRITE] = { "atomic_write", 0, 1 },
    [RXF_LIMIT_UC] = { "uc", 0, 1 },
    [RXF_LIMIT_UD] = { "ud", 0, 1 },
    [RXF_LIMIT_PAGING] = { "odp", 0, 1 },
    [RXF_LIMIT_UC_PAGING] = { "odp_uc", 0, 1 },
    [RXF_LIMIT_UD_RQ_PAGING] = { "odp_ud_recv", 0, 1 },
    [RXF_LIMIT_TIMESTAMPS] = { "timestamps", 0, 1 },
    [RXF_LIMIT_IGNORE_OVERRUN] = { "ignore_overrun", 0, 1 },
    [RXF_LIMIT_MODERATION] = { "cq_moderation", 0, 1 },
    [RXF_LIMIT_MODIFY_KEY] = { "rereg_mr", 0, 1 },
    [RXF_LIMIT_XRC] = { "xrc", 0, 1 },
    [RXF_LIMIT_DMABUF] = { "dmabuf", 0, 1 },
    [RXF_LIMIT_WC_LIDS] = { "wc_lids", 0, 1 },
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
    if (table[limit].most == 1 || limit <= RXF_LIMIT_AH) {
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

static RoceStatus needs_if(RoceVerbs *verbs, bool wanted,
                           enum rxf_limit feature, RxfError *err)
{
    return wanted ? needs(verbs, feature, err) : RXF_OK;
}

/* As mlx5's provider lays it out: 64-byte blocks, with room for any opcode */
static uint64_t send_queue_size(const struct rxf_qp_init_attr *attr)
{
    uint32_t header = attr->type == RXF_QPT_UD ? 64 :
                      attr->type == RXF_QPT_XRC_INI ? 208 : 192;
    uint32_t inlined = attr->max_inline ? 4 + le16toh(attr->max_inline) : 0;
    uint32_t sges = le16toh(attr->max_send_sge) * sizeof(struct rxf_sge);
    uint64_t blocks = (header + MAX(inlined, sges) + 63) / 64;

    return le32toh(attr->max_send_wr) * blocks * 64;
}

static RoceStatus check_qp(RoceVerbs *verbs,
                           const struct rxf_qp_init_attr *attr, RxfError *err)
{
    if (!roce_limit_allows(verbs, RXF_LIMIT_SQ_SIZE, send_queue_size(attr),
                           err)) {
        return RXF_ERR_INVALID;
    }
    return needs_if(verbs, attr->type == RXF_QPT_UC, RXF_LIMIT_UC, err) ?:
           needs_if(verbs, attr->type == RXF_QPT_UD, RXF_LIMIT_UD, err) ?:
           needs_if(verbs, attr->type == RXF_QPT_XRC_INI ||
                           attr->type == RXF_QPT_XRC_TGT, RXF_LIMIT_XRC, err);
}

/* For the parts of @attr that @change names */
static RoceStatus check_key(RoceVerbs *verbs, const struct rxf_key_attr *attr,
                            unsigned change, RxfError *err)
{
    return needs_if(verbs, change & RXF_CHANGE_MEMORY && attr->on_demand,
                    RXF_LIMIT_PAGING, err) ?:
           needs_if(verbs, change & RXF_CHANGE_ACCESS &&
                           le32toh(attr->access) & ROCE_ACCESS_FLUSH,
                    RXF_LIMIT_FLUSH, err);
}

RoceStatus roce_limits_check(RoceVerbs *verbs, const struct rxf_command *cmd,
                             RxfError *err)
{
    switch (cmd->opcode) {
    case RXF_CMD_CREATE_CQ:
        return needs_if(verbs, cmd->cq.flags & RXF_CQ_TIMESTAMPS,
                        RXF_LIMIT_TIMESTAMPS, err) ?:
               needs_if(verbs, cmd->cq.flags & RXF_CQ_IGNORE_OVERRUN,
                        RXF_LIMIT_IGNORE_OVERRUN, err);
    case RXF_CMD_MODERATE_CQ:
        return needs(verbs, RXF_LIMIT_MODERATION, err);
    case RXF_CMD_CREATE_SRQ:
        return needs(verbs, RXF_LIMIT_SRQ, err) ?:
               needs_if(verbs, cmd->srq.xrcd, RXF_LIMIT_XRC, err);
    case RXF_CMD_CREATE_KEY:
        return cmd->key.type == RXF_KEY_WINDOW_1 ||
               cmd->key.type == RXF_KEY_WINDOW_2
               ? needs(verbs, RXF_LIMIT_MW, err)
               : check_key(verbs, &cmd->key, UINT_MAX, err);
    case RXF_CMD_MODIFY_KEY:
        return needs(verbs, RXF_LIMIT_MODIFY_KEY, err) ?:
               check_key(verbs, &cmd->key, cmd->key.change, err);
    case RXF_CMD_CREATE_QP:
        return check_qp(verbs, &cmd->qp, err);
    case RXF_CMD_MODIFY_QP:
        return check_depths(verbs, &cmd->qp_attr, err);
    default:
        return RXF_OK;
    }
}
