/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the two halves of the engine's saved state share
 */

#ifndef HW_RDMA_ROCE_MIGRATE_H
#define HW_RDMA_ROCE_MIGRATE_H

#include "qp.h"
#include "stream.h"

/* Everything about a QP that changes after it is created, but its rings */
void roce_migrate_transport(RoceQp *qp, RoceStream *stream);

#endif
