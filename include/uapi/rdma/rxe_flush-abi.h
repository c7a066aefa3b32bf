/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: what the driver and its own provider exchange
 *
 * The driver has Soft-RoCE's driver id and ABI version, so that rdma-core's
 * rxe provider can serve it too. Each structure here begins as its namesake in
 * rdma_user_rxe.h does. hw/rdma/rxe-flush-abi.h lays out the rings and the
 * doorbell page.
 */

#ifndef RXE_FLUSH_ABI_USER_H
#define RXE_FLUSH_ABI_USER_H

#include <linux/types.h>
#include <rdma/ib_user_ioctl_cmds.h>

/*
 * The RDMA device's folder in sysfs has this file, which holds the version in
 * decimal. Soft-RoCE has none, nor has a driver that serves only its provider.
 */
#define RXF_USER_ABI_FILE       "provider_abi"
#define RXF_USER_ABI_VERSION    1

/* What to give mmap(), with MAP_SHARED, on the context's command file */
struct rxf_mmap_info {
    __aligned_u64 offset;
    __u32 size;
    __u32 reserved;
};

/* The rxe provider sends nothing. That is how the driver tells them apart. */
struct rxf_alloc_ucontext_req {
    __u32 abi_version;
    __u32 reserved;
};

/*
 * The sanitizer is on. Each post to a send queue needs RXF_NOTE_POSTED (see
 * hw/rdma/rxe-flush-witness.h) between the producer index and the doorbell.
 * The POST_SEND command, with no requests, gives both the note and the ring.
 */
#define RXF_CONTEXT_NOTES           (1 << 0)
/*
 * No page of doorbells was left, so POST_SEND rings and REQ_NOTIFY_CQ arms. The
 * page that the context gets has only the clock, or has size 0.
 */
#define RXF_CONTEXT_SYSTEM_CALLS    (1 << 1)

struct rxf_alloc_ucontext_resp {
    struct rxf_mmap_info doorbells;
    /* To add to device_cap_flags: what the rxe provider must not claim */
    __aligned_u64 device_cap_flags;
    __u32 flags;
    __u32 device_caps;          /* RXF_CAP_ bits */
    /*
     * One page, at first zero, that all contexts of the device share. Threads
     * that spin on a CQ find each other by it. The driver never reads it.
     */
    struct rxf_mmap_info pollers;
};

struct rxf_create_ah_resp {
    __u32 ah_num;
    __u32 reserved;
};

/* Also the response to a resize, when the device has moved the entries */
struct rxf_create_cq_resp {
    struct rxf_mmap_info ring;
    __u32 cq_num;               /* for its doorbells */
    __u32 reserved;
};

/* A ring that the QP lacks has size 0. An XRC target needs no response. */
struct rxf_create_qp_resp {
    struct rxf_mmap_info rq;
    struct rxf_mmap_info sq;
};

struct rxf_create_srq_resp {
    struct rxf_mmap_info ring;
    __u32 srq_num;
    __u32 reserved;
};

/* Modifying an SRQ has no response, so a resize stores its new ring here */
struct rxf_modify_srq_req {
    __aligned_u64 mmap_info_addr;
};

/* An attribute of UVERBS_METHOD_QUERY_CONTEXT, for importing a context */
enum rxf_query_context_attr {
    RXF_ATTR_QUERY_CONTEXT_RESP = 1 << UVERBS_ID_NS_SHIFT,
};

/* A method of UVERBS_OBJECT_DM, for memory that is new or imported */
enum rxf_dm_method {
    RXF_METHOD_QUERY_DM = 1 << UVERBS_ID_NS_SHIFT,
};

enum rxf_query_dm_attr {
    RXF_ATTR_QUERY_DM_HANDLE = 1 << UVERBS_ID_NS_SHIFT,
    RXF_ATTR_QUERY_DM_RESP,
};

/* The memory begins at the start of its mapping */
struct rxf_query_dm_resp {
    struct rxf_mmap_info memory;
    __aligned_u64 length;
};

#endif
