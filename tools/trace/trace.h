/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-trace: merges the nodes' records into a trace, and prints one
 *
 * A trace is JSON in Chrome's trace event format, with one event on each line.
 * No string in it has a quote, a backslash or a control character, so it is
 * read back with no JSON parser.
 */

#ifndef TOOLS_TRACE_TRACE_H
#define TOOLS_TRACE_TRACE_H

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "hw/rdma/timeline/format.h"

#define FIRST_LINE  "{\"displayTimeUnit\":\"ns\"," \
                    "\"otherData\":{\"rxe-flush\":1},\"traceEvents\":[\n"
#define LAST_LINE   "]}\n"
/* How a line begins that is neither an arrow nor the name of a track */
#define EVENT_START "{\"ph\":\"X\",\"cat\":\"rdma\",\"ts\":"

/* A line ends with its newline */
typedef void TakeLine(void *opaque, const char *line, size_t len);
/* Gives all the lines of a trace, each time that it is called */
typedef void GiveLines(void *source, TakeLine *take, void *opaque);

void G_GNUC_NORETURN G_GNUC_PRINTF(1, 2) die(const char *fmt, ...);

/* line.c */
#define MAX_TEXT    400         /* of one string; the rest is left out */

typedef struct Line {
    char *end;
    char text[16 * MAX_TEXT];
} Line;

void line_raw(Line *line, const char *text);
void line_text(Line *line, const char *text, size_t len);
void line_decimal(Line *line, uint64_t number);
/* Each of these adds ,"key":value */
void line_number(Line *line, const char *key, uint64_t number);
void line_time(Line *line, const char *key, uint64_t ns);
void line_hex(Line *line, const char *key, uint64_t number);
void line_string(Line *line, const char *key, const char *text);

/* node.c */
typedef struct Node {
    char *name;
    const TimelineMemory *memory;
    TimelineRecord *records;    /* a copy, from number copied on */
    uint64_t copied;
    uint64_t first, end;        /* the numbers of the records to merge */
    bool was_overwritten;
    GHashTable *sources;        /* by their stacks' strings */
    int64_t *times;             /* that each record has been given */
} Node;

/* A record, and where it is from. With no node, there is none. */
typedef struct Event {
    Node *node;
    uint64_t number;
    TimelineRecord *record;
} Event;

void node_open(Node *node, const char *name, const char *record,
               const char *sources);
/* It is none if it is not among those to merge */
Event node_event(Node *node, uint64_t number);
/* And if it is not of that type */
Event event_follow(const Event *from, TimelineLink link, TimelineType type);
const char *event_string(const Event *event, TimelineString string);
int64_t *event_time(const Event *event);

/* describe.c */
typedef struct Cluster {
    GArray *nodes;
    GHashTable *nics;           /* their names, by MAC address */
    bool has_rails;
} Cluster;

/* Other events that tell more of one. Any may be none. */
typedef struct Causes {
    Event post, packet, effect, completion;
} Causes;

/* Adds its name and its arguments */
void describe(Line *line, const Cluster *cluster, const Event *event,
              const Causes *causes);
const TimelineThread *event_thread(const Event *event);

/* merge.c */
GiveLines merge;

/* print.c */
typedef struct Filter {
    char **conditions;          /* KEY[,KEY...]=VALUE[,VALUE...] */
    double from_us, to_us;
    int64_t last;               /* zero: all */
    gboolean concerned;         /* only what may explain a failure */
} Filter;

void print(GiveLines *give, void *source, const Filter *filter);

#endif
