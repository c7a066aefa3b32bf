/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writing a node's record, which all its NICs share
 */

#ifndef HW_RDMA_TIMELINE_LOG_H
#define HW_RDMA_TIMELINE_LOG_H

#include <stddef.h>

#include "hw/rdma/timeline/format.h"

#define TIMELINE_MIN_SIZE (TIMELINE_RING_OFFSET + 64 * sizeof(TimelineRecord))

typedef struct TimelineLog TimelineLog;

/* It goes on behind what @memory holds. All nodes must have the same @now. */
TimelineLog *timeline_log_new(TimelineMemory *memory, size_t size,
                              int64_t (*now)(void));
void timeline_log_free(TimelineLog *log);

/* Gives it the time */
TimelineLink timeline_add(TimelineLog *log, const TimelineRecord *record);
/* Text past TIMELINE_MAX_TEXT is left out */
void timeline_add_text(TimelineLog *log, TimelineRecord record,
                       const char *text);
/* Something that was done to the node, such as "partition node0 node1" */
void timeline_add_note(TimelineLog *log, const char *text);

/* For one of the program's constants, of which there are few */
TimelineString timeline_name(TimelineLog *log, const char *constant);
/* For a guest's text. It becomes the empty string if there is no more room. */
TimelineString timeline_string(TimelineLog *log, const char *text);

#endif
