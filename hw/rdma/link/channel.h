/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A ring of frames, from one process to another
 */

#ifndef HW_RDMA_LINK_CHANNEL_H
#define HW_RDMA_LINK_CHANNEL_H

#include "hw/rdma/link/shared.h"

/* Each end keeps its own index, and checks the other's */
typedef struct LinkEnd {
    LinkChannel *channel;
    bool stages;                /* the other sees nothing until a commit */
    uint32_t own;
    uint32_t published;
    uint32_t other;             /* as last read */
    uint32_t prefetched;        /* the reader's: up to here */
    bool streaming;             /* the writer's: its last packet was full */
    bool reader_polls;          /* as the writer last found */
} LinkEnd;

typedef enum LinkTaken {
    LINK_TAKEN,
    LINK_EMPTY,
    LINK_GARBAGE,               /* all that was there has been skipped */
} LinkTaken;

/* It goes on where an earlier process left off */
void link_writer_open(LinkEnd *end, LinkChannel *channel, bool stages);
/* If there is no room, the reader is asked to say when there is */
bool link_write(LinkEnd *end, const RxfFrame *frame);
/* Returns whether there was anything to publish */
bool link_writer_publish(LinkEnd *end);

/* It skips what is there */
void link_reader_open(LinkEnd *end, LinkChannel *channel, bool stages);
/*
 * Copies all but an open frame's payload to @buffer. That payload lasts until
 * it is released, but may change.
 */
LinkTaken link_read(LinkEnd *end, uint8_t buffer[LINK_MAX_FRAME],
                    RxfFrame *frame);
/* Returns whether the writer is to be told */
bool link_reader_release(LinkEnd *end);

/* While neither end runs. Each returns whether the other end is to be told. */
bool link_commit_frames(LinkChannel *channel);
bool link_commit_room(LinkChannel *channel);

static inline uint32_t link_unpublished(const LinkEnd *end)
{
    return end->own - end->published;
}

#endif
