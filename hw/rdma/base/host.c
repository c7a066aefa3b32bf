/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The world, as one NIC sees it
 */

#include "hw/rdma/base/host.h"

void rxf_log(RxfHost *host, const char *fmt, ...)
{
    g_autofree char *line = NULL;
    va_list ap;

    va_start(ap, fmt);
    line = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    RXF_RECORD(host, log, line);
    host->ops->log(host->opaque, line);
}
