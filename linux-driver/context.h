/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_CONTEXT_H
#define RXF_CONTEXT_H

#include "verbs.h"

extern const struct ib_device_ops rxf_context_ops;
extern const struct uapi_definition rxf_context_defs[];

int rxf_contexts_init(struct rxf_dev *dev);

#endif
