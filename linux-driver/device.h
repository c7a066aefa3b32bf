/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_DEVICE_H
#define RXF_DEVICE_H

#include "verbs.h"

extern struct ib_client rxf_ib_client;

void rxf_ib_init(struct rxf_dev *dev);
int rxf_ib_register(struct rxf_dev *dev);
void rxf_ib_unregister(struct rxf_dev *dev);

#endif
