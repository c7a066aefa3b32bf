/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the races share. None of their mistakes is here.
 */

#include <netdb.h>
#include <netinet/tcp.h>

#include "races.h"

#define SERVICE "18624"
#define POOL_SIZE (8 * MIB)

static int peer;

struct addrinfo *server_address(void)
{
    struct addrinfo *found, hints = {
        .ai_family = AF_INET,
        .ai_socktype = SOCK_STREAM,
    };

    OK(getaddrinfo(SERVER, SERVICE, &hints, &found));
    return found;
}

static int accept_client(const struct addrinfo *server)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1, fd;

    OK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
    OK(bind(listener, server->ai_addr, server->ai_addrlen));
    OK(listen(listener, 1));
    fd = accept(listener, NULL, NULL);
    CHECK(fd >= 0);
    close(listener);
    return fd;
}

static int connect_to_server(const struct addrinfo *server)
{
    for (;;) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        if (!connect(fd, server->ai_addr, server->ai_addrlen)) {
            return fd;
        }
        CHECK(errno == ECONNREFUSED);
        close(fd);
        usleep(5000);
    }
}

void meet(void)
{
    struct addrinfo *server = server_address();
    int on = 1;

    peer = node ? accept_client(server) : connect_to_server(server);
    OK(setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
    freeaddrinfo(server);
    barrier();
}

void tell(const void *data, size_t length)
{
    EQUAL(send(peer, data, length, MSG_NOSIGNAL), length);
}

void hear(void *data, size_t length)
{
    if (recv(peer, data, length, MSG_WAITALL) != (ssize_t)length) {
        FAIL("the other node has gone");
    }
}

void barrier(void)
{
    char token = 0;

    tell(&token, 1);
    hear(&token, 1);
}

/* Sets the variable @name to one item of the variable @list */
static void choose(const char *name, const char *list, int index)
{
    char *copy = MADE(strdup(MADE(getenv(list)))), *rest = copy, *item;

    do {
        item = strsep(&rest, ",");
    } while (index--);
    if (!item) {
        FAIL("%s is too short: this race needs --rails 2", list);
    }
    OK(setenv(name, item, true));
    free(copy);
}

void use_rail(int rail)
{
    choose("RXF_DEV", "RXF_DEVS", rail);
    choose("RXF_GID", "RXF_GIDS", rail);
    use_context(ibv_open_device(find_device()));
}

struct ibv_cq *event_cq(void)
{
    struct ibv_comp_channel *channel = MADE(ibv_create_comp_channel(context));

    return MADE(ibv_create_cq(context, 63, NULL, channel, 0));
}

Address swap_addresses(const End *end)
{
    Address address = address_of(end);

    tell(&address, sizeof(address));
    hear(&address, sizeof(address));
    return address;
}

End *across(End *end)
{
    connect_to(end, swap_addresses(end));
    barrier();
    return end;
}

struct ibv_mr *new_pool(void)
{
    uint8_t *memory = map_memory(POOL_SIZE);

    for (size_t done = 0; done < POOL_SIZE; done += NOISE_SIZE) {
        memcpy(memory + done, noise(), NOISE_SIZE);
    }
    return region(memory, POOL_SIZE, MR_RIGHTS);
}

const uint8_t *payload(int number)
{
    return noise() + number * MESSAGE;
}

uint8_t *slot(const End *end, int number)
{
    return end->buf + number * MESSAGE;
}

void receive_in_slots(End *end, int count)
{
    for (int i = 0; i < count; i++) {
        RECEIVE(end, .id = i, .local = slot(end, i), .length = MESSAGE);
    }
}

void send_message(End *end, int number, unsigned flags)
{
    POST(end, SEND, .id = number, .local = (void *)payload(number),
         .length = MESSAGE, .flags = IBV_SEND_INLINE | flags);
}

void echo(End *end, int count)
{
    for (int i = 0; i < count; i++) {
        struct ibv_wc wc = AWAIT(end->cq);

        POST(end, SEND, .local = slot(end, wc.wr_id), .length = wc.byte_len,
             .flags = IBV_SEND_INLINE);
    }
}

void take_event(struct ibv_cq *cq)
{
    void *cq_context;

    OK(ibv_get_cq_event(cq->channel, &cq, &cq_context));
    ibv_ack_cq_events(cq, 1);
}

struct ibv_wc await_any(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) != 1) {
        OK(ibv_req_notify_cq(cq, 0));
        if (ibv_poll_cq(cq, 1, &wc) == 1) {
            break;
        }
        take_event(cq);
    }
    return wc;
}

struct ibv_wc spin_any(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    int polled;

    do {
        polled = ibv_poll_cq(cq, 1, &wc);
    } while (!polled);
    EQUAL(polled, 1);
    return wc;
}

struct ibv_wc success_at(Place place, struct ibv_wc wc)
{
    if (wc.status != IBV_WC_SUCCESS) {
        fail_at(place, "request %" PRIu64 " ended with '%s'", wc.wr_id,
                ibv_wc_status_str(wc.status));
    }
    return wc;
}

pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    OK(pthread_create(&thread, NULL, run, argument));
    return thread;
}

void finish(pthread_t thread)
{
    OK(pthread_join(thread, NULL));
}
