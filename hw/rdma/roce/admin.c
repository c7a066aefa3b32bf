/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The admin queue
 */

#include "qp.h"

enum {
    TAKES_PAGES = 1 << 0,
    WORKS_IF_FATAL = 1 << 1,
};

/* One of the three handlers is set. The last two get the object of kind. */
typedef struct Command {
    const char *name;
    unsigned flags;
    RoceKind kind;
    RoceStatus (*on_device)(RoceDevice *dev, struct rxf_command *cmd);
    RoceStatus (*on_object)(RoceObject *obj, struct rxf_command *cmd);
    RoceStatus (*destroy)(RoceObject *obj);
} Command;

static RoceStatus query_device(RoceDevice *dev, struct rxf_command *cmd)
{
    cmd->device = (struct rxf_device_attr) {
        .max_mr_size = htole64(ROCE_MAX_MR_SIZE),
        .caps = htole32(RXF_CAP_ATOMIC_WRITE |
                        (dev->config.flush ? RXF_CAP_FLUSH : 0)),
        .max_qp = htole32(ROCE_MAX_QP),
        .max_cq = htole32(ROCE_MAX_CQ),
        .max_srq = htole32(ROCE_MAX_SRQ),
        .max_mr = htole32(ROCE_MAX_MR),
        .max_mw = htole32(ROCE_MAX_MW),
        .max_ah = htole32(ROCE_MAX_AH),
        .max_wr = htole32((1 << ROCE_MAX_LOG_WR) - 1),
        .max_cqe = htole32((1 << ROCE_MAX_LOG_CQE) - 1),
        .max_sge = htole32(ROCE_MAX_SGE),
        .max_inline = htole32(ROCE_MAX_INLINE),
        .max_rd_atomic = htole32(ROCE_MAX_RD_ATOMIC),
        .max_message = htole32(ROCE_MAX_MESSAGE),
        .max_fast_reg_pages = htole32(ROCE_MAX_FAST_PAGES),
        .max_mcast_groups = htole32(ROCE_MAX_GROUPS),
        .max_mcast_qps = htole32(ROCE_MAX_GROUP_QPS),
    };
    return RXF_OK;
}

static RoceStatus query_counter(RoceDevice *dev, struct rxf_command *cmd)
{
    uint32_t index = le32toh(cmd->handle);

    if (index >= RXF_NUM_COUNTERS) {
        roce_refuse(dev, "counter %u does not exist", index);
        return RXF_ERR_NO_OBJECT;
    }
    cmd->counter = htole64(roce_counter(dev, index));
    return RXF_OK;
}

#define ON_DEVICE(op, fn, how) \
    [RXF_CMD_##op] = { .name = #op, .flags = how, .on_device = fn }
#define ON_OBJECT(op, what, fn, how) \
    [RXF_CMD_##op] = { .name = #op, .flags = how, .kind = ROCE_KIND_##what, \
                       .on_object = fn }
#define DESTROY(op, what, fn) \
    [RXF_CMD_##op] = { .name = #op, .flags = WORKS_IF_FATAL, \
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
    DESTROY(DESTROY_SRQ, SRQ, roce_srq_destroy),
    ON_DEVICE(CREATE_QP, roce_qp_create, TAKES_PAGES),
    ON_OBJECT(MODIFY_QP, QP, roce_qp_modify, WORKS_IF_FATAL),
    ON_OBJECT(QUERY_QP, QP, roce_qp_query, WORKS_IF_FATAL),
    DESTROY(DESTROY_QP, QP, roce_qp_destroy),
    ON_DEVICE(CREATE_KEY, roce_key_create, TAKES_PAGES),
    DESTROY(DESTROY_KEY, MR, roce_key_destroy),
    ON_DEVICE(CREATE_AH, roce_ah_create, 0),
    DESTROY(DESTROY_AH, AH, roce_ah_destroy),
    ON_OBJECT(ATTACH_MCAST, QP, roce_mcast_attach, 0),
    ON_OBJECT(DETACH_MCAST, QP, roce_mcast_detach, WORKS_IF_FATAL),
    ON_DEVICE(SET_GID, roce_port_set_gid, WORKS_IF_FATAL),
};

static RoceStatus dispatch(RoceDevice *dev, const Command *command,
                           struct rxf_command *cmd)
{
    uint32_t handle = le32toh(cmd->handle);
    RoceObject *obj;

    if (dev->fatal && !(command->flags & WORKS_IF_FATAL)) {
        roce_refuse(dev, "the device has failed and needs a reset");
        return RXF_ERR_FATAL;
    }
    if (command->on_device) {
        return command->on_device(dev, cmd);
    }
    obj = command->kind == ROCE_KIND_MR
          ? (RoceObject *)roce_key_find(dev, handle)
          : roce_object_find(dev, command->kind, handle);
    if (!obj) {
        roce_refuse(dev, "0x%x does not exist", handle);
        return RXF_ERR_NO_OBJECT;
    }
    if (command->on_object) {
        return command->on_object(obj, cmd);
    }
    if (obj->users) {
        roce_refuse(dev, "0x%x is still in use", handle);
        return RXF_ERR_BUSY;
    }
    return command->destroy(obj);
}

static bool takes_pages(const Command *command, const struct rxf_command *cmd)
{
    return command->flags & TAKES_PAGES &&
           (cmd->opcode != RXF_CMD_CREATE_KEY ||
            cmd->key.type == RXF_KEY_REGION);
}

static RoceStatus execute(RoceDevice *dev, struct rxf_command *cmd)
{
    const Command *command = &commands[cmd->opcode < RXF_NUM_COMMANDS
                                       ? cmd->opcode : 0];
    RoceStatus status;

    if (!command->name) {
        roce_log(dev, "admin opcode %u is unknown", cmd->opcode);
        return RXF_ERR_OPCODE;
    }
    status = dispatch(dev, command, cmd);
    if (status != RXF_OK) {
        roce_log(dev, "%s failed: %s", command->name, dev->why);
    }
    if (takes_pages(command, cmd)) {
        roce_pages_unstage(dev);
    }
    return status;
}

/* One pass over the ring at most, though a command could move its producer */
void roce_admin_process(RoceDevice *dev)
{
    RoceRing *ring = &dev->rings[RXF_RING_ADMIN];
    RoceRingResult result = ROCE_RING_OK;
    struct rxf_command cmd;

    for (uint32_t i = 0; i < roce_ring_mask(ring); i++) {
        result = roce_ring_peek(dev, ring, 0, &cmd);
        if (result != ROCE_RING_OK) {
            break;
        }
        cmd.status = htole16(execute(dev, &cmd));
        if (dev->ops->command_done) {
            dev->ops->command_done(dev->host, &cmd);
        }
        if (!roce_ring_update(dev, ring, 0, &cmd, sizeof(cmd)) ||
            !roce_ring_consume(dev, ring, 1)) {
            result = ROCE_RING_FAULT;
            break;
        }
    }
    if (result == ROCE_RING_FAULT) {
        roce_device_fail(dev, "the admin queue cannot be reached");
    }
}
