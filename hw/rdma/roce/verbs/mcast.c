/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Multicast groups
 */

#include "hw/rdma/roce/verbs/mcast.h"

static void group_free(void *data)
{
    RoceGroup *group = data;

    for (unsigned i = 0; i < group->qps->len; i++) {
        roce_object_use(g_ptr_array_index(group->qps, i), -1);
    }
    g_ptr_array_unref(group->qps);
    g_free(group);
}

void roce_groups_init(RoceVerbs *verbs)
{
    verbs->groups = g_tree_new_full(roce_gid_compare, NULL, NULL, group_free);
}

void roce_groups_clear(RoceVerbs *verbs)
{
    g_tree_remove_all(verbs->groups);
}

RoceStatus roce_mcast_attach(RoceObject *obj, struct rxf_command *cmd,
                             RxfError *err)
{
    RoceVerbs *verbs = obj->verbs;
    RoceGroup *group = g_tree_lookup(verbs->groups, cmd->mgid);

    if (((RoceQp *)obj)->type != RXF_QPT_UD ||
        !roce_gid_is_multicast(cmd->mgid)) {
        return rxf_reject(err, RXF_ERR_INVALID,
                          "it takes a UD QP and a multicast GID");
    }
    if (group && g_ptr_array_find(group->qps, obj, NULL)) {
        return RXF_OK;
    }
    if (group ? group->qps->len == ROCE_MAX_GROUP_QPS
              : g_tree_nnodes(verbs->groups) == ROCE_MAX_GROUPS) {
        return rxf_reject(err, RXF_ERR_LIMIT, "the limit is %u groups of %u "
                          "QPs", ROCE_MAX_GROUPS, ROCE_MAX_GROUP_QPS);
    }
    if (!group) {
        group = g_new(RoceGroup, 1);
        memcpy(group->gid, cmd->mgid, ROCE_GID_LEN);
        group->qps = g_ptr_array_new();
        g_tree_insert(verbs->groups, group->gid, group);
    }
    g_ptr_array_add(group->qps, obj);
    roce_object_use(obj, 1);
    return RXF_OK;
}

RoceStatus roce_mcast_detach(RoceObject *obj, struct rxf_command *cmd,
                             RxfError *err)
{
    RoceGroup *group = g_tree_lookup(obj->verbs->groups, cmd->mgid);

    if (!group || !g_ptr_array_remove(group->qps, obj)) {
        return rxf_reject(err, RXF_ERR_INVALID, "the QP is not in that group");
    }
    roce_object_use(obj, -1);
    if (!group->qps->len) {
        g_tree_remove(obj->verbs->groups, cmd->mgid);
    }
    return RXF_OK;
}
