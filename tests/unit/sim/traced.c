/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A node's record for a trace: that each link leads to the right post
 */

#include "flow.h"

static void check_link(const TimelineRecord *event, const TimelineRecord *post)
{
    sim_check(post->type == TIMELINE_POST && post < event &&
              (post->flags & TIMELINE_SRQ || post->qpn == event->qpn),
              "an event of QP 0x%x is linked to what it has not posted",
              event->qpn);
    sim_check(event->type != TIMELINE_COMPLETION ||
              (event->completion.wr_id == post->request.wr_id &&
               event->name == post->name),
              "completion %u of QP 0x%x is linked to post %u",
              (unsigned)event->completion.wr_id, event->qpn,
              (unsigned)post->request.wr_id);
}

void traced_check(const Node *node, SimTally *tally)
{
    const TimelineMemory *record = node->host->record;
    uint64_t count = record && record->end <= RECORD_SLOTS ? record->end : 0;

    for (uint64_t n = 0; n < count; n++) {
        const TimelineRecord *event = &record->ring[n];

        /* A migration loses the links of what is in flight */
        sim_check(event->type != TIMELINE_COMPLETION || event->post ||
                  node->has_migrated, "completion %u of QP 0x%x has no post",
                  (unsigned)event->completion.wr_id, event->qpn);
        if (event->post) {
            check_link(event, &record->ring[event->post - 1]);
            tally->traced_links++;
        }
    }
}
