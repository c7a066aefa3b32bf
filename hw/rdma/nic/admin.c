/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The admin queue
 */

#include "hw/rdma/nic/admin.h"
#include "hw/rdma/nic/failure.h"
#include "hw/rdma/roce/transport/control.h"
#include "hw/rdma/roce/transport/resume.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/verbs/ah.h"
#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/roce/verbs/mcast.h"
#include "hw/rdma/roce/verbs/mr.h"
#include "hw/rdma/roce/verbs/paging.h"
#include "hw/rdma/roce/verbs/xrc.h"
#include "hw/rdma/sanitize/sanitizer.h"

enum {
    TAKES_PAGES = 1 << 0,
    WORKS_IF_FATAL = 1 << 1,
    SETTLES = 1 << 2,           /* what shuffling has put off for the object */
};

/* One of the three handlers is set. The last two get the object of kind. */
typedef struct Command {
    const char *name;
    unsigned flags;
    RoceKind kind;
    RoceStatus (*on_device)(RoceVerbs *, struct rxf_command *, RxfError *);
    RoceStatus (*on_object)(RoceObject *, struct rxf_command *, RxfError *);
    void (*destroy)(RoceObject *);
} Command;

static RxfNic *nic_of(RoceVerbs *verbs)
{
    return RXF_CONTAINER_OF(verbs, RxfNic, transport.verbs);
}

static uint32_t capabilities(const RoceVerbs *verbs)
{
    static const struct {
        uint32_t with, without;
    } bits[RXF_NUM_LIMITS] = {
        [RXF_LIMIT_ATOMICS].without = RXF_CAP_NO_ATOMICS,
        [RXF_LIMIT_FLUSH].with = RXF_CAP_FLUSH,
        [RXF_LIMIT_ATOMIC_WRITE].with = RXF_CAP_ATOMIC_WRITE,
        [RXF_LIMIT_PAGING].with = RXF_CAP_PAGING,
        [RXF_LIMIT_UC_PAGING].without = RXF_CAP_NO_UC_PAGING,
        [RXF_LIMIT_UD_RQ_PAGING].without = RXF_CAP_NO_UD_RQ_PAGING,
        [RXF_LIMIT_TIMESTAMPS].with = RXF_CAP_TIMESTAMPS,
        [RXF_LIMIT_IGNORE_OVERRUN].with = RXF_CAP_IGNORE_OVERRUN,
        [RXF_LIMIT_MODERATION].with = RXF_CAP_MODERATION,
        [RXF_LIMIT_MODIFY_KEY].with = RXF_CAP_MODIFY_KEY,
        [RXF_LIMIT_XRC].with = RXF_CAP_XRC,
        [RXF_LIMIT_DMABUF].without = RXF_CAP_NO_DMABUF,
        [RXF_LIMIT_WC_LIDS].without = RXF_CAP_NO_WC_LIDS,
    };
    uint32_t caps = RXF_CAP_CONTEXTS | RXF_CAP_RELAXED_ORDERING |
                    RXF_CAP_NET_OFFLOADS |
                    (verbs->observer ? RXF_CAP_NOTES : 0) |
                    (verbs->host->recorder ? RXF_CAP_TRACE : 0);

    for (int i = 0; i < RXF_NUM_LIMITS; i++) {
        caps |= verbs->limits[i] ? bits[i].with : bits[i].without;
    }
    return verbs->flush ? caps : caps & ~RXF_CAP_FLUSH;
}

static RoceStatus query_device(RoceVerbs *verbs, struct rxf_command *cmd,
                               RxfError *err)
{
    const uint64_t *limits = verbs->limits;

    cmd->device = (struct rxf_device_attr) {
        .max_mr_size = htole64(limits[RXF_LIMIT_MR_SIZE]),
        .caps = htole32(capabilities(verbs)),
        .max_qp = htole32(limits[RXF_LIMIT_QP]),
        .max_cq = htole32(limits[RXF_LIMIT_CQ]),
        .max_srq = htole32(limits[RXF_LIMIT_SRQ]),
        .max_mr = htole32(limits[RXF_LIMIT_MR]),
        .max_mw = htole32(limits[RXF_LIMIT_MW]),
        .max_ah = htole32(limits[RXF_LIMIT_AH]),
        .max_wr = htole32(limits[RXF_LIMIT_QP_WR]),
        .max_srq_wr = htole32(limits[RXF_LIMIT_SRQ_WR]),
        .max_cqe = htole32(limits[RXF_LIMIT_CQE]),
        .max_sge = htole32(limits[RXF_LIMIT_SEND_SGE]),
        .max_recv_sge = htole32(limits[RXF_LIMIT_RECV_SGE]),
        .max_read_sge = htole32(limits[RXF_LIMIT_READ_SGE]),
        .max_srq_sge = htole32(limits[RXF_LIMIT_SRQ_SGE]),
        .max_inline = htole32(limits[RXF_LIMIT_INLINE]),
        .max_rd_atomic = htole32(limits[RXF_LIMIT_RD_ATOM]),
        .max_init_rd_atomic = htole32(limits[RXF_LIMIT_INIT_RD_ATOM]),
        .max_message = htole32(limits[RXF_LIMIT_MESSAGE]),
        .max_fast_reg_pages = htole32(ROCE_MAX_FAST_PAGES),
        .max_dm_size = htole32(limits[RXF_LIMIT_DM_SIZE]),
        .max_mcast_groups = htole32(ROCE_MAX_GROUPS),
        .max_mcast_qps = htole32(ROCE_MAX_GROUP_QPS),
    };
    return RXF_OK;
}

static RoceStatus query_counter(RoceVerbs *verbs, struct rxf_command *cmd,
                                RxfError *err)
{
    uint32_t index = le32toh(cmd->handle);

    if (index >= RXF_NUM_COUNTERS) {
        return rxf_reject(err, RXF_ERR_NO_OBJECT, "counter %u does not exist",
                          index);
    }
    cmd->counter = htole64(rxf_nic_counter(nic_of(verbs), index));
    return RXF_OK;
}

static RoceStatus set_gid(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err)
{
    return roce_port_set_gid(&nic_of(verbs)->transport.port,
                             (RoceGid) { le32toh(cmd->handle), cmd->gid }, err)
           ? RXF_OK : RXF_ERR_INVALID;
}

/* The driver has refused a size, which so gets its line in the log */
static RoceStatus refuse(RoceVerbs *verbs, struct rxf_command *cmd,
                         RxfError *err)
{
    uint32_t limit = le32toh(cmd->handle);

    if (limit >= RXF_NUM_LIMITS) {
        return rxf_reject(err, RXF_ERR_NO_OBJECT, "limit %u does not exist",
                          limit);
    }
    roce_limit_refuse(verbs, limit, le64toh(cmd->asked), err);
    return RXF_ERR_INVALID;
}

#define ON_DEVICE(op, fn, how) \
    [RXF_CMD_##op] = { .name = #op, .flags = how, .on_device = fn }
#define ON_OBJECT(op, what, fn, how) \
    [RXF_CMD_##op] = { .name = #op, .flags = how, .kind = ROCE_KIND_##what, \
                       .on_object = fn }
#define DESTROY(op, what, fn) \
    [RXF_CMD_##op] = { .name = #op, .flags = WORKS_IF_FATAL | SETTLES, \
                       .kind = ROCE_KIND_##what, .destroy = fn }

static const Command commands[RXF_NUM_COMMANDS] = {
    ON_DEVICE(QUERY_DEVICE, query_device, WORKS_IF_FATAL),
    ON_DEVICE(QUERY_COUNTER, query_counter, WORKS_IF_FATAL),
    ON_DEVICE(STAGE_PAGES, roce_pages_stage, 0),
    ON_DEVICE(CREATE_CQ, roce_cq_create, TAKES_PAGES),
    ON_OBJECT(RESIZE_CQ, CQ, roce_cq_resize, TAKES_PAGES),
    DESTROY(DESTROY_CQ, CQ, roce_cq_destroy),
    ON_DEVICE(CREATE_SRQ, roce_srq_create, TAKES_PAGES),
    ON_OBJECT(RESIZE_SRQ, SRQ, roce_srq_resize, TAKES_PAGES),
    ON_OBJECT(ARM_SRQ, SRQ, roce_srq_arm, 0),
    ON_OBJECT(QUERY_SRQ, SRQ, roce_srq_query, WORKS_IF_FATAL),
    DESTROY(DESTROY_SRQ, SRQ, roce_xrc_destroy_srq),
    ON_DEVICE(CREATE_QP, roce_conn_create, TAKES_PAGES),
    ON_OBJECT(MODIFY_QP, QP, roce_conn_modify, 0),
    ON_OBJECT(QUERY_QP, QP, roce_conn_query, WORKS_IF_FATAL),
    DESTROY(DESTROY_QP, QP, roce_conn_destroy),
    ON_DEVICE(CREATE_KEY, roce_key_create, TAKES_PAGES),
    DESTROY(DESTROY_KEY, MR, roce_key_destroy),
    ON_DEVICE(CREATE_AH, roce_ah_create, 0),
    DESTROY(DESTROY_AH, AH, roce_object_free),
    ON_OBJECT(ATTACH_MCAST, QP, roce_mcast_attach, 0),
    ON_OBJECT(DETACH_MCAST, QP, roce_mcast_detach, WORKS_IF_FATAL),
    ON_DEVICE(SET_GID, set_gid, WORKS_IF_FATAL),
    [RXF_CMD_REFUSE] = { .name = "a verb", .flags = WORKS_IF_FATAL,
                         .on_device = refuse },
    ON_DEVICE(NOTE, san_note, WORKS_IF_FATAL),
    ON_OBJECT(MAP_PAGES, MR, roce_paging_map, SETTLES),
    ON_OBJECT(UNMAP_PAGES, MR, roce_paging_unmap, WORKS_IF_FATAL | SETTLES),
    ON_OBJECT(TAKE_FAULT, QP, roce_paging_take_fault, 0),
    ON_OBJECT(END_FAULT, QP, roce_conn_end_fault, 0),
    ON_OBJECT(MODERATE_CQ, CQ, roce_cq_moderate, 0),
    ON_OBJECT(MODIFY_KEY, MR, roce_key_modify, TAKES_PAGES | SETTLES),
};

/* In a device that has failed, every QP is in ERR already */
static bool works_if_fatal(const Command *command,
                           const struct rxf_command *cmd)
{
    return command->flags & WORKS_IF_FATAL ||
           (cmd->opcode == RXF_CMD_MODIFY_QP &&
            (!(le32toh(cmd->qp_attr.mask) & RXF_QP_STATE) ||
             cmd->qp_attr.state == RXF_QPS_ERR));
}

static RoceStatus dispatch(RxfNic *nic, const Command *command,
                           struct rxf_command *cmd, RxfError *err)
{
    RoceVerbs *verbs = &nic->transport.verbs;
    uint32_t handle = le32toh(cmd->handle);
    RoceStatus status;
    RoceObject *obj;

    if (nic->fatal && !works_if_fatal(command, cmd)) {
        return rxf_reject(err, RXF_ERR_FATAL,
                          "the device has failed and needs a reset");
    }
    status = roce_limits_check(verbs, cmd, err);
    if (status != RXF_OK || command->on_device) {
        return status ?:
               rxf_failure_of_command(&nic->transport, cmd, NULL, err) ?:
               command->on_device(verbs, cmd, err);
    }
    obj = command->kind == ROCE_KIND_MR
          ? (RoceObject *)roce_key_find(verbs, handle)
          : roce_object_find(verbs, command->kind, handle);
    if (!obj) {
        return rxf_reject(err, RXF_ERR_NO_OBJECT, "0x%x does not exist",
                          handle);
    }
    if (nic->transport.shuffle && command->flags & SETTLES) {
        roce_shuffle_settle_object(&nic->transport, obj);
    }
    if (command->on_object) {
        return rxf_failure_of_command(&nic->transport, cmd, obj, err) ?:
               command->on_object(obj, cmd, err);
    }
    if (obj->users) {
        return rxf_reject(err, RXF_ERR_BUSY, "0x%x is still in use", handle);
    }
    command->destroy(obj);
    return RXF_OK;
}

static bool takes_pages(const Command *command, const struct rxf_command *cmd)
{
    switch (cmd->opcode) {
    case RXF_CMD_CREATE_KEY:
        return cmd->key.type == RXF_KEY_REGION && !cmd->key.on_demand;
    case RXF_CMD_MODIFY_KEY:
        return cmd->key.change & RXF_CHANGE_MEMORY && !cmd->key.on_demand;
    default:
        return command->flags & TAKES_PAGES;
    }
}

static RoceStatus execute(RxfNic *nic, struct rxf_command *cmd)
{
    const Command *command = &commands[cmd->opcode < RXF_NUM_COMMANDS
                                       ? cmd->opcode : 0];
    RoceStatus status;
    RxfError err;

    if (!command->name) {
        rxf_log(&nic->host, "admin opcode %u is unknown", cmd->opcode);
        return RXF_ERR_OPCODE;
    }
    status = dispatch(nic, command, cmd, &err);
    if (status != RXF_OK) {
        rxf_log(&nic->host, "%s failed: %s", command->name, err.text);
    } else {
        RXF_RECORD(&nic->host, command, cmd);
        rxf_failure_mark_new(&nic->transport, cmd);
    }
    if (takes_pages(command, cmd)) {
        roce_pages_unstage(&nic->transport.verbs);
    }
    return status;
}

/* One pass over the ring at most, though a command could move its producer */
void rxf_admin_process(RxfNic *nic)
{
    RoceRing *ring = &nic->rings[RXF_RING_ADMIN];
    RoceRingResult result = ROCE_RING_OK;
    struct rxf_command cmd;

    for (uint32_t i = 0; i < roce_ring_mask(ring); i++) {
        result = roce_ring_peek(ring, 0, &cmd);
        if (result != ROCE_RING_OK) {
            break;
        }
        cmd.status = htole16(execute(nic, &cmd));
        if (nic->host.ops->command_done) {
            nic->host.ops->command_done(nic->host.opaque, &cmd);
        }
        if (!roce_ring_update(ring, 0, &cmd, sizeof(cmd)) ||
            !roce_ring_consume(ring, 1)) {
            result = ROCE_RING_FAULT;
            break;
        }
    }
    if (result == ROCE_RING_FAULT) {
        rxf_device_fail(nic, "the admin queue cannot be reached");
    }
}
