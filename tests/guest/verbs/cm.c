/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Connections made by rdma_cm, to this guest or to the one named by $PEER
 */

#include <netdb.h>
#include <rdma/rdma_cma.h>

#include "cases.h"

#define SERVICE "7471"
#define CYCLES 2000

typedef struct Connection {
    struct rdma_cm_id *id;
    End end;
} Connection;

static struct rdma_event_channel *new_channel(void)
{
    return MADE(rdma_create_event_channel());
}

/* Returns the event's id, and keeps the peer's private data in @remote */
static struct rdma_cm_id *await(struct rdma_event_channel *channel,
                                enum rdma_cm_event_type type, Address *remote)
{
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;

    CHECK(readable(channel->fd, PATIENCE));
    OK(rdma_get_cm_event(channel, &event));
    if (event->event != type) {
        FAIL("%s (%d); expected %s", rdma_event_str(event->event),
             event->status, rdma_event_str(type));
    }
    if (remote) {
        memcpy(remote, event->param.conn.private_data, sizeof(*remote));
    }
    id = event->id;
    OK(rdma_ack_cm_event(event));
    return id;
}

static struct sockaddr *resolve(const char *host)
{
    struct addrinfo *found, hints = { .ai_family = AF_INET };

    OK(getaddrinfo(host, SERVICE, &hints, &found));
    return found->ai_addr;
}

static struct sockaddr *own_address(void)
{
    char name[64];

    OK(gethostname(name, sizeof(name)));
    return resolve(name);
}

/* rdma_cm has a context of its own, which replaces the case's */
static void adopt_context(void)
{
    use_context(MADE(rdma_get_devices(NULL))[0]);
}

static struct rdma_event_channel *listen_here(void)
{
    struct rdma_event_channel *channel = new_channel();
    struct rdma_cm_id *id;

    OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    OK(rdma_bind_addr(id, own_address()));
    OK(rdma_listen(id, 8));
    return channel;
}

static Connection new_connection(uint8_t *memory, unsigned rights)
{
    struct ibv_cq *cq = new_cq(31);

    return (Connection) { .end = {
        .options = *OPTIONS(.cq = cq, .size = PAGE),
        .cq = cq,
        .buf = memory,
        .mr = region(memory, PAGE, MR_RIGHTS | rights),
    } };
}

static void create_qp(Connection *c)
{
    struct ibv_qp_init_attr_ex init = qp_init_attr(&c->end.options);

    OK(rdma_create_qp_ex(c->id, &init));
    c->end.qp = c->id->qp;
}

static void request(Connection *c, struct rdma_event_channel *channel,
                    struct sockaddr *server, int depth)
{
    OK(rdma_create_id(channel, &c->id, NULL, RDMA_PS_TCP));
    OK(rdma_resolve_addr(c->id, NULL, server, PATIENCE * 1000));
    await(channel, RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
    OK(rdma_resolve_route(c->id, PATIENCE * 1000));
    await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
    create_qp(c);
    OK(rdma_connect(c->id, &(struct rdma_conn_param) {
        .initiator_depth = depth, .retry_count = 7, .rnr_retry_count = 7 }));
}

static void answer(Connection *c, struct rdma_event_channel *channel, int depth)
{
    Address address;

    c->id = await(channel, RDMA_CM_EVENT_CONNECT_REQUEST, NULL);
    create_qp(c);
    address = address_of(&c->end);
    OK(rdma_accept(c->id, &(struct rdma_conn_param) {
        .private_data = &address, .private_data_len = sizeof(address),
        .responder_resources = depth, .rnr_retry_count = 7 }));
}

static void established(Connection *c, Address *remote)
{
    await(c->id->channel, RDMA_CM_EVENT_ESTABLISHED, remote);
}

static void finish(Connection *c)
{
    await(c->id->channel, RDMA_CM_EVENT_DISCONNECTED, NULL);
    rdma_disconnect(c->id);
    rdma_destroy_qp(c->id);
    OK(rdma_destroy_id(c->id));
}

static End *connect_to_self(uint8_t *memory, unsigned rights, int depth)
{
    static Connection client, server;
    struct rdma_event_channel *listener;

    adopt_context();
    listener = listen_here();
    client = new_connection(noise(), 0);
    server = new_connection(memory, rights);
    request(&client, new_channel(), own_address(), depth);
    answer(&server, listener, depth);
    established(&client, &client.end.remote);
    established(&server, NULL);
    return &client.end;
}

CASE(rule4_rdma_cm_connection_is_flushable)
{
    uint8_t *pmem = map_file(DAX, 0, HUGE_PAGE);
    End *a = connect_to_self(pmem, FLUSH_RIGHTS, 1);

    RUN(a, RDMA_WRITE, SUCCESS, .length = PAGE);
    RUN(a, FLUSH, SUCCESS, .length = PAGE);
    RUN(a, FLUSH, SUCCESS, .length = PAGE, .placement = IBV_FLUSH_PERSISTENT);
    SAME(pmem, noise(), PAGE);
}

/* This is Linux's doing, and the manual warns of it */
CASE(rdma_cm_grants_no_flush_without_responder_resources)
{
    End *a = connect_to_self(map_memory(PAGE), IBV_ACCESS_FLUSH_GLOBAL, 0);

    RUN(a, RDMA_WRITE, SUCCESS);
    RUN(a, FLUSH, REM_INV_REQ_ERR);
}

CASE(thousands_of_connect_write_disconnect_cycles)
{
    struct rdma_event_channel *listener, *channel = new_channel();
    struct sockaddr *address = own_address();
    Connection client, server;

    adopt_context();
    listener = listen_here();
    client = new_connection(noise(), 0);
    server = new_connection(map_memory(PAGE), 0);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        request(&client, channel, address, 1);
        answer(&server, listener, 1);
        established(&client, &client.end.remote);
        established(&server, NULL);
        RUN(&client.end, RDMA_WRITE, SUCCESS, .local = noise() + cycle);
        SAME(server.end.buf, noise() + cycle, DEFAULT_LENGTH);
        OK(rdma_disconnect(client.id));
        finish(&server);
        finish(&client);
    }
}

PART(flush_off_server)
{
    struct rdma_event_channel *listener;
    Connection c;

    adopt_context();
    listener = listen_here();
    c = new_connection(map_memory(PAGE), 0);
    puts("ready");
    answer(&c, listener, 1);
    established(&c, NULL);
    EVENT(QP_REQ_ERR, c.end.qp);
    SAME(c.end.buf, noise(), PAGE);
}

PART(flush_off_client)
{
    Connection c;

    adopt_context();
    c = new_connection(noise(), 0);
    request(&c, new_channel(), resolve(MADE(getenv("PEER"))), 1);
    established(&c, &c.end.remote);
    RUN(&c.end, RDMA_WRITE, SUCCESS, .length = PAGE);
    RUN(&c.end, FLUSH, REM_INV_REQ_ERR);
}
