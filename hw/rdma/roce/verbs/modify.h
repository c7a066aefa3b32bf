/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QP attributes, and the rules for changing them
 */

#ifndef HW_RDMA_ROCE_VERBS_MODIFY_H
#define HW_RDMA_ROCE_VERBS_MODIFY_H

#include "hw/rdma/roce/verbs/qp.h"

/* Whether the QP may go to @to with these attributes */
bool roce_qp_check_change(const RoceQp *qp, enum rxf_qp_state to,
                          const struct rxf_qp_attr *attr, RxfError *err);
bool roce_qp_check_values(const struct rxf_qp_attr *attr, RxfError *err);
/* All but the state and the PSNs. Going to RESET forgets them. */
void roce_qp_set_attrs(RoceQp *qp, enum rxf_qp_state to,
                       const struct rxf_qp_attr *attr);
/* All but the PSNs */
struct rxf_qp_attr roce_qp_get_attrs(const RoceQp *qp);

#endif
