/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * libibverbs by dlopen() and dlvsym(), as NCCL and brpc load it. These
 * functions are private to the program, which is not linked with the library.
 */

#include <dlfcn.h>

#include "transports.h"

static void *find_verb(const char *name, const char *version)
{
    static void *library;

    library = library ?: MADE(dlopen("libibverbs.so.1", RTLD_NOW));
    return MADE(dlvsym(library, name, version));
}

/* The parentheses keep the header's macros of the same names away */
#define VERB(version, type, name, parameters, ...) \
    type(name) parameters \
    { \
        typeof(name) *verb = find_verb(#name, "IBVERBS_" version); \
        return verb(__VA_ARGS__); \
    }

VERB("1.1", struct ibv_device **, ibv_get_device_list, (int *count), count)
VERB("1.1", struct ibv_context *, ibv_open_device, (struct ibv_device *d), d)
VERB("1.10", struct ibv_context *, ibv_import_device, (int fd), fd)
VERB("1.10", struct ibv_pd *, ibv_import_pd,
     (struct ibv_context *c, uint32_t handle), c, handle)
VERB("1.1", int, ibv_query_device,
     (struct ibv_context *c, struct ibv_device_attr *attr), c, attr)
VERB("1.1", int, ibv_query_port,
     (struct ibv_context *c, uint8_t n, struct _compat_ibv_port_attr *attr),
     c, n, attr)
VERB("1.1", int, ibv_query_gid,
     (struct ibv_context *c, uint8_t n, int index, union ibv_gid *found),
     c, n, index, found)
VERB("1.1", struct ibv_pd *, ibv_alloc_pd, (struct ibv_context *c), c)
VERB("1.1", struct ibv_mr *, ibv_reg_mr,
     (struct ibv_pd *p, void *addr, size_t length, int access),
     p, addr, length, access)
VERB("1.8", struct ibv_mr *, ibv_reg_mr_iova2,
     (struct ibv_pd *p, void *addr, size_t length, uint64_t iova,
      unsigned access), p, addr, length, iova, access)
VERB("1.1", int, ibv_dereg_mr, (struct ibv_mr *mr), mr)
VERB("1.0", struct ibv_comp_channel *, ibv_create_comp_channel,
     (struct ibv_context *c), c)
VERB("1.1", struct ibv_cq *, ibv_create_cq,
     (struct ibv_context *c, int entries, void *cookie,
      struct ibv_comp_channel *channel, int vector),
     c, entries, cookie, channel, vector)
VERB("1.1", struct ibv_srq *, ibv_create_srq,
     (struct ibv_pd *p, struct ibv_srq_init_attr *init), p, init)
VERB("1.1", struct ibv_ah *, ibv_create_ah,
     (struct ibv_pd *p, struct ibv_ah_attr *attr), p, attr)
VERB("1.1", struct ibv_qp *, ibv_create_qp,
     (struct ibv_pd *p, struct ibv_qp_init_attr *init), p, init)
VERB("1.1", int, ibv_modify_qp,
     (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), qp, attr, mask)
VERB("1.1", int, ibv_query_qp,
     (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
      struct ibv_qp_init_attr *init), qp, attr, mask, init)
VERB("1.1", int, ibv_destroy_qp, (struct ibv_qp *qp), qp)
VERB("1.6", struct ibv_qp_ex *, ibv_qp_to_qp_ex, (struct ibv_qp *qp), qp)
VERB("1.1", int, ibv_get_async_event,
     (struct ibv_context *c, struct ibv_async_event *event), c, event)
VERB("1.1", void, ibv_ack_async_event, (struct ibv_async_event *event), event)
VERB("1.1", const char *, ibv_event_type_str, (enum ibv_event_type type), type)
VERB("1.1", const char *, ibv_wc_status_str, (enum ibv_wc_status s), s)
