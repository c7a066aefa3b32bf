/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_EVENT_H
#define RXF_EVENT_H

#include "verbs.h"

struct rxf_events {
	struct rxf_dev *dev;
	struct rxf_port_queue async;
	struct rxf_port_queue completion;
};

int rxf_events_init(struct rxf_events *events, struct rxf_dev *dev);
int rxf_events_start(struct rxf_events *events);
void rxf_events_stop(struct rxf_events *events);

#endif
