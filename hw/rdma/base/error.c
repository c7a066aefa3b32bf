/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Why something that a guest or a peer asked for is refused
 */

#include "hw/rdma/base/error.h"

int rxf_reject(RxfError *err, int result, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    g_vsnprintf(err->text, sizeof(err->text), fmt, ap);
    va_end(ap);
    return result;
}
