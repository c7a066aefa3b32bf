/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-link: a netdev that is a port of a shared-memory link
 *
 * Any NIC can use it. Ours also exchanges open frames with it directly, unless
 * a filter has to see them.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/cutils.h"
#include "qemu/defer-call.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/memfd.h"
#include "qemu/timer.h"
#include "system/runstate.h"

#include "hw/lockstep/lockstep.h"
#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-link.h"
#include "hw/rdma/rxe-flush-poll.h"

#define LINE_RATE UINT64_C(100000000000)        /* what the NIC's port says */

#define TYPE_RXF_LINK "rxe-flush-link"
DECLARE_INSTANCE_CHECKER(RxfLink, RXF_LINK, TYPE_RXF_LINK)

struct RxfLink {
    DeviceState parent_obj;

    /* Properties */
    int32_t memory_fd, capture_fd, capture_interface;
    char *wake_fds;
    RxfLink *first;
    uint32_t blocked, silent;
    bool absent;

    Link link;
    RxfPoller *poller;          /* for all its links; none in lockstep */
    bool due;                   /* to be served, even with nothing pending */
    QEMUTimer *pacer;
    EventNotifier wakes[LINK_MAX_PORTS];
    NetClientState *nc;
    const RxfLinkClient *client;
    void *opaque;
    QEMUTimer *retry;           /* for a frame that the link would not take */
    bool serving, direct;
    bool delivering;            /* the NIC has yet to take a frame */
};

typedef struct RxfLinkNetdev {
    NetClientState nc;
    RxfLink *s;
} RxfLinkNetdev;

static RxfLink *rxf_link_of(NetClientState *nc)
{
    return container_of(nc, RxfLinkNetdev, nc)->s;
}

static RxfLink *rxf_link_state(Link *link)
{
    return container_of(link, RxfLink, link);
}

static int64_t rxf_link_now_ns(void *opaque)
{
    return lockstep_enabled() ? lockstep_now() : get_clock();
}

static void rxf_link_expire_within(QEMUTimer *timer, int64_t ns)
{
    timer_mod_anticipate_ns(timer, qemu_clock_get_ns(lockstep_clock()) + ns);
}

static void rxf_link_schedule(void *opaque)
{
    RxfLink *s = opaque;

    RXF_LOCK_GUARD();
    s->due = true;
    if (s->poller) {
        rxf_poller_schedule(s->poller);
    } else {
        rxf_link_expire_within(s->pacer, 0);
    }
}

static void rxf_link_flush(void *opaque)
{
    RxfLink *s = opaque;
    bool sent;

    RXF_LOCK_GUARD();
    sent = s->link.unpublished;
    link_flush(&s->link);
    if (sent && !s->serving && s->poller) {
        rxf_poller_expect(s->poller);
    }
}

/* The monitor changes these with no word to us, and the next turn sees that */
bool rxf_link_is_direct(RxfLink *s)
{
    return s->client && !qatomic_read(&QTAILQ_FIRST(&s->nc->filters)) &&
           !qatomic_read(&s->nc->link_down) &&
           !qatomic_read(&s->nc->peer->link_down);
}

unsigned rxf_link_find_lane(RxfLink *s, const uint8_t *mac)
{
    return rxf_link_is_direct(s) ? link_find(&s->link, mac) + 1 : 0;
}

bool rxf_link_send(RxfLink *s, unsigned lane, const RxfFrame *frame)
{
    bool has_room = link_send(&s->link, lane - 1, frame);

    defer_call(rxf_link_flush, s);
    return has_room;
}

static bool rxf_link_put(RxfLink *s, const uint8_t *frame, size_t len)
{
    if (!link_forward(&s->link, frame, len)) {
        return false;
    }
    defer_call(rxf_link_flush, s);
    return true;
}

bool rxf_link_forward(RxfLink *s, const uint8_t *frame, size_t len)
{
    return rxf_link_is_direct(s) && rxf_link_put(s, frame, len);
}

void rxf_link_use_thread(RxfLink *s)
{
    rxf_poller_use_thread(s->poller);
}

bool rxf_link_call_back(RxfLink *s)
{
    if (!s->poller || !s->poller->on_cpus) {
        return false;
    }
    rxf_link_schedule(s);
    return true;
}

bool rxf_link_is_silent(RxfLink *s, const uint8_t *mac)
{
    int port = link_find(&s->link, mac);

    return port >= 0 &&
           (s->silent & 1u << port || link_is_down(&s->link, port));
}

const char *rxf_link_why_lost(RxfLink *s, unsigned lane)
{
    return s->link.blocked & 1u << (lane - 1) ? "a partition is in the way" :
           link_is_down(&s->link, lane - 1) ? "the peer is down" : NULL;
}

void rxf_link_set_rate(RxfLink *s, uint64_t rate, uint64_t mac)
{
    link_set_rate(&s->link, rate, mac);
}

static ssize_t rxf_link_receive(NetClientState *nc, const uint8_t *frame,
                                size_t len)
{
    RxfLink *s = rxf_link_of(nc);

    RXF_LOCK_GUARD();
    if (!rxf_link_put(s, frame, len)) {
        rxf_link_expire_within(s->retry, LINK_STALL_NS / 10);
        return 0;
    }
    return MAX(len, 1);
}

static void rxf_link_retry(void *opaque)
{
    RxfLink *s = opaque;

    defer_call_begin();
    qemu_flush_queued_packets(s->nc);
    defer_call_end();
}

static void rxf_link_wake(void *opaque, unsigned port)
{
    Link *link = &((RxfLink *)opaque)->link;

    event_notifier_set(&rxf_link_state(link->first ?: link)->wakes[port]);
}

static void rxf_link_delivered(NetClientState *nc, ssize_t len)
{
    RxfLink *s = rxf_link_of(nc);

    RXF_LOCK_GUARD();
    s->delivering = false;
    rxf_link_schedule(s);
}

static bool rxf_link_deliver(void *opaque, const RxfFrame *frame)
{
    RxfLink *s = opaque;

    if (lockstep_enabled()) {
        lockstep_digest(frame->data, frame->len);
        lockstep_digest(frame->payload, frame->payload_len);
    }
    if (s->direct) {
        s->client->receive(s->opaque, frame);
        return true;
    }
    if (!link_seal(&s->link, frame)) {
        return true;
    }
    s->delivering = !qemu_send_packet_async(s->nc, frame->data,
                                            rxf_frame_len(frame),
                                            rxf_link_delivered);
    return !s->delivering;
}

static void rxf_link_room(void *opaque, unsigned port)
{
    RxfLink *s = opaque;

    if (s->client) {
        s->client->lane_ready(s->opaque, port + 1);
    }
    if (timer_pending(s->retry)) {
        timer_mod_ns(s->retry, 0);
    }
}

static void rxf_link_set_timer(void *opaque, int64_t deadline)
{
    RxfLink *s = opaque;

    rxf_link_expire_within(s->pacer, deadline - rxf_link_now_ns(s));
}

static void rxf_link_capture_failed(void *opaque, int error)
{
    error_report("the capture is incomplete, as it cannot be written: %s",
                 strerror(error));
    _exit(EXIT_FAILURE);
}

/* A stopped VM takes nothing, and its frames wait */
static bool rxf_link_serve(RxfLink *s, bool in_thread)
{
    const RxfLinkClient *client = s->client;
    bool more;

    RCU_READ_LOCK_GUARD();
    s->serving = true;
    s->direct = in_thread || rxf_link_is_direct(s);
    defer_call_begin();
    if (client) {
        client->begin(s->opaque);
    }
    more = link_serve(&s->link, (in_thread || runstate_is_running()) &&
                                !s->delivering);
    if (client) {
        client->end(s->opaque);
    }
    defer_call(rxf_link_flush, s);
    defer_call_end();
    s->serving = false;
    return more && !s->delivering;
}

static bool rxf_link_serve_all(Link *first, bool in_thread)
{
    bool more = false;

    for (Link *link = first; link; link = link->next) {
        RxfLink *s = rxf_link_state(link);

        if (!s->due && !atomic_load(&link_own_port(link)->pending)) {
            continue;
        }
        if (in_thread && !(s->client && s->client->suits_thread(s->opaque))) {
            rxf_poller_needs_bql(s->poller);
            continue;
        }
        s->due = false;
        if (rxf_link_serve(s, in_thread)) {
            s->due = more = true;
        }
    }
    return more;
}

static void rxf_link_serve_in_lockstep(void *first)
{
    while (rxf_link_serve_all(first, false)) {
        continue;
    }
}

static void rxf_link_pacer_expired(void *opaque)
{
    RxfLink *s = opaque;

    if (s->poller) {
        rxf_link_schedule(s);
    } else {
        s->due = true;
        rxf_link_serve_in_lockstep(&s->link);
    }
}

static uint32_t rxf_link_commit(void *first)
{
    uint32_t news = 0;

    for (Link *link = first; link; link = link->next) {
        news |= link_commit(link);
    }
    return news;
}

static int64_t rxf_link_delay(void)
{
    return lockstep_disturb(DISTURB_LINK, "delay");
}

static int64_t rxf_link_capture_clock(void)
{
    return lockstep_wall_clock() / SCALE_US;
}

static void rxf_link_vm_state_changed(void *opaque, bool running,
                                      RunState state)
{
    if (running) {
        rxf_link_schedule(opaque);
    }
}

static void rxf_link_status_changed(NetClientState *nc)
{
    RxfLink *s = rxf_link_of(nc);
    bool up = !nc->link_down && !s->absent;

    RXF_LOCK_GUARD();
    if (s->link.up == up) {
        return;
    }
    link_set_up(&s->link, up);
    /* The clock may be about to go back, and these would then be far off */
    if (!up) {
        timer_del(s->pacer);
        rxf_link_retry(s);
        timer_del(s->retry);
    }
}

static void rxf_link_set_absent(Object *obj, bool absent, Error **errp)
{
    RxfLink *s = RXF_LINK(obj);

    if (!s->nc) {
        error_setg(errp, "absent needs a link that is running; use qom-set");
        return;
    }
    s->absent = absent;
    rxf_link_status_changed(s->nc);
}

/* QEMU is about to exit */
static void rxf_link_cleanup(NetClientState *nc)
{
    RxfLink *s = rxf_link_of(nc);

    RXF_LOCK_GUARD();
    s->client = NULL;
    link_set_up(&s->link, false);
    timer_del(s->retry);
    timer_del(s->pacer);
}

static NetClientInfo rxf_link_info = {
    .type = NET_CLIENT_DRIVER_SOCKET,
    .size = sizeof(RxfLinkNetdev),
    .receive = rxf_link_receive,
    .link_status_changed = rxf_link_status_changed,
    .cleanup = rxf_link_cleanup,
};

bool rxf_is_link(NetClientState *netdev)
{
    return netdev->info == &rxf_link_info;
}

RxfLink *rxf_link_attach(NetClientState *netdev, const RxfLinkClient *client,
                         void *opaque)
{
    RxfLink *s;

    if (!netdev || !rxf_is_link(netdev)) {
        return NULL;
    }
    s = rxf_link_of(netdev);
    s->client = client;
    s->opaque = opaque;
    return s;
}

static bool rxf_link_parse_wakes(RxfLink *s, Error **errp)
{
    g_auto(GStrv) words = g_strsplit(s->wake_fds ?: "", ":", -1);
    Link *link = &s->link;
    int fd;

    link->num_ports = g_strv_length(words);
    if (link->num_ports > LINK_MAX_PORTS || link->index >= link->num_ports) {
        error_setg(errp, "wake-fds must name an eventfd for each of up to %d "
                   "ports, and port must be one of those", LINK_MAX_PORTS);
        return false;
    }
    for (unsigned i = 0; i < link->num_ports; i++) {
        fd = qemu_parse_fd(words[i]);
        if (fd < 0 || !g_unix_set_fd_nonblocking(fd, true, NULL)) {
            error_setg(errp, "wake-fds: '%s' is not an open descriptor",
                       words[i]);
            return false;
        }
        event_notifier_init_fd(&s->wakes[i], fd);
    }
    return true;
}

/* A peer that could shrink it could kill us with SIGBUS */
static bool rxf_link_map(RxfLink *s, Error **errp)
{
    size_t size = link_memory_size(s->link.num_ports);
    int seals = fcntl(s->memory_fd, F_GET_SEALS);

    if (seals < 0 || !(seals & F_SEAL_SHRINK) ||
        lseek(s->memory_fd, 0, SEEK_END) < (off_t)size) {
        error_setg(errp, "memory-fd must be a memfd of at least %zu bytes, "
                   "sealed against shrinking", size);
        return false;
    }
    s->link.memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                          s->memory_fd, 0);
    if (s->link.memory == MAP_FAILED) {
        error_setg_errno(errp, errno, "cannot map memory-fd");
        return false;
    }
    return true;
}

/* CPUs can poll only one word, so a link may share another's wake-ups */
static bool rxf_link_connect(RxfLink *s, Error **errp)
{
    if (!s->first) {
        return rxf_link_parse_wakes(s, errp);
    }
    if (s->wake_fds || s->first->first || !DEVICE(s->first)->realized) {
        error_setg(errp, "first must be a link that has wake-fds, and then "
                   "this one must have none");
        return false;
    }
    s->link.index = s->first->link.index;
    s->link.num_ports = s->first->link.num_ports;
    return true;
}

static void rxf_link_join_lockstep(RxfLink *s)
{
    static const LinkLockstepOps ops = {
        lockstep_staged, lockstep_order, rxf_link_delay, LINE_RATE,
    };

    s->link.lockstep = &ops;
    if (s->link.capture) {
        s->link.capture->clock = rxf_link_capture_clock;
    }
    if (!s->first) {
        lockstep_set_medium(&(LockstepMedium) {
            rxf_link_commit, rxf_link_serve_in_lockstep, &s->link,
        });
    }
}

static void rxf_link_start_poller(RxfLink *s)
{
    if (s->first) {
        s->poller = s->first->poller;
        return;
    }
    s->poller = g_new(RxfPoller, 1);
    *s->poller = (RxfPoller) { .link = &s->link, .serve = rxf_link_serve_all };
    rxf_poller_start(s->poller,
                     event_notifier_get_fd(&s->wakes[s->link.index]));
}

static void rxf_link_realize(DeviceState *dev, Error **errp)
{
    static const LinkOps ops = {
        rxf_link_wake, rxf_link_deliver, rxf_link_room, rxf_link_now_ns,
        rxf_link_capture_failed, rxf_link_set_timer,
    };
    RxfLink *s = RXF_LINK(dev);

    RXF_LOCK_GUARD();
    if (!dev->id || qemu_find_netdev(dev->id)) {
        error_setg(errp, "id must be a new name, for the netdev");
        return;
    }
    if (!rxf_link_connect(s, errp) || !rxf_link_map(s, errp)) {
        return;
    }
    s->link.ops = &ops;
    s->link.opaque = s;
    if (s->capture_fd >= 0) {
        s->link.capture = link_capture_new(s->capture_fd);
        s->link.capture->interface = s->capture_interface;
    }
    s->nc = qemu_new_net_client(&rxf_link_info, NULL, TYPE_RXF_LINK, dev->id);
    s->nc->do_not_pad = true;
    container_of(s->nc, RxfLinkNetdev, nc)->s = s;
    s->retry = timer_new_ns(lockstep_clock(), rxf_link_retry, s);
    s->pacer = timer_new_ns(lockstep_clock(), rxf_link_pacer_expired, s);
    if (s->first) {
        link_join(&s->link, &s->first->link);
    }
    if (lockstep_enabled()) {
        rxf_link_join_lockstep(s);
    } else {
        rxf_link_start_poller(s);
    }
    qemu_add_vm_change_state_handler(rxf_link_vm_state_changed, s);
    link_block(&s->link, s->blocked);
    /* The port's last process may have been killed with one */
    link_set_rate(&s->link, 0, 0);
    link_set_up(&s->link, true);
}

static void rxf_link_set_ports(Object *obj, Visitor *v, const char *name,
                               void *opaque, Error **errp)
{
    RxfLink *s = RXF_LINK(obj);
    uint32_t *ports = G_STRUCT_MEMBER_P(s, (size_t)opaque);

    RXF_LOCK_GUARD();
    if (visit_type_uint32(v, name, ports, errp)) {
        link_block(&s->link, s->blocked);
    }
}

static void rxf_link_get_dropped(Object *obj, Visitor *v, const char *name,
                                 void *opaque, Error **errp)
{
    RXF_LOCK_GUARD();
    visit_type_uint64(v, name, &RXF_LINK(obj)->link.dropped, errp);
}

static const Property rxf_link_properties[] = {
    DEFINE_PROP_UINT32("port", RxfLink, link.index, 0),
    DEFINE_PROP_INT32("memory-fd", RxfLink, memory_fd, -1),
    DEFINE_PROP_STRING("wake-fds", RxfLink, wake_fds),
    DEFINE_PROP_INT32("capture-fd", RxfLink, capture_fd, -1),
    DEFINE_PROP_INT32("capture-interface", RxfLink, capture_interface, -1),
    DEFINE_PROP_LINK("first", RxfLink, first, TYPE_RXF_LINK, RxfLink *),
};

static void rxf_link_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "A netdev on shared memory, between the VMs of one host";
    dc->realize = rxf_link_realize;
    dc->hotpluggable = false;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, rxf_link_properties);
    object_class_property_add(klass, "dropped", "uint64", rxf_link_get_dropped,
                              NULL, NULL, NULL);
    object_class_property_set_description(klass, "dropped",
        "Frames that were malformed, or for a port that is down or blocked");
    object_class_property_add(klass, "blocked", "uint32", NULL,
                              rxf_link_set_ports, NULL,
                              (void *)offsetof(RxfLink, blocked));
    object_class_property_set_description(klass, "blocked",
        "A bit for each port whose frames are dropped instead of sent");
    object_class_property_add_bool(klass, "absent", NULL, rxf_link_set_absent);
    object_class_property_set_description(klass, "absent",
        "Be down to all peers, without telling the NIC (QMP only)");
    object_class_property_add(klass, "silent", "uint32", NULL,
                              rxf_link_set_ports, NULL,
                              (void *)offsetof(RxfLink, silent));
    object_class_property_set_description(klass, "silent",
        "A bit for each port that cannot answer, and so gets no patience");
}

static const TypeInfo rxf_link_types[] = {
    {
        .name = TYPE_RXF_LINK,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(RxfLink),
        .class_init = rxf_link_class_init,
    },
};

DEFINE_TYPES(rxf_link_types)
