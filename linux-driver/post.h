/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_POST_H
#define RXF_POST_H

#include "verbs.h"

extern const struct ib_device_ops rxf_post_ops;

#endif
