/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Multicast groups
 */

#include "qp.h"

static void group_free(void *data)
{
    RoceGroup *group = data;

    for (unsigned i = 0; i < group->qps->len; i++) {
        ((RoceObject *)g_ptr_array_index(group->qps, i))->users--;
    }
    g_ptr_array_unref(group->qps);
    g_free(group);
}

GTree *roce_groups_new(void)
{
    return g_tree_new_full(roce_gid_compare, NULL, NULL, group_free);
}

RoceStatus roce_mcast_attach(RoceObject *obj, struct rxf_command *cmd)
{
    RoceDevice *dev = obj->dev;
    RoceGroup *group = g_tree_lookup(dev->groups, cmd->mgid);

    if (((RoceQp *)obj)->type != RXF_QPT_UD ||
        !roce_gid_is_multicast(cmd->mgid)) {
        roce_refuse(dev, "it takes a UD QP and a multicast GID");
        return RXF_ERR_INVALID;
    }
    if (group && g_ptr_array_find(group->qps, obj, NULL)) {
        return RXF_OK;
    }
    if (group ? group->qps->len == ROCE_MAX_GROUP_QPS
              : g_tree_nnodes(dev->groups) == ROCE_MAX_GROUPS) {
        roce_refuse(dev, "the limit is %u groups of %u QPs", ROCE_MAX_GROUPS,
                    ROCE_MAX_GROUP_QPS);
        return RXF_ERR_LIMIT;
    }
    if (!group) {
        group = g_new(RoceGroup, 1);
        memcpy(group->gid, cmd->mgid, ROCE_GID_LEN);
        group->qps = g_ptr_array_new();
        g_tree_insert(dev->groups, group->gid, group);
    }
    g_ptr_array_add(group->qps, obj);
    obj->users++;
    return RXF_OK;
}

RoceStatus roce_mcast_detach(RoceObject *obj, struct rxf_command *cmd)
{
    RoceGroup *group = g_tree_lookup(obj->dev->groups, cmd->mgid);

    if (!group || !g_ptr_array_remove(group->qps, obj)) {
        roce_refuse(obj->dev, "the QP is not in that group");
        return RXF_ERR_INVALID;
    }
    obj->users--;
    if (!group->qps->len) {
        g_tree_remove(obj->dev->groups, cmd->mgid);
    }
    return RXF_OK;
}

/* Returns whether any QP is in the packet's group */
bool roce_mcast_receive(RoceDevice *dev, const RoceRoute *route,
                        const RocePacket *pkt)
{
    RoceGroup *group = g_tree_lookup(dev->groups, route->dgid);

    if (!group || pkt->transport != ROCE_UD ||
        pkt->dest_qpn != ROCE_MULTICAST_QPN) {
        return false;
    }
    for (unsigned i = 0; i < group->qps->len; i++) {
        RoceQp *qp = g_ptr_array_index(group->qps, i);

        if (roce_qp_can_receive(qp)) {
            roce_datagram_receive(qp, route, pkt);
        }
    }
    return true;
}
