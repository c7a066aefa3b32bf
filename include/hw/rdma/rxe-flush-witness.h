/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: how a process gives the driver a note for the sanitizer
 *
 * It is a method of uverbs' device object, which exists only where the device
 * takes notes. A note with no object is about the process.
 */

#ifndef HW_RDMA_RXE_FLUSH_WITNESS_H
#define HW_RDMA_RXE_FLUSH_WITNESS_H

#include <rdma/ib_user_ioctl_cmds.h>

enum rxf_witness_method {
    RXF_METHOD_NOTE = 1 << UVERBS_ID_NS_SHIFT,
};

/* The first four are objects, in the order of enum rxf_note_about */
enum rxf_witness_attr {
    RXF_ATTR_SQ = 1 << UVERBS_ID_NS_SHIFT,
    RXF_ATTR_RQ,
    RXF_ATTR_SRQ,
    RXF_ATTR_CQ,
    RXF_ATTR_TYPE,              /* enum rxf_note_type, in 8 bytes */
    RXF_ATTR_VALUE,             /* 8 bytes */
    RXF_ATTR_STACK,             /* optional */
    RXF_ATTR_REGION,            /* the fifth object */
    RXF_ATTR_LENGTH,            /* optional; 8 bytes */
};

#define RXF_ATTR_OF(about) \
    ((about) == RXF_ABOUT_REGION ? RXF_ATTR_REGION : RXF_ATTR_SQ + (about))

#endif
