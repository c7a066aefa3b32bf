/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a buffer is free before its completion has been polled
 *
 * That is once the peer has taken the message, and the program can have learned
 * so. Hardware may yet read it for a retry, but the peer drops a duplicate.
 *
 * An answer can overtake the ACK, and can come by way of any QP, device, socket
 * or third party. So whatever arrives for the program frees all that it had
 * sent by then, until an RNR NAK shows that the peer had not taken it.
 */

#ifndef HW_RDMA_SANITIZE_ANSWER_H
#define HW_RDMA_SANITIZE_ANSWER_H

#include "hw/rdma/sanitize/shadow.h"

/* As RoceObserver has them */
void san_answer_transmit(RoceQp *qp, RoceSend *send);
void san_answer_refuse(RoceQp *qp);
void san_answer_finish(SanRequest *request);

/* The program that has @queue learns of a message that came at @time */
void san_answer(const SanQueue *queue, uint64_t time);
void san_answer_by_socket(Sanitizer *san, uint32_t pid);
/* The peer is about to change memory that the program may be watching */
void san_answer_by_write(RoceQp *qp);

#endif
