/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A port of a link, whose peer writes what it likes to their memory
 */

#include "fuzz.h"
#include "tests/unit/harness/ports.h"

typedef struct Move {
    uint8_t action;
    uint8_t place;
    uint16_t offset;
    uint32_t value;
} Move;

enum { SEND_OPEN, FORWARD, SCRIBBLE, SERVE, FLIP, RESTART, WAIT, NUM_MOVES };

static void send_open(Port *port, const Move *move)
{
    struct rxf_av av = { .vlan = htole16(move->offset) };
    static RoceFrame frame;
    RxfFrame view;

    roce_packet_build(&frame, av.dmac, &av, &(RocePacket) {
        .op = ROCE_OP_WRITE,
        .flags = ROCE_ONLY,
        .payload_len = move->value % (ROCE_MAX_PAYLOAD + 1),
    });
    view = roce_frame_view(&frame);
    link_send(&port->link, !port->link.index, &view);
}

/* Near what the reader will look at next, or at the indices and flags */
static void scribble(Port *port, const Move *move)
{
    LinkEnd *end = &port->link.peers[!port->link.index].from;
    LinkPort *shared = link_own_port(&port->link);
    void *places[] = {
        end->channel->bytes + end->own % LINK_CHANNEL_SIZE + move->offset % 160,
        end->channel->bytes + end->own % LINK_CHANNEL_SIZE,
        &end->channel->head, &end->channel->tail, &end->channel->wants_room,
        &shared->pending, &shared->attention, &shared->epoch,
    };

    memcpy(places[move->place / 2 % G_N_ELEMENTS(places)], &move->value,
           sizeof(move->value));
}

static void play(Ports *ports, const Move *move)
{
    static const uint8_t bytes[LINK_MAX_FRAME + 2] = { 0xff };
    Port *port = ports->at[move->place % 2];

    switch (move->action % NUM_MOVES) {
    case SEND_OPEN:
        send_open(port, move);
        break;
    case FORWARD:
        for (int i = 0; i <= move->offset % 8; i++) {
            link_forward(&port->link, bytes, move->value % sizeof(bytes));
        }
        break;
    case SCRIBBLE:
        scribble(port, move);
        break;
    case SERVE:
        port->woken = true;
        port_serve(port);
        g_queue_clear_full(&port->got, (GDestroyNotify)g_bytes_unref);
        break;
    case FLIP:
        link_set_up(&port->link, !port->link.up);
        break;
    case RESTART:
        port = ports_restart(ports, port->link.index);
        break;
    default:
        ports->now += move->value;
        break;
    }
    link_flush(&port->link);
}

/* Whatever was written, two new processes can use the memory */
void run_link(const uint8_t *data, size_t len)
{
    static const uint8_t broadcast[60] = { 0xff };
    g_autoptr(Ports) ports = ports_new(2);
    Move move;

    for (size_t at = 0; at + sizeof(move) <= len; at += sizeof(move)) {
        play(ports, memcpy(&move, data + at, sizeof(move)));
    }
    ports_restart(ports, 0);
    ports_restart(ports, 1);
    link_forward(&ports->at[0]->link, broadcast, sizeof(broadcast));
    link_flush(&ports->at[0]->link);
    port_serve(ports->at[1]);
    g_assert_cmpuint(ports->at[1]->got.length, ==, 1);
}

void seeds_of_link(SeedFunc *emit)
{
    for (uint8_t place = 1; place < 16; place += 2) {
        Move moves[] = {
            { SEND_OPEN, 0, RXF_NO_VLAN, 100 }, { FORWARD, 0, 7, 69000 },
            { FORWARD, 0, 7, 69000 }, { SCRIBBLE, place, 20, 4096 },
            { SERVE, 1, 0, 0 }, { SERVE, 0, 0, 0 }, { SERVE, 1, 0, 0 },
        };

        emit(moves, sizeof(moves));
    }
}
