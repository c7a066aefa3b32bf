/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The ways down: to the functions that we hide, and to the driver
 */

#include <dlfcn.h>
#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

#include "hw/rdma/rxe-flush-witness.h"
#include "uapi/rdma/rxe_flush-abi.h"
#include "witness.h"

/* By name, since a plug-in may have loaded it for itself alone */
void *find_verb(const char *name)
{
    return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name);
}

void *find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

static int call(struct ibv_context *context, uint16_t method,
                const struct ib_uverbs_attr *attrs, uint16_t count)
{
    union {
        struct ib_uverbs_ioctl_hdr header;
        char room[sizeof(struct ib_uverbs_ioctl_hdr) + 4 * sizeof(*attrs)];
    } request = { .header = {
        .length = sizeof(request.header) + count * sizeof(*attrs),
        .object_id = UVERBS_OBJECT_DEVICE,
        .method_id = method,
        .num_attrs = count,
        .driver_id = RDMA_DRIVER_RXE,
    } };
    int saved = errno, result;

    memcpy(request.header.attrs, attrs, count * sizeof(*attrs));
    result = ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &request);
    errno = saved;
    return result;
}

bool takes_notes(struct ibv_context *context)
{
    const struct ib_uverbs_attr attrs[] = {
        { .attr_id = RXF_ATTR_TYPE, .len = sizeof(uint64_t) },
        { .attr_id = RXF_ATTR_VALUE, .len = sizeof(uint64_t) },
    };

    return !call(context, RXF_METHOD_NOTE, attrs, 2);
}

/* The driver describes only the contexts that it made for our provider */
bool is_own_provider(struct ibv_context *context)
{
    struct rxf_alloc_ucontext_resp resp;
    const struct ib_uverbs_attr attr = {
        .attr_id = RXF_ATTR_QUERY_CONTEXT_RESP,
        .len = sizeof(resp),
        .data = (uintptr_t)&resp,
    };

    return !call(context, UVERBS_METHOD_QUERY_CONTEXT, &attr, 1);
}

void note(struct ibv_context *context, enum rxf_note_about about,
          uint32_t handle, enum rxf_note_type type, uint64_t value,
          const char *stack)
{
    size_t len = stack ? strlen(stack) : 0;
    const struct ib_uverbs_attr attrs[] = {
        { .attr_id = RXF_ATTR_SQ + about, .data = handle },
        { .attr_id = RXF_ATTR_TYPE, .len = sizeof(uint64_t), .data = type },
        { .attr_id = RXF_ATTR_VALUE, .len = sizeof(value), .data = value },
        { .attr_id = RXF_ATTR_STACK, .len = len, .data = (uintptr_t)stack },
    };

    /* Up to 8 bytes would have to be in the attribute itself */
    call(context, RXF_METHOD_NOTE, attrs, len > sizeof(uint64_t) ? 4 : 3);
}
