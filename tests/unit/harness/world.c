/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A lossless network with no latency, and the clock
 */

#include "host.h"

World *world_new(void)
{
    World *world = g_new0(World, 1);

    world->now = SECOND;
    world->hosts = g_ptr_array_new_with_free_func((GDestroyNotify)host_free);
    return world;
}

void world_free(World *world)
{
    g_ptr_array_unref(world->hosts);
    g_queue_clear_full(&world->strays, g_free);
    g_free(world);
}

void world_address(Drv *drv, uint8_t number)
{
    const uint8_t mac[] = { 2, 0, 0, 0, 0, number };
    const uint8_t gid[] = { [10] = 0xff, 0xff, 192, 0, 2, number };

    memcpy(drv->mac, mac, sizeof(mac));
    memcpy(drv->gid, gid, sizeof(gid));
}

static void enqueue(GQueue *queue, const uint8_t *data, size_t len)
{
    Frame *frame = g_malloc(sizeof(*frame) + len);

    frame->len = len;
    memcpy(frame->data, data, len);
    g_queue_push_tail(queue, frame);
}

/* Multicast comes back to its sender too, as it does from some backends */
void world_send(Host *from, const uint8_t *data, size_t len)
{
    World *world = from->world;
    bool taken = false;

    for (unsigned i = 0; i < world->hosts->len; i++) {
        Host *host = world->hosts->pdata[i];

        if (data[0] & 1 || !memcmp(data, host->drv.mac, ROCE_MAC_LEN)) {
            enqueue(&host->inbox, data, len);
            taken = true;
        }
    }
    if (!taken) {
        enqueue(&world->strays, data, len);
    }
    if (world->on_send) {
        world->on_send(from, data, len);
    }
}

static bool step_host(Host *host)
{
    if (host_deliver(host) || host_run(host)) {
        return true;
    }
    if (host_is_syncing(host) && !host->hold_syncs) {
        host_finish_sync(host, true);
        return true;
    }
    return false;
}

bool world_step(World *world, int64_t deadline)
{
    int64_t next = RXF_NEVER;
    bool worked = false;

    for (unsigned i = 0; i < world->hosts->len; i++) {
        Host *host = world->hosts->pdata[i];

        /* A receiver keeps up, so that long messages take little memory */
        do {
            worked |= step_host(host);
        } while (host->inbox.length);
        next = MIN(next, host->timer);
    }
    if (!worked && next <= deadline) {
        world->now = next;
        return true;
    }
    return worked;
}

void world_run(World *world, int64_t duration)
{
    int64_t deadline = world->now + duration;

    while (world_step(world, deadline)) {
        continue;
    }
    world->now = deadline;
}
