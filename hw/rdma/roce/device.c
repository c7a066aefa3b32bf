/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine's life cycle, and the way in and out for calls from the host
 */

#include <stdio.h>

#include "qp.h"

static const struct {
    size_t slot_size;
    unsigned max_log_slots;
} port_rings[RXF_NUM_PORT_RINGS] = {
    [RXF_RING_ASYNC_EQ ... RXF_RING_COMPLETION_EQ] = {
        sizeof(struct rxf_event), RXF_PORT_RING_MAX_LOG_SLOTS
    },
    [RXF_RING_ADMIN] = {
        sizeof(struct rxf_command), RXF_ADMIN_MAX_LOG_SLOTS
    },
    [RXF_RING_NET_TX ... RXF_RING_NET_RX] = {
        sizeof(struct rxf_net_desc), RXF_PORT_RING_MAX_LOG_SLOTS
    },
};

void roce_log(RoceDevice *dev, const char *fmt, ...)
{
    g_autofree char *line = NULL;
    va_list ap;

    va_start(ap, fmt);
    line = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    dev->ops->log(dev->host, line);
}

bool roce_refuse(RoceDevice *dev, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(dev->why, sizeof(dev->why), fmt, ap);
    va_end(ap);
    return false;
}

void roce_enter(RoceDevice *dev)
{
    if (!dev->depth++) {
        dev->now = dev->ops->now_ns(dev->host);
    }
}

/* Events come last, so that they follow their completions into memory */
void roce_leave(RoceDevice *dev)
{
    if (--dev->depth) {
        return;
    }
    roce_events_deliver(dev, RXF_RING_COMPLETION_EQ);
    roce_events_deliver(dev, RXF_RING_ASYNC_EQ);
    roce_sched_notify_host(dev);
}

RoceDevice *roce_new(const RoceConfig *config, const RoceOps *ops, void *host)
{
    RoceDevice *dev = g_new0(RoceDevice, 1);

    dev->config = *config;
    dev->ops = ops;
    dev->host = host;
    dev->self.dev = dev;
    dev->port.mtu = RXF_DEFAULT_MTU;
    dev->sched.next_expiry = dev->sched.host_deadline = ROCE_NEVER;
    dev->groups = roce_groups_new();
    dev->gids = g_array_new(false, false, sizeof(RoceGid));
    dev->peers = roce_peers_new();
    roce_tables_init(dev);
    return dev;
}

static void destroy_all(RoceDevice *dev, RoceKind kind,
                        RoceStatus (*destroy)(RoceObject *obj))
{
    g_autoptr(GList) objects = roce_objects(dev, kind);

    for (GList *link = objects; link; link = link->next) {
        destroy(link->data);
    }
}

void roce_reset(RoceDevice *dev)
{
    bool was_paused = dev->paused;

    /* Nothing is sent on the way down */
    dev->paused = true;
    roce_events_drop(dev);
    g_tree_unref(dev->groups);
    dev->groups = roce_groups_new();
    destroy_all(dev, ROCE_KIND_QP, roce_qp_destroy);
    destroy_all(dev, ROCE_KIND_SRQ, roce_srq_destroy);
    destroy_all(dev, ROCE_KIND_CQ, roce_cq_destroy);
    destroy_all(dev, ROCE_KIND_MW, roce_key_destroy);
    destroy_all(dev, ROCE_KIND_MR, roce_key_destroy);
    destroy_all(dev, ROCE_KIND_AH, roce_ah_destroy);
    roce_pages_unstage(dev);
    roce_fault_drop_frames(dev);
    g_queue_clear_full(&dev->probes, g_free);
    g_array_set_size(dev->gids, 0);
    memset(dev->rings, 0, sizeof(dev->rings));
    dev->fatal = false;
    dev->oversize_logged = false;
    dev->paused = was_paused;
}

void roce_free(RoceDevice *dev)
{
    roce_reset(dev);
    roce_tables_destroy(dev);
    g_tree_unref(dev->groups);
    g_array_unref(dev->gids);
    g_tree_unref(dev->peers);
    g_free(dev);
}

void roce_set_paused(RoceDevice *dev, bool paused)
{
    roce_enter(dev);
    dev->paused = paused;
    dev->sched.host_deadline = ROCE_NEVER;
    roce_leave(dev);
}

/* Only a reset recovers. Until then objects can be destroyed, but not made. */
void roce_device_fail(RoceDevice *dev, const char *cause)
{
    g_autoptr(GList) qps = NULL;

    if (dev->fatal) {
        return;
    }
    dev->fatal = true;
    roce_log(dev, "fatal error: %s", cause);
    qps = roce_objects(dev, ROCE_KIND_QP);
    for (GList *link = qps; link; link = link->next) {
        roce_qp_set_error(link->data, RXF_QPS_ERR);
    }
    roce_event_raise(&dev->self, RXF_EVENT_DEVICE_FATAL);
    /* Even if the event queue is what has failed */
    dev->ops->interrupt(dev->host, RXF_VECTOR_ASYNC);
}

void roce_count(RoceDevice *dev, enum rxf_counter counter)
{
    dev->counters[counter]++;
}

bool roce_is_fatal(const RoceDevice *dev)
{
    return dev->fatal;
}

uint64_t roce_counter(const RoceDevice *dev, enum rxf_counter counter)
{
    return dev->counters[counter] +
           (dev->ops->counter ? dev->ops->counter(dev->host, counter) : 0);
}

bool roce_setup_port_ring(RoceDevice *dev, enum rxf_port_ring index,
                          uint64_t base, uint32_t log_slots)
{
    RoceRing *ring = &dev->rings[index];

    *ring = (RoceRing) { 0 };
    if (log_slots &&
        !roce_ring_shape(dev, ring, log_slots, port_rings[index].max_log_slots,
                         g_bit_nth_msf(port_rings[index].slot_size, -1), 0)) {
        roce_log(dev, "port ring %u: %s", index, dev->why);
        return false;
    }
    ring->base = base;
    return true;
}

void roce_ring_port(RoceDevice *dev, enum rxf_port_ring ring)
{
    /* For an event queue, leaving is all it takes */
    roce_enter(dev);
    if (ring == RXF_RING_ADMIN) {
        roce_admin_process(dev);
        roce_sched_run(dev);
    }
    roce_leave(dev);
}

void roce_ring_qp(RoceDevice *dev, uint32_t qpn)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, qpn);

    if (!qp) {
        roce_log(dev, "doorbell for QP 0x%x, which does not exist", qpn);
        return;
    }
    roce_enter(dev);
    roce_qp_doorbell(qp);
    roce_sched_run(dev);
    roce_leave(dev);
}

void roce_run(RoceDevice *dev)
{
    if (dev->paused) {
        return;
    }
    roce_enter(dev);
    if (dev->now >= dev->sched.host_deadline) {
        dev->sched.host_deadline = ROCE_NEVER;
    }
    roce_port_expire(dev);
    roce_fault_expire(dev);
    roce_sched_expire(dev);
    roce_sched_run(dev);
    roce_leave(dev);
}

static void net_ring_failed(RoceDevice *dev)
{
    roce_enter(dev);
    roce_device_fail(dev, "an Ethernet ring cannot be reached");
    roce_leave(dev);
}

bool roce_net_peek(RoceDevice *dev, enum rxf_port_ring ring,
                   struct rxf_net_desc *desc)
{
    RoceRingResult result = roce_ring_peek(dev, &dev->rings[ring], 0, desc);

    if (result == ROCE_RING_FAULT) {
        net_ring_failed(dev);
    }
    return result == ROCE_RING_OK;
}

void roce_net_done(RoceDevice *dev, enum rxf_port_ring ring, uint32_t length)
{
    uint32_t value = htole32(length);

    if (!roce_ring_update(dev, &dev->rings[ring],
                          offsetof(struct rxf_net_desc, length), &value,
                          sizeof(value)) ||
        !roce_ring_consume(dev, &dev->rings[ring], 1)) {
        net_ring_failed(dev);
    }
}
