/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: what a guest sees of the device
 *
 * The device, the Linux driver and the tests all include this file.
 * docs/specs/rxe-flush.rst gives the behaviour behind each definition.
 *
 * Rings, work requests and completions are laid out as rdma-core's rxe
 * provider expects, and enumerations have their libibverbs values, so that
 * nothing is translated between a program and the device.
 */

#ifndef HW_RDMA_RXE_FLUSH_ABI_H
#define HW_RDMA_RXE_FLUSH_ABI_H

#include <linux/types.h>

#define RXF_PCI_VENDOR_ID       0x1af4
#define RXF_PCI_DEVICE_ID       0x10f0
#define RXF_ABI_VERSION         1

#define RXF_BAR_REGS            0
#define RXF_BAR_DOORBELLS       1
#define RXF_BAR_MSIX            2
#define RXF_BAR_SIZE            0x1000  /* of those three */
#define RXF_BAR_CONTEXTS        3

enum rxf_vector {
    RXF_VECTOR_ASYNC,
    RXF_VECTOR_COMPLETION,
    RXF_VECTOR_NET,
    RXF_NUM_VECTORS,
};

/* Registers, 32 bits each */

#define RXF_REG_VERSION         0x00
#define RXF_REG_STATUS          0x04
#define RXF_REG_RESET           0x08    /* write 1 */
#define RXF_REG_RX_MODE         0x0c
#define RXF_REG_MAC_LO          0x10    /* bytes 0 to 3, byte 0 lowest */
#define RXF_REG_MAC_HI          0x14    /* bytes 4 and 5 */
#define RXF_REG_MTU             0x18
#define RXF_REG_RING(n)         (0x100 + 0x10 * (n))
#define RXF_RING_BASE_LO        0x0
#define RXF_RING_BASE_HI        0x4
#define RXF_RING_LOG_SLOTS      0x8     /* nonzero starts it, zero stops it */

#define RXF_STATUS_LINK_UP      (1 << 0)
#define RXF_STATUS_FATAL        (1 << 1)

#define RXF_RX_MODE_PROMISC     (1 << 0)

#define RXF_MIN_MTU             68
#define RXF_DEFAULT_MTU         1500
#define RXF_MAX_MTU             9000
/* What a frame adds to the MTU: the Ethernet header and one VLAN tag */
#define RXF_FRAME_OVERHEAD      18

/* Port rings are contiguous in bus address space and set up by register */
enum rxf_port_ring {
    RXF_RING_ASYNC_EQ,          /* struct rxf_event */
    RXF_RING_COMPLETION_EQ,     /* struct rxf_event */
    RXF_RING_ADMIN,             /* struct rxf_command */
    RXF_RING_NET_TX,            /* struct rxf_net_desc */
    RXF_RING_NET_RX,            /* struct rxf_net_desc */
    RXF_NUM_PORT_RINGS,
};

#define RXF_PORT_RING_MAX_LOG_SLOTS 10
#define RXF_ADMIN_MAX_LOG_SLOTS     4

/* Doorbells, 32 bits each. Writes are posted; a register read flushes them. */

#define RXF_DB_QP               0x00    /* QP number: look at both its queues */
#define RXF_DB_CQ_ARM           0x04    /* CQ handle */
#define RXF_DB_CQ_ARM_SOLICITED 0x08    /* CQ handle */
#define RXF_DB_PORT_RING        0x0c    /* enum rxf_port_ring: index moved */
#define RXF_DB_NET_ARM          0x10    /* allow one RXF_VECTOR_NET interrupt */

/*
 * RXF_BAR_CONTEXTS has a page for each context, which a process may map. Page n
 * has the first three doorbells above, for the QPs and CQs that were created
 * with context n and no others. Here an arming is not posted: it has taken
 * effect when the write completes. Context 0 is none, and its page rings
 * nothing.
 */
#define RXF_NUM_CONTEXTS        256
#define RXF_CONTEXT_SIZE        0x1000

/* In every page: nanoseconds. Read all 64 bits at once, or either half. */
#define RXF_CONTEXT_CLOCK       0x800
#define RXF_CLOCK_KHZ           1000000
/*
 * In every page. Read it for each request that is for a ring with may_fail set,
 * and refuse the request unless it is zero: that is an injected fault.
 */
#define RXF_CONTEXT_FAIL_POST   0x808
/* In every page. The rest do nothing unless this reads as 1: a seeded run. */
#define RXF_CONTEXT_SEEDED      0x80c
/* Write after so many empty polls in a row: 1 the first time, and then 0 */
#define RXF_CONTEXT_POLLING     0x810
#define RXF_POLLS_PER_REPORT    64
/* Read at each of these points, and sleep for that many nanoseconds */
#define RXF_CONTEXT_PREEMPT(point) (0x900 + 4 * (point))

enum rxf_preempt_point {
    RXF_BEFORE_POST_SEND,
    RXF_AFTER_POST_SEND,
    RXF_BEFORE_POST_RECV,
    RXF_AFTER_POST_RECV,
    RXF_AFTER_POLL,
    RXF_AFTER_EMPTY_POLL,
    RXF_BEFORE_ARM,
    RXF_AFTER_ARM,
    RXF_AFTER_CQ_EVENT,
    RXF_AFTER_ASYNC_EVENT,
    RXF_AFTER_CREATE_QP,
    RXF_BEFORE_MODIFY_QP,
    RXF_AFTER_MODIFY_QP,
    RXF_BEFORE_DESTROY_QP,
    RXF_AFTER_DESTROY_QP,
    RXF_BEFORE_DESTROY_CQ,
    RXF_AFTER_REG_MR,
    RXF_BEFORE_DEREG_MR,
    RXF_AFTER_DEREG_MR,
    RXF_NUM_PREEMPT_POINTS,
};

/* With RXF_CAP_TRACE: read the note in this handle's ring. None is posted. */
#define RXF_DB_TRACE_SQ         0x20
#define RXF_DB_TRACE_RQ         0x24
#define RXF_DB_TRACE_SRQ        0x28
#define RXF_DB_TRACE_CQ         0x2c

#define RXF_NOTE_NAME_LEN       16
#define RXF_NOTE_MAX_STACK      2048
#define RXF_NOTE_MAX_COUNT      256
#define RXF_TRACE_SITES         256

/*
 * A thread is about to post or to poll count entries from slot index on. With
 * a count of zero, text is instead the next part of the stack of that ring's
 * site index, and the last part has a NUL.
 */
struct rxf_trace_note {
    __le32 index;
    __le32 count;
    union {
        struct {
            __le32 pid;
            __le32 tid;
            char names[2][RXF_NOTE_NAME_LEN];   /* of process and thread */
        };
        char text[112];
    };
};

/*
 * Every ring is this header and then its slots. Indices are stored masked and
 * start at zero, equal indices mean empty, and one slot stays unused. The
 * device never reads the first two fields.
 */
struct rxf_ring_header {
    __le32 log_slot_size;
    __le32 index_mask;
    __u8 reserved0[120];
    __le32 producer;
    __u8 reserved1[4];
    struct rxf_trace_note note;
    __le32 consumer;
    __le32 busy;                /* a send ring needs no doorbell for now */
    __le32 flushing;            /* a receive ring's QP is in ERR */
    __le32 may_fail;            /* see RXF_CONTEXT_FAIL_POST */
    __u8 reserved2[112];
};

/* The rings of QPs, CQs and SRQs are lists of pages of this size */
#define RXF_PAGE_SHIFT          12
#define RXF_MAX_PAGE_SHIFT      30
#define RXF_MAX_LOG_SLOT_SIZE   10

/* Ethernet */

#define RXF_NET_MORE            (1 << 0)    /* the next buffer is part of it */
#define RXF_NET_TCP             (1 << 1)    /* finish this checksum */
#define RXF_NET_UDP             (1 << 2)

/* For one packet, which may be longer than a frame only if it has an MSS */
#define RXF_NET_MAX_BUFFERS     64
#define RXF_NET_MAX_SEGMENTS    64
#define RXF_NET_MAX_LENGTH      (65536 + RXF_FRAME_OVERHEAD)

struct rxf_net_desc {
    __le64 addr;
    __le32 length;      /* receive: the device stores the frame's, 0 if lost */
    /* To send, with RXF_CAP_NET_OFFLOADS */
    __u8 flags;
    __u8 transport;     /* where the TCP or UDP header is */
    __le16 mss;         /* if not 0, TCP's data is cut into such segments */
};

/* Events */

enum rxf_event_type {
    RXF_EVENT_COMPLETION,       /* the only type on the completion queue */
    RXF_EVENT_CQ_ERR,
    RXF_EVENT_QP_FATAL,
    RXF_EVENT_QP_REQ_ERR,
    RXF_EVENT_QP_ACCESS_ERR,
    RXF_EVENT_COMM_EST,
    RXF_EVENT_SQ_DRAINED,
    RXF_EVENT_LAST_WQE_REACHED,
    RXF_EVENT_SRQ_LIMIT_REACHED,
    RXF_EVENT_SRQ_ERR,
    RXF_EVENT_LINK_CHANGE,
    RXF_EVENT_DEVICE_FATAL,
    RXF_EVENT_PAGE_FAULT,
    RXF_NUM_EVENT_TYPES,
};

struct rxf_event {
    __le32 type;
    __le32 handle;
};

/* Work requests */

#define RXF_ACCESS_LOCAL_WRITE      (1 << 0)
#define RXF_ACCESS_REMOTE_WRITE     (1 << 1)
#define RXF_ACCESS_REMOTE_READ      (1 << 2)
#define RXF_ACCESS_REMOTE_ATOMIC    (1 << 3)
#define RXF_ACCESS_MW_BIND          (1 << 4)
#define RXF_ACCESS_ZERO_BASED       (1 << 5)
#define RXF_ACCESS_FLUSH_GLOBAL     (1 << 8)
#define RXF_ACCESS_FLUSH_PERSISTENT (1 << 9)
#define RXF_ACCESS_ALL              0x33f
/* Not a right, and only for a region. It needs RXF_CAP_RELAXED_ORDERING. */
#define RXF_ACCESS_RELAXED_ORDERING (1 << 20)

enum rxf_wr_opcode {
    RXF_WR_WRITE = 0,
    RXF_WR_WRITE_IMM = 1,
    RXF_WR_SEND = 2,
    RXF_WR_SEND_IMM = 3,
    RXF_WR_READ = 4,
    RXF_WR_COMPARE_SWAP = 5,
    RXF_WR_FETCH_ADD = 6,
    RXF_WR_LOCAL_INV = 7,
    RXF_WR_BIND_MW = 8,
    RXF_WR_SEND_INV = 9,
    RXF_WR_FLUSH = 14,
    RXF_WR_ATOMIC_WRITE = 15,
    RXF_WR_FAST_REG = 32,       /* privileged QPs only */
};

#define RXF_SEND_FENCE          (1 << 0)
#define RXF_SEND_SIGNALED       (1 << 1)
#define RXF_SEND_SOLICITED      (1 << 2)
#define RXF_SEND_INLINE         (1 << 3)

#define RXF_FLUSH_GLOBAL        (1 << 0)
#define RXF_FLUSH_PERSISTENT    (1 << 1)

enum rxf_flush_level {
    RXF_FLUSH_RANGE,
    RXF_FLUSH_WHOLE_MR,
};

struct rxf_sge {
    __le64 addr;
    __le32 length;
    __le32 lkey;
};

/* SGEs, inline data or the 8 bytes of an ATOMIC WRITE follow in the slot */
struct rxf_send_wqe {
    __le64 wr_id;
    __le32 xrc_srq;             /* on an XRC QP: the number of the peer's SRQ */
    __le32 opcode;
    __le32 flags;
    union {
        __be32 imm;
        __le32 invalidate_key;
    };
    union {
        struct {
            __le64 addr;
            __le32 rkey;
        } rdma;
        struct {
            __le64 addr;
            __le32 reserved;
            __le32 rkey;
            __u8 placement;
            __u8 level;
        } flush;
        struct {
            __le64 addr;
            __le64 compare_add;
            __le64 swap;
            __le32 rkey;
        } atomic;
        struct {
            __le32 qpn;
            __le32 qkey;
            __le32 reserved;
            __le32 ah;
        } ud;
        struct {
            __le64 addr;
            __le64 length;
            __le32 mr_lkey;
            __le32 old_rkey;
            __le32 new_rkey;
            __le32 access;
        } bind;
        struct {
            __le64 iova;
            __le64 length;
            __le64 page_list;   /* bus address of num_pages __le64 */
            __le32 num_pages;
            __le32 page_shift;
            __le32 offset;      /* of the first byte, in the first page */
            __le32 key;         /* the low byte becomes the region's */
            __le32 access;
        } fast_reg;
        __u8 reserved1[160];
    };
    __le32 length;              /* of inline data, or of a FLUSH */
    __le32 reserved2[2];
    __le32 num_sge;
    __le32 site;                /* of its post, if that had a note */
    __le32 reserved3;
};

/* SGEs follow in the slot */
struct rxf_recv_wqe {
    __le64 wr_id;
    __le32 reserved0[5];
    __le32 num_sge;
    __le32 site;
    __le32 reserved1;
};

/* Completions */

enum rxf_wc_status {
    RXF_WC_SUCCESS = 0,
    RXF_WC_LOC_LEN_ERR = 1,
    RXF_WC_LOC_QP_OP_ERR = 2,
    RXF_WC_LOC_PROT_ERR = 4,
    RXF_WC_WR_FLUSH_ERR = 5,
    RXF_WC_MW_BIND_ERR = 6,
    RXF_WC_BAD_RESP_ERR = 7,
    RXF_WC_LOC_ACCESS_ERR = 8,
    RXF_WC_REM_INV_REQ_ERR = 9,
    RXF_WC_REM_ACCESS_ERR = 10,
    RXF_WC_REM_OP_ERR = 11,
    RXF_WC_RETRY_EXC_ERR = 12,
    RXF_WC_RNR_RETRY_EXC_ERR = 13,
};

enum rxf_wc_opcode {
    RXF_WC_SEND = 0,
    RXF_WC_WRITE = 1,
    RXF_WC_READ = 2,
    RXF_WC_COMPARE_SWAP = 3,
    RXF_WC_FETCH_ADD = 4,
    RXF_WC_BIND_MW = 5,
    RXF_WC_LOCAL_INV = 6,
    RXF_WC_FLUSH = 8,
    RXF_WC_ATOMIC_WRITE = 9,
    RXF_WC_FAST_REG = 32,
    RXF_WC_RECV = 128,
    RXF_WC_RECV_WRITE_IMM = 129,
};

#define RXF_WC_GRH              (1 << 0)
#define RXF_WC_WITH_IMM         (1 << 1)
#define RXF_WC_WITH_INV         (1 << 3)

/* An 802.1Q tag control field whose VLAN id is this stands for no tag */
#define RXF_NO_VLAN             0xfff

/* Which of the QP's rings a completion frees slots of */
enum rxf_cqe_queue {
    RXF_CQE_SRQ,                /* neither */
    RXF_CQE_SQ,
    RXF_CQE_RQ,
};

struct rxf_cqe {
    __le64 wr_id;
    __le32 status;
    __le32 opcode;
    __le32 vendor_err;
    __le32 byte_len;
    union {
        __be32 imm;
        __le32 invalidated_key;
    };
    __le32 qpn;
    __le32 src_qpn;
    __le32 flags;
    __u8 reserved0[4];
    __u8 sl;
    __u8 reserved1;
    __u8 port;
    __u8 reserved2;
    /* The rxe provider stops here */
    union {
        struct {                /* with RXF_WC_GRH */
            __u8 smac[6];
            __le16 vlan;
        };
        __le64 timestamp;       /* instead, in a CQ with RXF_CQ_TIMESTAMPS */
    };
    __u8 ip_version;            /* with RXF_WC_GRH */
    __u8 queue;                 /* enum rxf_cqe_queue */
    __le16 consumer;            /* of that ring, just after this request */
    __u8 reserved3[4];
};

/* Admin commands */

enum rxf_command_opcode {
    RXF_CMD_QUERY_DEVICE = 1,   /* returns device */
    RXF_CMD_QUERY_COUNTER,      /* handle is the index; returns counter */
    RXF_CMD_STAGE_PAGES,        /* stage */
    RXF_CMD_CREATE_CQ,          /* cq and staged pages; returns handle */
    RXF_CMD_RESIZE_CQ,          /* handle, cq and staged pages */
    RXF_CMD_DESTROY_CQ,         /* handle */
    RXF_CMD_CREATE_SRQ,         /* srq and staged pages; returns handle */
    RXF_CMD_RESIZE_SRQ,         /* handle, srq.log_slots and staged pages */
    RXF_CMD_ARM_SRQ,            /* handle and srq.limit */
    RXF_CMD_QUERY_SRQ,          /* handle; returns srq */
    RXF_CMD_DESTROY_SRQ,        /* handle */
    RXF_CMD_CREATE_QP,          /* qp and staged pages; returns handle */
    RXF_CMD_MODIFY_QP,          /* handle and qp_attr */
    RXF_CMD_QUERY_QP,           /* handle; returns qp_attr */
    RXF_CMD_DESTROY_QP,         /* handle */
    RXF_CMD_CREATE_KEY,         /* key, staged pages if a region; returns key */
    RXF_CMD_DESTROY_KEY,        /* handle is the key; its low byte is ignored */
    RXF_CMD_CREATE_AH,          /* ah; returns handle */
    RXF_CMD_DESTROY_AH,         /* handle */
    RXF_CMD_ATTACH_MCAST,       /* handle is the QP; mgid */
    RXF_CMD_DETACH_MCAST,       /* handle is the QP; mgid */
    RXF_CMD_SET_GID,            /* handle is an index; gid */
    RXF_CMD_REFUSE,             /* handle is the limit; asked. Always fails. */
    RXF_CMD_NOTE,               /* handle and note */
    RXF_CMD_MAP_PAGES,          /* handle is the key; map */
    RXF_CMD_UNMAP_PAGES,        /* handle is the key; map, with no list */
    RXF_CMD_TAKE_FAULT,         /* handle is the QP; returns fault */
    RXF_CMD_END_FAULT,          /* handle, fault.cause and fault.failed */
    RXF_CMD_MODERATE_CQ,        /* handle and moderation */
    RXF_CMD_MODIFY_KEY,         /* handle is the key; key, and perhaps pages */
    RXF_NUM_COMMANDS,
};

enum rxf_command_status {
    RXF_OK,
    RXF_ERR_OPCODE,
    RXF_ERR_INVALID,
    RXF_ERR_NO_OBJECT,
    RXF_ERR_BUSY,
    RXF_ERR_LIMIT,
    RXF_ERR_UNSUPPORTED,
    RXF_ERR_DMA,
    RXF_ERR_NOT_PERSISTENT,
    RXF_ERR_FATAL,
};

/*
 * The new object is the kernel's. Only a privileged QP may use DMA keys and
 * fast registration. Privileged objects are counted apart, so that user
 * programs can have all that the limits promise.
 */
#define RXF_CMD_PRIVILEGED      (1 << 0)

#define RXF_CAP_FLUSH           (1 << 0)
#define RXF_CAP_ATOMIC_WRITE    (1 << 1)
#define RXF_CAP_PAGING          (1 << 2)
#define RXF_CAP_NO_ATOMICS      (1 << 3)
#define RXF_CAP_NOTES           (1 << 4)
#define RXF_CAP_CONTEXTS        (1 << 5)
#define RXF_CAP_TIMESTAMPS      (1 << 6)
#define RXF_CAP_IGNORE_OVERRUN  (1 << 7)
#define RXF_CAP_MODERATION      (1 << 8)
#define RXF_CAP_MODIFY_KEY      (1 << 9)
#define RXF_CAP_XRC             (1 << 10)
/* With RXF_CAP_PAGING: where there is none all the same */
#define RXF_CAP_NO_UC_PAGING    (1 << 11)
#define RXF_CAP_NO_UD_RQ_PAGING (1 << 12)
/* What the limits property has software refuse, as another NIC's does */
#define RXF_CAP_NO_DMABUF       (1 << 13)
#define RXF_CAP_NO_WC_LIDS      (1 << 14)
#define RXF_CAP_RELAXED_ORDERING (1 << 15)
#define RXF_CAP_TRACE           (1 << 16)
#define RXF_CAP_NET_OFFLOADS    (1 << 17)

struct rxf_device_attr {
    __le64 max_mr_size;
    __le32 caps;
    __le32 max_qp;
    __le32 max_cq;
    __le32 max_srq;
    __le32 max_mr;
    __le32 max_mw;
    __le32 max_ah;
    __le32 max_wr;
    __le32 max_cqe;
    __le32 max_sge;
    __le32 max_inline;
    __le32 max_rd_atomic;
    __le32 max_message;
    __le32 max_fast_reg_pages;
    __le32 max_mcast_groups;
    __le32 max_mcast_qps;       /* in one group */
    /* Lower limits for some uses of three above. Zero: there is none. */
    __le32 max_srq_wr;
    __le32 max_recv_sge;
    __le32 max_read_sge;
    __le32 max_srq_sge;
    __le32 max_init_rd_atomic;
    __le32 max_dm_size;         /* of RAM that may stand in as device memory */
};

/* New limits go at the end */
enum rxf_limit {
    RXF_LIMIT_QP,
    RXF_LIMIT_CQ,
    RXF_LIMIT_SRQ,
    RXF_LIMIT_MR,
    RXF_LIMIT_MW,
    RXF_LIMIT_AH,
    RXF_LIMIT_QP_WR,
    RXF_LIMIT_SRQ_WR,
    RXF_LIMIT_CQE,
    RXF_LIMIT_SEND_SGE,
    RXF_LIMIT_RECV_SGE,
    RXF_LIMIT_READ_SGE,
    RXF_LIMIT_SRQ_SGE,
    RXF_LIMIT_INLINE,
    RXF_LIMIT_RD_ATOM,
    RXF_LIMIT_INIT_RD_ATOM,
    RXF_LIMIT_MESSAGE,
    RXF_LIMIT_MR_SIZE,
    RXF_LIMIT_ATOMICS,
    RXF_LIMIT_FLUSH,
    RXF_LIMIT_ATOMIC_WRITE,
    RXF_LIMIT_UC,
    RXF_LIMIT_UD,
    RXF_LIMIT_PAGING,
    RXF_LIMIT_UC_PAGING,
    RXF_LIMIT_UD_RQ_PAGING,
    RXF_LIMIT_TIMESTAMPS,
    RXF_LIMIT_IGNORE_OVERRUN,
    RXF_LIMIT_MODERATION,
    RXF_LIMIT_MODIFY_KEY,
    RXF_LIMIT_XRC,
    RXF_LIMIT_DMABUF,
    RXF_LIMIT_WC_LIDS,
    RXF_LIMIT_DM_SIZE,
    RXF_LIMIT_SQ_SIZE,
    RXF_NUM_LIMITS,
};

#define RXF_MAX_STAGE_PAGES     4096

/*
 * Appends page addresses to the staging list; first is the list's length so
 * far, or zero to begin anew. A command that takes the list empties it, even
 * when it fails.
 */
struct rxf_stage_attr {
    __le64 page_list;           /* bus address of num_pages __le64 */
    __le32 first;
    __le32 num_pages;
};

#define RXF_CQ_TIMESTAMPS       (1 << 0)
#define RXF_CQ_IGNORE_OVERRUN   (1 << 1)

/* A resize takes only log_slots */
struct rxf_cq_attr {
    __u8 log_slots;
    __u8 flags;
    __le16 context;
};

#define RXF_MAX_MODERATION_COUNT    0xffff
#define RXF_MAX_MODERATION_US       0xfff

/* An event waits for period_us, or for count completions if that is not zero */
struct rxf_moderation_attr {
    __le16 count;
    __le16 period_us;
};

/*
 * A protection domain is any number that the driver chooses, and an XRC domain
 * any but zero. An XRC SRQ's number is its handle.
 */
struct rxf_srq_attr {
    __le32 pd;
    __le32 limit;
    __u8 log_slots;
    __u8 log_slot_size;
    __u8 reserved[2];
    __le32 xrcd;                /* zero: it is a plain SRQ, and has no CQ */
    __le32 cq;
};

enum rxf_qp_type {
    RXF_QPT_GSI = 1,            /* always QP 1, and privileged */
    RXF_QPT_RC = 2,
    RXF_QPT_UC = 3,
    RXF_QPT_UD = 4,
    RXF_QPT_XRC_INI = 9,        /* has only pd, send_cq and a send ring */
    RXF_QPT_XRC_TGT = 10,       /* has only xrcd */
};

/* The send ring's pages are staged first, then the receive ring's */
struct rxf_qp_init_attr {
    __le32 pd;
    __le32 send_cq;
    __le32 recv_cq;
    __le32 srq;                 /* zero: the QP has a receive ring */
    __u8 type;
    __u8 signal_all;
    __u8 sq_log_slots;
    __u8 sq_log_slot_size;
    __u8 rq_log_slots;
    __u8 rq_log_slot_size;
    __le16 context;
    __le32 xrcd;
    /* What the program asked for, or zero. Only RXF_LIMIT_SQ_SIZE looks. */
    __le32 max_send_wr;
    __le16 max_send_sge;
    __le16 max_inline;
};

/* An IPv4-mapped source GID selects IPv4 */
struct rxf_av {
    __u8 dgid[16];
    __u8 sgid[16];
    __u8 dmac[6];
    __le16 vlan;
    __le32 flow_label;
    __le16 udp_sport;
    __u8 hop_limit;
    __u8 traffic_class;
};

enum rxf_qp_state {
    RXF_QPS_RESET,
    RXF_QPS_INIT,
    RXF_QPS_RTR,
    RXF_QPS_RTS,
    RXF_QPS_SQD,
    RXF_QPS_SQE,
    RXF_QPS_ERR,
};

#define RXF_QP_STATE                (1 << 0)
#define RXF_QP_SQD_NOTIFY           (1 << 2)
#define RXF_QP_ACCESS               (1 << 3)
#define RXF_QP_QKEY                 (1 << 6)
#define RXF_QP_AV                   (1 << 7)
#define RXF_QP_PATH_MTU             (1 << 8)
#define RXF_QP_TIMEOUT              (1 << 9)
#define RXF_QP_RETRY_CNT            (1 << 10)
#define RXF_QP_RNR_RETRY            (1 << 11)
#define RXF_QP_RQ_PSN               (1 << 12)
#define RXF_QP_MAX_RD_ATOMIC        (1 << 13)
#define RXF_QP_MIN_RNR_TIMER        (1 << 15)
#define RXF_QP_SQ_PSN               (1 << 16)
#define RXF_QP_MAX_DEST_RD_ATOMIC   (1 << 17)
#define RXF_QP_DEST_QPN             (1 << 20)
#define RXF_QP_ALL                  0x13bfcd

struct rxf_qp_attr {
    __le32 mask;
    __le32 access;
    __le32 qkey;
    __le32 dest_qpn;
    __le32 sq_psn;
    __le32 rq_psn;
    __u8 state;
    __u8 path_mtu;              /* 1 is 256 bytes, 5 is 4096 */
    __u8 timeout;
    __u8 retry_cnt;
    __u8 rnr_retry;
    __u8 min_rnr_timer;
    __u8 max_rd_atomic;
    __u8 max_dest_rd_atomic;
    __u8 sqd_notify;
    __u8 sq_draining;           /* returned only */
    __u8 reserved[2];
    struct rxf_av av;
};

enum rxf_key_type {
    RXF_KEY_REGION = 1,
    RXF_KEY_DMA,                /* pd and access; addresses are bus addresses */
    RXF_KEY_FAST_REG,           /* pd and max_pages */
    RXF_KEY_WINDOW_1,           /* pd */
    RXF_KEY_WINDOW_2,           /* pd */
};

/* What RXF_CMD_MODIFY_KEY changes of a region. Its key stays the same. */
#define RXF_CHANGE_MEMORY       (1 << 0)    /* all but pd and access */
#define RXF_CHANGE_PD           (1 << 1)
#define RXF_CHANGE_ACCESS       (1 << 2)

/* One key serves as both lkey and rkey */
struct rxf_key_attr {
    __le64 iova;
    __le64 length;
    __le32 pd;
    __le32 access;
    __le32 offset;              /* of the first byte, in the first page */
    __le32 max_pages;
    __u8 type;
    __u8 page_shift;
    __u8 on_demand;             /* a region with no staged pages */
    __u8 change;
};

#define RXF_MAX_MAP_PAGES       512

/* An entry is a page's bus address and these. Zero changes nothing. */
#define RXF_PAGE_READ           (1 << 0)
#define RXF_PAGE_WRITE          (1 << 1)

/* Pages are counted from the one that holds the region's first byte */
struct rxf_map_attr {
    __le64 first;
    __le64 num_pages;
    __le64 page_list;           /* bus address of num_pages __le64 entries */
};

/* What needs the page. A QP has at most one fault of each. */
enum rxf_page_fault_cause {
    RXF_PAGE_FAULT_SEND,             /* a request that it is to send */
    RXF_PAGE_FAULT_RESPONSE,         /* the response to one */
    RXF_PAGE_FAULT_REQUEST,          /* a request from its peer */
    RXF_PAGE_FAULT_REPLY,            /* its response to that */
    RXF_NUM_PAGE_FAULT_CAUSES,
};

/* The first page is needed now, and the rest may be soon */
struct rxf_page_fault_attr {
    __le64 first;
    __le64 num_pages;           /* zero: there is no fault to take */
    __le32 key;
    __u8 cause;
    __u8 write;
    __u8 failed;                /* the first page cannot be had */
};

struct rxf_ah_attr {
    __le32 pd;
    struct rxf_av av;
};

#define RXF_MAX_GIDS            256

/* A GID whose interface has a MAC address of its own. A zero mac clears it. */
struct rxf_gid_attr {
    __u8 gid[16];
    __u8 mac[6];
    __le16 vlan;
};

/* What the sanitizer cannot see for itself */
enum rxf_note_type {
    RXF_NOTE_DEPTH,             /* a queue or CQ was granted value entries */
    RXF_NOTE_POSTED,            /* a queue has new requests; RXF_POSTED_ bits */
    RXF_NOTE_UNMAPPED,          /* length bytes of a region, at offset value */
    RXF_NOTE_DEREGISTER,        /* by a living program; value: to change it */
    /* The rest come from the process itself */
    RXF_NOTE_WITNESS,           /* each poll or allocation will have a note */
    RXF_NOTE_CALLER,            /* the stack of a send queue's next posts */
    RXF_NOTE_FULL,              /* a queue had no room for wr_id value */
    RXF_NOTE_POLLED,            /* a CQ; value: one more than it has consumed */
    RXF_NOTE_SLEEP,             /* on a CQ; value has RXF_SLEEP_ bits */
    RXF_NOTE_WAKE,              /* value: the sleep timed out */
    RXF_NOTE_UNMAPPING,         /* the stack that may unmap a region's range */
    RXF_NOTE_FREED,             /* free() takes a region's range */
    RXF_NOTE_POISONED,          /* address value, in a next post or poll */
    RXF_NOTE_UNREAD,            /* the process sleeps on unread async events */
    RXF_NOTE_GAP,               /* value is an enum rxf_gap of the process */
    RXF_NOTE_INPUT,             /* it has read input; value: from this node */
    RXF_NOTE_ALLOCATED,         /* malloc() gives out a region's range again */
    RXF_NUM_NOTE_TYPES,
};

#define RXF_POSTED_SHARES_MEMORY (1 << 0)   /* with other processes */

#define RXF_SLEEP_ALONE         (1 << 0)    /* it waits for no other CQ */
#define RXF_SLEEP_PAST_EVENTS   (1 << 1)    /* unread ones will not wake it */

/* Why a process cannot tell all */
enum rxf_gap {
    RXF_GAP_NO_WITNESS,
    RXF_GAP_IO_URING,
    RXF_GAP_STACKS,
    RXF_GAP_EPOLL,
    RXF_GAP_ALLOCATOR,
    RXF_GAP_SLEEPS,
    RXF_NUM_GAPS,
};

enum rxf_note_about {
    RXF_ABOUT_SQ,
    RXF_ABOUT_RQ,
    RXF_ABOUT_SRQ,
    RXF_ABOUT_CQ,
    RXF_ABOUT_REGION,
    RXF_ABOUT_PROCESS,          /* it has no handle */
};

/* A stack is text, with a line "FILE+0xADDRESS" for each call */
struct rxf_note {
    __le64 value;
    __le64 length;
    __le64 stack;               /* bus address of stack_len bytes */
    __le32 pid;
    __le32 tid;
    __le16 stack_len;
    __u8 type;
    __u8 about;
    char name[RXF_NOTE_NAME_LEN];
};

/* The device writes the result over the command, then consumes the slot */
struct rxf_command {
    __u8 opcode;
    __u8 flags;
    __le16 status;
    __le32 handle;
    union {
        struct rxf_device_attr device;
        __le64 counter;
        struct rxf_stage_attr stage;
        struct rxf_cq_attr cq;
        struct rxf_moderation_attr moderation;
        struct rxf_srq_attr srq;
        struct rxf_qp_init_attr qp;
        struct rxf_qp_attr qp_attr;
        struct rxf_key_attr key;
        struct rxf_ah_attr ah;
        __u8 mgid[16];
        struct rxf_gid_attr gid;
        __le64 asked;
        struct rxf_note note;
        struct rxf_map_attr map;
        struct rxf_page_fault_attr fault;
        __u8 reserved[120];
    };
};

/* New counters go at the end */
enum rxf_counter {
    RXF_CNT_TX_PACKETS,
    RXF_CNT_TX_BYTES,
    RXF_CNT_RX_PACKETS,
    RXF_CNT_RX_BYTES,
    RXF_CNT_TX_DROPPED,
    RXF_CNT_RX_DROPPED,
    RXF_CNT_ICRC_ERRORS,
    RXF_CNT_RETRANSMISSIONS,
    RXF_CNT_TIMEOUTS,
    RXF_CNT_DUPLICATE_REQUESTS,
    RXF_CNT_TX_NAK_RNR,
    RXF_CNT_TX_NAK_SEQUENCE,
    RXF_CNT_TX_NAK_INVALID,
    RXF_CNT_TX_NAK_ACCESS,
    RXF_CNT_TX_NAK_OPERATION,
    RXF_CNT_RX_NAK_RNR,
    RXF_CNT_RX_NAK_SEQUENCE,
    RXF_CNT_RX_NAK_INVALID,
    RXF_CNT_RX_NAK_ACCESS,
    RXF_CNT_RX_NAK_OPERATION,
    RXF_CNT_GLOBAL_FLUSHES,
    RXF_CNT_PERSISTENT_FLUSHES,
    RXF_CNT_ATOMIC_WRITES,
    RXF_CNT_UNFLUSHED_BYTES,
    RXF_CNT_RESERVED,           /* zero */
    RXF_CNT_INJECTED_FAULTS,
    RXF_CNT_QPS,
    RXF_CNT_CQS,
    RXF_CNT_SRQS,
    RXF_CNT_MRS,
    RXF_CNT_MWS,
    RXF_CNT_AHS,
    RXF_CNT_PAGES,
    RXF_CNT_OUT_OF_SEQUENCE,
    RXF_CNT_DUPLICATE_RESPONSES,
    RXF_CNT_NET_TX_DROPPED,
    RXF_CNT_NET_RX_DROPPED,
    RXF_CNT_PAGE_FAULTS,
    RXF_CNT_FAILED_PAGE_FAULTS,
    RXF_CNT_INVALIDATED_PAGES,
    RXF_CNT_TX_MULTICAST,
    RXF_CNT_RX_MULTICAST,
    RXF_CNT_LINK_DOWNED,
    RXF_NUM_COUNTERS,
};

/* The names that users see */
#define RXF_COUNTERS(X) \
    X(TX_PACKETS, tx_packets) \
    X(TX_BYTES, tx_bytes) \
    X(RX_PACKETS, rx_packets) \
    X(RX_BYTES, rx_bytes) \
    X(TX_DROPPED, tx_dropped) \
    X(RX_DROPPED, rx_dropped) \
    X(ICRC_ERRORS, icrc_errors) \
    X(RETRANSMISSIONS, retransmissions) \
    X(TIMEOUTS, timeouts) \
    X(DUPLICATE_REQUESTS, duplicate_requests) \
    X(TX_NAK_RNR, tx_nak_rnr) \
    X(TX_NAK_SEQUENCE, tx_nak_sequence) \
    X(TX_NAK_INVALID, tx_nak_invalid) \
    X(TX_NAK_ACCESS, tx_nak_access) \
    X(TX_NAK_OPERATION, tx_nak_operation) \
    X(RX_NAK_RNR, rx_nak_rnr) \
    X(RX_NAK_SEQUENCE, rx_nak_sequence) \
    X(RX_NAK_INVALID, rx_nak_invalid) \
    X(RX_NAK_ACCESS, rx_nak_access) \
    X(RX_NAK_OPERATION, rx_nak_operation) \
    X(GLOBAL_FLUSHES, global_flushes) \
    X(PERSISTENT_FLUSHES, persistent_flushes) \
    X(ATOMIC_WRITES, atomic_writes) \
    X(UNFLUSHED_BYTES, unflushed_bytes) \
    X(INJECTED_FAULTS, injected_faults) \
    X(QPS, qps) \
    X(CQS, cqs) \
    X(SRQS, srqs) \
    X(MRS, mrs) \
    X(MWS, mws) \
    X(AHS, ahs) \
    X(PAGES, pages) \
    X(OUT_OF_SEQUENCE, out_of_sequence) \
    X(DUPLICATE_RESPONSES, duplicate_responses) \
    X(NET_TX_DROPPED, net_tx_dropped) \
    X(NET_RX_DROPPED, net_rx_dropped) \
    X(PAGE_FAULTS, page_faults) \
    X(FAILED_PAGE_FAULTS, failed_page_faults) \
    X(INVALIDATED_PAGES, invalidated_pages) \
    X(TX_MULTICAST, tx_multicast) \
    X(RX_MULTICAST, rx_multicast) \
    X(LINK_DOWNED, link_downed)

_Static_assert(sizeof(struct rxf_ring_header) == 384, "ring header");
_Static_assert(sizeof(struct rxf_send_wqe) == 208, "send WQE");
_Static_assert(sizeof(struct rxf_recv_wqe) == 40, "receive WQE");
_Static_assert(sizeof(struct rxf_cqe) == 64, "CQE");
_Static_assert(sizeof(struct rxf_av) == 48, "address vector");
_Static_assert(sizeof(struct rxf_command) == 128, "command");

#endif
