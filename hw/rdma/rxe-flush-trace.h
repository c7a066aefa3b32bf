/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-trace: the record of what a VM's NICs do
 */

#ifndef HW_RDMA_RXE_FLUSH_TRACE_H
#define HW_RDMA_RXE_FLUSH_TRACE_H

#include "qom/object.h"

#include "hw/rdma/timeline/log.h"

#define TYPE_RXF_TRACE "rxe-flush-trace"
OBJECT_DECLARE_SIMPLE_TYPE(RxfTrace, RXF_TRACE)

TimelineLog *rxf_trace_log(RxfTrace *s);

#endif
