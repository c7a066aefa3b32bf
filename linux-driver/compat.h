/* SPDX-License-Identifier: GPL-2.0-only */
/* The driver is written for the newest kernel. This adapts it to 6.12. */

#ifndef RXF_COMPAT_H
#define RXF_COMPAT_H

#include <linux/version.h>
#include <rdma/ib_umem.h>

/* Split from ib_umem.h part of the way through the 6.12 series */
#ifndef rdma_umem_for_each_dma_block
#include <rdma/iter.h>
#endif

#if LINUX_VERSION_MAJOR == 6 && LINUX_VERSION_PATCHLEVEL == 12

#define ib_umem_get_va		ib_umem_get
#define resize_user_cq		resize_cq
#define RXF_CQ_ENTRIES		int
#define RXF_DMAH_PARAM

#elif LINUX_VERSION_MAJOR == 7 && LINUX_VERSION_PATCHLEVEL == 3

#define RXF_CQ_ENTRIES		unsigned int
#define RXF_DMAH_PARAM		struct ib_dmah *dmah,

#else
#error "rxe_flush supports only Linux 6.12 and 7.3"
#endif

#endif
