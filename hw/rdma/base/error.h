/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Why something that a guest or a peer asked for is refused
 */

#ifndef HW_RDMA_BASE_ERROR_H
#define HW_RDMA_BASE_ERROR_H

#include <glib.h>
#include <stdbool.h>

/* It belongs to whoever will report it, and is set only on failure */
typedef struct RxfError {
    char text[160];
} RxfError;

/* Says why, and returns @result */
int rxf_reject(RxfError *err, int result, const char *fmt, ...)
    G_GNUC_PRINTF(3, 4);

#define rxf_fail(err, ...) rxf_reject(err, false, __VA_ARGS__)

#endif
