/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_PORT_H
#define RXF_PORT_H

#include "verbs.h"

extern const struct ib_device_ops rxf_port_ops;

void rxf_port_event(struct rxf_dev *dev, enum ib_event_type type);
void rxf_report_port_state(struct rxf_dev *dev);
void rxf_gids_sync(struct rxf_dev *dev);

#endif
