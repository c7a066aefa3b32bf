/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_POLL_H
#define RXF_POLL_H

#include "verbs.h"

extern const struct ib_device_ops rxf_poll_ops;

void rxf_cq_completed(struct rxf_dev *dev, u32 handle);
bool rxf_flush_cqs(struct rxf_dev *dev);
void rxf_flush_work(struct work_struct *work);

#endif
