/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Ports of one link, all in this process
 */

#include <sys/mman.h>

#include "hw/rdma/roce/wire/packet.h"
#include "ports.h"

/* Far more calls than any backlog needs */
#define MAX_SERVES 100000

static void wake(void *port, unsigned index)
{
    Port *other = ((Port *)port)->ports->at[index];

    if (other) {
        other->woken = true;
    }
}

static bool deliver(void *opaque, const RxfFrame *frame)
{
    Port *port = opaque;
    size_t len = rxf_frame_len(frame);
    RoceRoute route;
    RocePacket pkt;
    uint8_t *bytes;

    if (frame->payload && roce_frame_parse(frame, &route, &pkt)) {
        return true;
    }
    bytes = memcpy(g_malloc(len), frame->data, frame->len);
    if (frame->payload) {
        roce_frame_write(frame, bytes);
    }
    g_queue_push_tail(&port->got, g_bytes_new_take(bytes, len));
    return !port->slow;
}

static void room(void *port, unsigned index)
{
    ((Port *)port)->rooms |= 1u << index;
}

static int64_t now_ns(void *port)
{
    return ((Port *)port)->ports->now;
}

static void capture_failed(void *port, int error)
{
    ((Port *)port)->capture_error = error;
}

static void set_timer(void *opaque, int64_t deadline)
{
    Port *port = opaque;

    port->timer = MIN(port->timer ?: deadline, deadline);
}

/* It tells nobody */
static void port_kill(Port *port)
{
    for (unsigned i = 0; i < LINK_MAX_PORTS; i++) {
        g_queue_clear_full(&port->link.peers[i].backlog, g_free);
    }
    g_queue_clear_full(&port->got, (GDestroyNotify)g_bytes_unref);
    g_free(port->link.capture);
    g_free(port);
}

Port *ports_restart(Ports *ports, unsigned index)
{
    static const LinkOps ops = {
        wake, deliver, room, now_ns, capture_failed, set_timer,
    };
    Port *port = g_new0(Port, 1);

    g_clear_pointer(&ports->at[index], port_kill);
    ports->at[index] = port;
    port->ports = ports;
    port->link.ops = &ops;
    port->link.opaque = port;
    port->link.memory = ports->memory;
    port->link.num_ports = ports->count;
    port->link.index = index;
    port->woken = link_set_attention(&port->link, LINK_ASLEEP);
    link_set_up(&port->link, true);
    return port;
}

/* A page that faults follows the memory */
Ports *ports_new(unsigned count)
{
    size_t size = link_memory_size(count), room = (size + 4095) & -4096;
    uint8_t *pages = mmap(NULL, room + 4096, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Ports *ports = g_new0(Ports, 1);

    g_assert_true(pages != MAP_FAILED);
    g_assert_no_errno(mprotect(pages + room, 4096, PROT_NONE));
    ports->memory = (LinkMemory *)(pages + ((room - size) & -256));
    ports->count = count;
    for (unsigned i = 0; i < count; i++) {
        ports_restart(ports, i);
    }
    return ports;
}

void ports_free(Ports *ports)
{
    for (unsigned i = 0; i < ports->count; i++) {
        port_kill(ports->at[i]);
    }
    munmap((void *)((uintptr_t)ports->memory & -4096),
           link_memory_size(ports->count) + 4096);
    g_free(ports);
}

void port_serve(Port *port)
{
    for (int serves = 0; port->woken; serves++) {
        g_assert_cmpint(serves, <, MAX_SERVES);
        port->woken = false;
        port->woken |= link_serve(&port->link, true);
        link_flush(&port->link);
    }
}
