/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The provider is written for the newest rdma-core. This adapts older ones. */

#ifndef RXE_FLUSH_COMPAT_H
#define RXE_FLUSH_COMPAT_H

#include <infiniband/driver.h>

#define RXF_HAVE_ATOMIC_WRITE	(RDMA_CORE_RELEASE >= 44)
#define RXF_HAVE_FLUSH		(RDMA_CORE_RELEASE >= 45)

/* These commands have since gained an argument, which is NULL in our calls */
#if RDMA_CORE_RELEASE < 54
#define ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, new) \
	ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr)
#endif

#if RDMA_CORE_RELEASE < 57
#define ibv_cmd_get_context(context, cmd, cmd_size, new, ...) \
	ibv_cmd_get_context(context, cmd, cmd_size, __VA_ARGS__)
#endif

#if RDMA_CORE_RELEASE < 59
#define ibv_cmd_create_cq_ex(context, attr, new, ...) \
	ibv_cmd_create_cq_ex(context, attr, __VA_ARGS__)
#endif

#endif
