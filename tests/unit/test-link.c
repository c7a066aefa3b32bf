/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The shared-memory link
 */

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/ports.h"
#include "hw/rdma/roce/wire/packet.h"

#define EVERYONE    UINT64_C(0xffffffffffff)
#define SIZE        4096
/* More frames than can wait between two ports */
#define FLOOD       1000

static uint8_t *put_number(uint8_t *at, uint64_t value, size_t len)
{
    value = htobe64(value);
    return mempcpy(at, (uint8_t *)&value + sizeof(value) - len, len);
}

static GBytes *frame(uint64_t to, uint64_t from, uint32_t number, size_t size)
{
    uint8_t *bytes = memset(g_malloc(MAX(size, 16)), number % 251, size);

    put_number(put_number(put_number(bytes, to, 6), from, 6), number, 4);
    return g_bytes_new_take(bytes, size);
}

/* Port N has the address 2 * N */
static bool forward(Port *port, uint64_t to, uint32_t number, size_t size)
{
    g_autoptr(GBytes) bytes = frame(to, 2 * port->link.index, number, size);
    bool taken = link_forward(&port->link, g_bytes_get_data(bytes, NULL), size);

    link_flush(&port->link);
    return taken;
}

static void expect(Port *port, uint64_t to, uint64_t from, uint32_t number,
                   size_t size)
{
    g_autoptr(GBytes) wanted = frame(to, from, number, size);
    g_autoptr(GBytes) got = NULL;

    port_serve(port);
    got = g_queue_pop_head(&port->got);
    g_assert_nonnull(got);
    g_assert_true(g_bytes_equal(got, wanted));
}

static void expect_nothing(Port *port)
{
    port_serve(port);
    g_assert_cmpuint(port->got.length, ==, 0);
}

static void assert_floods(Ports *ports, unsigned from, uint64_t to)
{
    g_assert_true(forward(ports->at[from], to, 0, 60));
    for (unsigned i = 0; i < ports->count; i++) {
        if (i != from) {
            expect(ports->at[i], to, 2 * from, 0, 60);
        }
        expect_nothing(ports->at[i]);
    }
}

static Ports *acquainted(unsigned count)
{
    Ports *ports = ports_new(count);

    for (unsigned i = 0; i < count; i++) {
        assert_floods(ports, i, EVERYONE);
    }
    return ports;
}

/* Returns how many frames it took */
static uint32_t fill(Port *port, uint64_t to, uint32_t first)
{
    uint32_t number = first;

    while (number < first + FLOOD && forward(port, to, number, SIZE)) {
        number++;
    }
    return number - first;
}

static void settle(Ports *ports)
{
    for (bool again = true; again;) {
        again = false;
        for (unsigned i = 0; i < ports->count; i++) {
            again |= ports->at[i]->woken;
            port_serve(ports->at[i]);
        }
    }
}

static void test_forwarding(void)
{
    g_autoptr(Ports) ports = acquainted(3);
    g_autoptr(GBytes) moved = frame(EVERYONE, 0, 0, 60);

    forward(ports->at[0], 2, 1, 60);
    forward(ports->at[0], 0, 2, 60);
    g_assert_false(ports->at[2]->woken);
    expect(ports->at[1], 2, 0, 1, 60);
    assert_floods(ports, 0, 78);
    assert_floods(ports, 0, UINT64_C(0x010000000002));

    /* As after a migration */
    link_forward(&ports->at[2]->link, g_bytes_get_data(moved, NULL), 60);
    link_flush(&ports->at[2]->link);
    expect(ports->at[1], EVERYONE, 0, 0, 60);
    g_assert_cmpint(link_find(&ports->at[1]->link, (uint8_t[6]) { 0 }), ==, 2);
}

static void test_sizes(void)
{
    g_autoptr(Ports) ports = acquainted(2);

    for (uint32_t i = 0; i < 300; i++) {
        size_t size = i % 3 ? g_test_rand_int_range(14, LINK_MAX_FRAME) :
                      i % 2 ? 14 : LINK_MAX_FRAME;

        g_assert_true(forward(ports->at[0], 2, i, size));
        expect(ports->at[1], 2, 0, i, size);
    }
    forward(ports->at[0], 2, 0, 13);
    forward(ports->at[0], 2, 0, LINK_MAX_FRAME + 1);
    expect_nothing(ports->at[1]);
    g_assert_cmpuint(ports->at[0]->link.dropped, ==, 2);
}

static void test_incast(void)
{
    g_autoptr(Ports) ports = acquainted(LINK_MAX_PORTS);
    uint32_t sent[LINK_MAX_PORTS], next[LINK_MAX_PORTS] = { 0 };
    Port *target = ports->at[0];

    target->slow = true;
    for (unsigned i = 1; i < ports->count; i++) {
        sent[i] = fill(ports->at[i], 0, 0);
        g_assert_cmpuint(sent[i], <, FLOOD);
    }
    settle(ports);
    for (unsigned n = 0; target->got.length; n++) {
        unsigned from = ((uint8_t *)g_bytes_get_data(target->got.head->data,
                                                     NULL))[11] / 2;

        expect(target, 0, 2 * from, next[from]++, SIZE);
        /* They take turns */
        g_assert_true(n >= ports->count - 1 || next[from] == 1);
    }
    for (unsigned i = 1; i < ports->count; i++) {
        g_assert_cmpuint(next[i], ==, sent[i]);
        g_assert_cmphex(ports->at[i]->rooms, ==, 1);
    }
}

static void test_stall(void)
{
    g_autoptr(Ports) ports = acquainted(3);
    uint32_t kept = fill(ports->at[0], 2, 0);

    forward(ports->at[0], 4, 0, 60);
    expect(ports->at[2], 4, 0, 0, 60);
    ports->now += LINK_STALL_NS - 1;
    g_assert_false(forward(ports->at[0], EVERYONE, 0, 60));
    expect_nothing(ports->at[2]);
    ports->now++;
    g_assert_cmpuint(fill(ports->at[0], 2, kept), ==, FLOOD);
    g_assert_cmpuint(ports->memory->ports[1].overflows, ==, FLOOD);

    settle(ports);
    for (uint32_t i = 0; i < kept; i++) {
        expect(ports->at[1], 2, 0, i, SIZE);
    }
    expect_nothing(ports->at[1]);
    g_assert_cmpuint(fill(ports->at[0], 2, 0), <, FLOOD);
}

static void test_restart(void)
{
    g_autoptr(Ports) ports = acquainted(2);

    fill(ports->at[0], 2, 0);
    ports_restart(ports, 1);
    settle(ports);
    expect_nothing(ports->at[1]);
    g_assert_cmphex(ports->at[0]->rooms, ==, 2);

    /* Killed with a frame half sent, and a pending bit that woke nobody */
    link_send(&ports->at[0]->link, 1, &(RxfFrame) { .data = (uint8_t[99]) { 0 },
                                                    .len = 99 });
    ports->memory->ports[1].pending = 1;
    forward(ports_restart(ports, 0), 2, 7, 60);
    expect(ports->at[1], 2, 0, 7, 60);
    expect_nothing(ports->at[1]);
}

static void test_port_that_is_down(void)
{
    g_autoptr(Ports) ports = acquainted(2);

    link_set_up(&ports->at[1]->link, false);
    g_assert_cmpuint(fill(ports->at[0], 2, 0), ==, FLOOD);
    g_assert_cmpuint(ports->at[0]->link.dropped, ==, FLOOD);
    link_set_up(&ports->at[1]->link, true);
    assert_floods(ports, 0, EVERYONE);
}

static void test_attention(void)
{
    g_autoptr(Ports) ports = acquainted(2);
    Port *b = ports->at[1];

    g_assert_false(link_set_attention(&b->link, LINK_POLLING));
    forward(ports->at[0], 2, 0, 60);
    g_assert_false(b->woken);
    g_assert_true(link_own_port(&b->link)->kick);
    g_assert_true(link_set_attention(&b->link, LINK_ASLEEP));
    g_assert_false(link_serve(&b->link, false));
    g_assert_cmpuint(b->got.length, ==, 0);
    b->woken = true;
    expect(b, 2, 0, 0, 60);
}

static void test_garbage(void)
{
    static const LinkRecord records[] = {
        { 13, LINK_SEALED }, { LINK_MAX_FRAME + 1, LINK_SEALED },
        { 4000, LINK_SEALED }, { RXF_MAX_HEADERS + 1, 0 }, { 60, 4097 },
        { UINT32_MAX - 7, 0 },
    };
    g_autoptr(Ports) ports = acquainted(2);
    LinkEnd *end = &ports->at[0]->link.peers[1].to;

    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        uint8_t *at = end->channel->bytes + end->own;

        forward(ports->at[0], 2, 0, 200);
        memcpy(at, &records[i], sizeof(records[i]));
        expect_nothing(ports->at[1]);
        g_assert_cmpuint(ports->at[1]->link.dropped, ==, i + 1);
        assert_floods(ports, 0, EVERYONE);
    }
}

static void build_open(RoceFrame *built, const uint8_t *payload, uint32_t len)
{
    struct rxf_av av = { .dmac[5] = 2, .vlan = htole16(RXF_NO_VLAN) };

    roce_packet_build(built, (uint8_t[6]) { 0 }, &av, &(RocePacket) {
        .op = ROCE_OP_SEND, .flags = ROCE_ONLY, .payload = payload,
        .payload_len = len,
    });
}

/* What is captured, what arrives and what sealing gives are all the same */
static void test_open_frames(void)
{
    g_autoptr(Ports) ports = acquainted(2);
    int fd = memfd_create("capture", 0);
    uint8_t payload[ROCE_MAX_PAYLOAD], stored[sizeof(RoceFrame)];
    off_t at = 0;

    ports->at[0]->link.capture = link_capture_new(fd);
    for (uint32_t len = 0; len <= sizeof(payload); len += len < 6 ? 1 : 409) {
        g_autoptr(GBytes) got = NULL;
        uint32_t header[4];
        RoceFrame built;
        RxfFrame view;

        build_open(&built, memset(payload, len, len), len);
        view = roce_frame_view(&built);
        g_assert_true(link_send(&ports->at[0]->link, 1, &view));
        expect_nothing(ports->at[1]);
        link_flush(&ports->at[0]->link);
        port_serve(ports->at[1]);
        got = g_queue_pop_head(&ports->at[1]->got);

        roce_frame_seal(&built);
        g_assert_cmpmem(g_bytes_get_data(got, NULL), g_bytes_get_size(got),
                        built.start, built.len);
        at += pread(fd, header, sizeof(header), at);
        g_assert_cmpuint(header[2], ==, header[3]);
        at += pread(fd, stored, header[2], at);
        g_assert_cmpmem(stored, header[2], built.start, built.len);
    }
    g_assert_cmpint(lseek(fd, 0, SEEK_END), ==, at);
    close(fd);
}

/* All but the first of these go past the caches, from any alignment */
static void test_stream_to_a_reader_that_polls(void)
{
    g_autoptr(Ports) ports = acquainted(2);
    uint8_t bytes[ROCE_MAX_PAYLOAD + FLOOD];
    Port *a = ports->at[0], *b = ports->at[1];

    for (size_t i = 0; i < sizeof(bytes); i++) {
        bytes[i] = i % 251;
    }
    link_set_attention(&b->link, LINK_POLLING);
    for (int i = 0; i < FLOOD; i++) {
        g_autoptr(GBytes) got = NULL;
        RoceFrame built;
        RxfFrame view;

        build_open(&built, bytes + i, ROCE_MAX_PAYLOAD);
        view = roce_frame_view(&built);
        g_assert_true(link_send(&a->link, 1, &view));
        link_flush(&a->link);
        g_assert_true(a->link.peers[1].to.reader_polls);
        link_serve(&b->link, true);
        got = g_queue_pop_head(&b->got);
        roce_frame_seal(&built);
        g_assert_cmpmem(g_bytes_get_data(got, NULL), g_bytes_get_size(got),
                        built.start, built.len);
    }
}

static void test_open_frame_that_lies(void)
{
    RoceFrame built;
    RoceRoute route;
    RocePacket pkt;

    build_open(&built, NULL, 64);
    for (int len = -8; len <= 8; len++) {
        for (int payload_len = -8; payload_len <= 8; payload_len++) {
            RxfFrame view = roce_frame_view(&built);

            view.len += len;
            view.payload_len += payload_len;
            g_assert_cmpint(roce_frame_parse(&view, &route, &pkt), ==,
                            len || payload_len ? ROCE_PARSE_MALFORMED
                                               : ROCE_PARSE_OK);
        }
    }
}

static void test_full_disk(void)
{
    g_autoptr(Ports) ports = acquainted(1);
    int fd = open("/dev/full", O_WRONLY);

    ports->at[0]->link.capture = link_capture_new(fd);
    forward(ports->at[0], 0, 0, 60);
    g_assert_cmpint(ports->at[0]->capture_error, ==, ENOSPC);
    close(fd);
}

#define RACE_FRAMES 20000

static void *race_to_send(void *port)
{
    for (uint32_t i = 0; i < RACE_FRAMES; i++) {
        while (!forward(port, 2, i, 60 + i % 3000)) {
            link_serve(&((Port *)port)->link, true);
            g_thread_yield();
        }
    }
    while (((Port *)port)->link.peers[1].backlog.length) {
        link_serve(&((Port *)port)->link, true);
        link_flush(&((Port *)port)->link);
        g_thread_yield();
    }
    return NULL;
}

/* With a backlog, a lost request for room would hang this */
static void test_two_threads(void)
{
    g_autoptr(Ports) ports = acquainted(2);
    Port *b = ports->at[1];
    GThread *sender;

    link_set_attention(&ports->at[0]->link, LINK_AWAKE);
    link_set_attention(&b->link, LINK_AWAKE);
    sender = g_thread_new("sender", race_to_send, ports->at[0]);
    for (uint32_t i = 0; i < RACE_FRAMES; i++) {
        while (!b->got.length) {
            link_serve(&b->link, true);
            g_thread_yield();
        }
        expect(b, 2, 0, i, 60 + i % 3000);
    }
    g_thread_join(sender);
}

static void test_partition(void)
{
    g_autoptr(Ports) ports = acquainted(3);
    Port *a = ports->at[0], *b = ports->at[1], *c = ports->at[2];

    link_block(&a->link, 1 << 1);
    forward(a, 2, 1, 60);
    forward(a, EVERYONE, 2, 60);
    forward(b, 0, 3, 60);
    expect_nothing(b);
    expect(c, EVERYONE, 0, 2, 60);
    expect(a, 0, 2, 3, 60);
    g_assert_cmpuint(a->link.dropped, ==, 1);
    link_block(&a->link, 0);
    assert_floods(ports, 0, EVERYONE);
}

static void test_links_that_share_a_wake_up(void)
{
    g_autoptr(Ports) first = acquainted(2);
    g_autoptr(Ports) second = acquainted(2);
    Link *receiver = &first->at[1]->link;

    for (int i = 0; i < 2; i++) {
        link_join(&second->at[i]->link, &first->at[i]->link);
    }
    g_assert_false(link_set_attention(receiver, LINK_POLLING));
    forward(second->at[0], 2, 1, 60);
    g_assert_true(atomic_load(&link_own_port(receiver)->kick));
    g_assert_true(link_set_attention(receiver, LINK_ASLEEP));
    second->at[1]->woken = true;
    expect(second->at[1], 2, 0, 1, 60);
    expect_nothing(first->at[1]);
}

/*
 * Has all other ports flood port 0 for the time of FLOOD frames at @rate, on a
 * host whose timers are up to 2 ms late. Each sender must get @share of those.
 */
static void assert_rate(Ports *ports, uint64_t rate, double share)
{
    int64_t frame_ns = (SIZE + 24) * 8 * 1000 * RXF_MS / rate;
    int64_t frames = MAX(FLOOD, 100 * RXF_MS / frame_ns);
    int64_t end = ports->now + frames * frame_ns;
    uint32_t sent[LINK_MAX_PORTS] = { 0 };

    while (ports->now < end) {
        int64_t next = RXF_NEVER;

        for (unsigned i = 1; i < ports->count; i++) {
            Port *port = ports->at[i];

            port->timer = 0;
            port->woken = true;
            port_serve(port);
            while (!port->link.paced && forward(port, 0, sent[i], SIZE)) {
                sent[i]++;
                port_serve(ports->at[0]);
                g_queue_clear_full(&ports->at[0]->got,
                                   (GDestroyNotify)g_bytes_unref);
            }
            next = MIN(next, port->timer);
        }
        ports->now = next + g_test_rand_int_range(0, 2 * RXF_MS);
    }
    for (unsigned i = 1; i < ports->count; i++) {
        g_assert_cmpfloat_with_epsilon(sent[i], frames * share, frames * 0.03);
        g_assert_cmpuint(ports->at[i]->link.dropped, ==, 0);
    }
}

static void test_rate(void)
{
    for (uint64_t rate = 1000000; rate <= 10000000000; rate *= 100) {
        for (int end = 0; end < 2; end++) {
            g_autoptr(Ports) ports = acquainted(2);

            ports->now = 1000 * RXF_MS;
            link_set_rate(&ports->at[end]->link, rate, 0);
            assert_rate(ports, rate, 1);
        }
    }
}

static void test_slow_sender_saves_up_no_time(void)
{
    g_autoptr(Ports) ports = acquainted(2);
    Port *a = ports->at[0];

    ports->now = 1000 * RXF_MS;
    link_set_rate(&a->link, 100000000, 0);
    forward(a, 2, 0, SIZE);
    ports->now = a->timer + 100 * RXF_US;
    a->woken = true;
    port_serve(a);
    for (int i = 0; i < 100; i++) {
        ports->now += 500 * RXF_US;
        forward(a, 2, 0, 60);
    }
    g_assert_cmpuint(a->link.paced, ==, 0);
    forward(a, 2, 0, SIZE);
    g_assert_cmpuint(a->link.paced, ==, 1 << 1);
}

static void test_senders_share_a_rate(void)
{
    g_autoptr(Ports) ports = acquainted(4);

    ports->now = 1000 * RXF_MS;
    link_set_rate(&ports->at[0]->link, 1000000, 0);
    assert_rate(ports, 1000000, 1.0 / 3);
}

static void test_rate_to_one_peer(void)
{
    g_autoptr(Ports) ports = acquainted(3);
    Port *a = ports->at[0], *b = ports->at[1], *c = ports->at[2];

    ports->now = 1000 * RXF_MS;
    link_set_rate(&a->link, 1000000, 2);
    forward(a, 2, 1, 101);
    forward(a, 4, 2, 101);
    forward(b, 0, 3, 101);
    expect(c, 4, 0, 2, 101);
    expect(a, 0, 2, 3, 101);
    expect_nothing(b);
    g_assert_cmpint(a->timer - ports->now, ==, RXF_MS);
    ports->now = a->timer;
    a->woken = true;
    port_serve(a);
    expect(b, 2, 0, 1, 101);
}

static int64_t next_delay;

static void do_nothing(void)
{
}

static int64_t take_delay(void)
{
    int64_t delay = next_delay;

    next_delay = 0;
    return delay;
}

static void commit(Ports *ports, uint32_t news)
{
    g_assert_cmphex(link_commit(&ports->at[0]->link), ==, news);
    RXF_FOREACH_BIT(port, news) {
        ports->at[port]->woken = true;
    }
}

static void test_lockstep(void)
{
    static const LinkLockstepOps ops = {
        .staged = do_nothing, .order = do_nothing, .delay = take_delay,
    };
    g_autoptr(Ports) ports = ports_new(2);
    Port *a = ports->at[0], *b = ports->at[1];

    a->link.lockstep = b->link.lockstep = &ops;
    link_set_up(&a->link, true);
    link_set_up(&b->link, true);
    settle(ports);

    forward(a, EVERYONE, 1, 60);
    b->woken = true;
    expect_nothing(b);
    commit(ports, 2);
    expect(b, EVERYONE, 0, 1, 60);

    /* A frame that is held up keeps its place */
    next_delay = 500;
    forward(a, EVERYONE, 2, 60);
    forward(a, EVERYONE, 3, 60);
    commit(ports, 0);
    g_assert_cmpint(a->timer, ==, ports->now + 500);
    ports->now = a->timer;
    a->woken = true;
    port_serve(a);
    commit(ports, 2);
    expect(b, EVERYONE, 0, 2, 60);
    expect(b, EVERYONE, 0, 3, 60);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/link/forwarding", test_forwarding);
    g_test_add_func("/link/sizes", test_sizes);
    g_test_add_func("/link/incast", test_incast);
    g_test_add_func("/link/stall", test_stall);
    g_test_add_func("/link/restart", test_restart);
    g_test_add_func("/link/port-that-is-down", test_port_that_is_down);
    g_test_add_func("/link/partition", test_partition);
    g_test_add_func("/link/links-that-share-a-wake-up",
                    test_links_that_share_a_wake_up);
    g_test_add_func("/link/rate", test_rate);
    g_test_add_func("/link/slow-sender-saves-up-no-time",
                    test_slow_sender_saves_up_no_time);
    g_test_add_func("/link/senders-share-a-rate", test_senders_share_a_rate);
    g_test_add_func("/link/rate-to-one-peer", test_rate_to_one_peer);
    g_test_add_func("/link/attention", test_attention);
    g_test_add_func("/link/garbage", test_garbage);
    g_test_add_func("/link/open-frames", test_open_frames);
    g_test_add_func("/link/stream-to-a-reader-that-polls",
                    test_stream_to_a_reader_that_polls);
    g_test_add_func("/link/open-frame-that-lies", test_open_frame_that_lies);
    g_test_add_func("/link/full-disk", test_full_disk);
    g_test_add_func("/link/two-threads", test_two_threads);
    g_test_add_func("/link/lockstep", test_lockstep);
    return g_test_run();
}
