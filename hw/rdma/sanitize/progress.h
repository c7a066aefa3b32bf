/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Requests on their way back to the program
 */

#ifndef HW_RDMA_SANITIZE_PROGRESS_H
#define HW_RDMA_SANITIZE_PROGRESS_H

#include "hw/rdma/sanitize/shadow.h"

/* As RoceObserver has them */
void san_fetch(RoceQp *qp, bool receive);
void san_fill(RoceQp *qp, bool receive, uint64_t offset, uint64_t len);
void san_finish(RoceQp *qp, bool receive, bool signaled);
void san_complete(RoceQp *qp, RoceCq *cq, bool urgent);
void san_lose_pages(RoceKey *key);

/* The QP's requests will never be polled, so they are judged now */
void san_give_up(RoceQp *qp, bool receives_too);
/*
 * The program is about to see what it has consumed from the ring, and with
 * @one_more a completion that it has not.
 */
void san_polled(RoceCq *cq, uint32_t thread, bool one_more);

#endif
