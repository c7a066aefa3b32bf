/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_SYSFS_H
#define RXF_SYSFS_H

#include "verbs.h"

extern const struct ib_device_ops rxf_sysfs_ops;

#endif
