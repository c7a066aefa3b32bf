/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The driver is written for the newest kernel. This adapts it to older ones,
 * by what Kbuild finds in their headers.
 */

#ifndef RXF_COMPAT_H
#define RXF_COMPAT_H

#include <linux/version.h>
#include <rdma/ib_umem.h>

#if LINUX_VERSION_MAJOR * 100 + LINUX_VERSION_PATCHLEVEL < 612
#error "rxe_flush needs Linux 6.12 or later"
#endif

/* Split from ib_umem.h part of the way through the 6.12 series */
#ifndef rdma_umem_for_each_dma_block
#include <rdma/iter.h>
#endif

#ifndef HAVE_UMEM_GET_VA
#define ib_umem_get_va		ib_umem_get
#endif

#ifndef HAVE_RESIZE_USER_CQ
#define resize_user_cq		resize_cq
#endif

#ifdef HAVE_UNSIGNED_CQE
#define RXF_CQ_ENTRIES		unsigned int
#else
#define RXF_CQ_ENTRIES		int
#endif

/* The core passes these on to programs, whether or not it knows them */
#ifndef HAVE_ODP_FLUSH
#define IB_ODP_SUPPORT_FLUSH		BIT(6)
#define IB_ODP_SUPPORT_ATOMIC_WRITE	BIT(7)
#endif

#ifdef HAVE_DMAH
#define RXF_DMAH_PARAM		struct ib_dmah *dmah,
#else
#define RXF_DMAH_PARAM
#endif

#endif
