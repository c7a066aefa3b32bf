/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Verbs that fail on demand
 *
 * Most are an admin command each. A post is not, so the provider has to refuse
 * it. It asks only where a ring says so, which costs nothing while none does.
 */

#include "hw/rdma/nic/failure.h"

static RxfVerb verb_of(const struct rxf_command *cmd)
{
    static const uint8_t verbs[RXF_NUM_COMMANDS] = {
        [RXF_CMD_CREATE_KEY] = RXF_VERB_REG_MR,
        [RXF_CMD_MODIFY_KEY] = RXF_VERB_REREG_MR,
        [RXF_CMD_CREATE_CQ] = RXF_VERB_CREATE_CQ,
        [RXF_CMD_RESIZE_CQ] = RXF_VERB_RESIZE_CQ,
        [RXF_CMD_CREATE_SRQ] = RXF_VERB_CREATE_SRQ,
        [RXF_CMD_CREATE_QP] = RXF_VERB_CREATE_QP,
        [RXF_CMD_MODIFY_QP] = RXF_VERB_MODIFY_QP,
        [RXF_CMD_CREATE_AH] = RXF_VERB_CREATE_AH,
        [RXF_CMD_ATTACH_MCAST] = RXF_VERB_ATTACH_MCAST,
    };

    if (cmd->opcode == RXF_CMD_CREATE_KEY &&
        cmd->key.type >= RXF_KEY_WINDOW_1) {
        return RXF_VERB_ALLOC_MW;
    }
    return verbs[cmd->opcode];
}

RoceStatus rxf_failure_of_command(RoceTransport *transport,
                                  const struct rxf_command *cmd,
                                  const RoceObject *obj, RxfError *err)
{
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED ||
                      (obj && obj->privileged);
    uint32_t qpn = obj && obj->kind == ROCE_KIND_QP ? obj->handle : 0;
    RxfVerb verb = verb_of(cmd);

    if (privileged ||
        !rxf_injector_fails(&transport->port.injector, verb, qpn)) {
        return RXF_OK;
    }
    /* A change of state takes no resources that could run out */
    return rxf_reject(err, verb == RXF_VERB_MODIFY_QP ? RXF_ERR_INVALID
                                                      : RXF_ERR_LIMIT,
                      "injected");
}

bool rxf_failure_is_for_posts(const RoceTransport *transport)
{
    return transport->port.injector.faults.fail >= RXF_VERB_POST_SEND;
}

static bool aims_at_context(RoceTransport *transport, uint32_t context)
{
    const RxfFaults *faults = &transport->port.injector.faults;
    const RoceObject *qp = roce_object_find(&transport->verbs, ROCE_KIND_QP,
                                            faults->qp);

    return !faults->qp || faults->fail == RXF_VERB_POST_SRQ_RECV ||
           (qp && qp->context == context);
}

/* Nothing is logged, since any process can ask as often as it likes */
bool rxf_failure_of_post(RoceTransport *transport, uint32_t context)
{
    RxfInjector *injector = &transport->port.injector;

    return rxf_failure_is_for_posts(transport) &&
           aims_at_context(transport, context) &&
           rxf_injector_fails(injector, injector->faults.fail, 0);
}

static void mark(RoceTransport *transport, RoceObject *obj)
{
    const RxfFaults *faults = &transport->port.injector.faults;
    bool aimed = !faults->qp || faults->qp == obj->handle;
    RoceQp *qp = (RoceQp *)obj;

    if (obj->privileged) {
        return;
    }
    if (obj->kind == ROCE_KIND_SRQ) {
        roce_ring_set_may_fail(&((RoceSrq *)obj)->ring,
                               faults->fail == RXF_VERB_POST_SRQ_RECV);
        return;
    }
    roce_ring_set_may_fail(&qp->sq.ring,
                           aimed && faults->fail == RXF_VERB_POST_SEND);
    roce_ring_set_may_fail(&qp->rq.ring,
                           aimed && faults->fail == RXF_VERB_POST_RECV);
}

void rxf_failure_mark_all(RoceTransport *transport)
{
    g_autoptr(GList) owners =
        g_list_concat(roce_objects(&transport->verbs, ROCE_KIND_QP),
                      roce_objects(&transport->verbs, ROCE_KIND_SRQ));

    for (GList *link = owners; link; link = link->next) {
        mark(transport, link->data);
    }
}

void rxf_failure_mark_new(RoceTransport *transport,
                          const struct rxf_command *cmd)
{
    bool of_qp = cmd->opcode == RXF_CMD_CREATE_QP;

    if (rxf_failure_is_for_posts(transport) &&
        (of_qp || cmd->opcode == RXF_CMD_CREATE_SRQ ||
         cmd->opcode == RXF_CMD_RESIZE_SRQ)) {
        mark(transport, roce_object_find(&transport->verbs,
                                         of_qp ? ROCE_KIND_QP : ROCE_KIND_SRQ,
                                         le32toh(cmd->handle)));
    }
}
