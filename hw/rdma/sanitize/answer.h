/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a buffer is free before its completion has been polled
 *
 * That is once the peer has taken the message, and the program can have learned
 * so. Hardware may yet read it for a retry, but the peer drops a duplicate.
 *
 * If the peer is on this device, both steps can be seen. Its program can know
 * of a WRITE once that has landed, and of a SEND once it has polled the
 * receive. Whatever reaches the sender after that may be the answer. What comes
 * between a SEND's landing and that poll leaves the owner uncertain, since the
 * peer may have looked at its buffer.
 *
 * Of a peer on another node nothing can be seen, and its answer can overtake
 * its ACK. So whatever reaches the sender leaves the owner of all that it had
 * sent uncertain, until an RNR NAK shows that the peer had not taken it.
 */

#ifndef HW_RDMA_SANITIZE_ANSWER_H
#define HW_RDMA_SANITIZE_ANSWER_H

#include "hw/rdma/sanitize/shadow.h"

/* The sender's side, as RoceObserver has them */
void san_answer_transmit(RoceQp *qp, RoceSend *send);
void san_answer_refuse(RoceQp *qp);
void san_answer_finish(SanRequest *request);

/* The PSN of the packet that the responder is executing */
uint32_t san_responder_psn(const RoceQp *qp);
/* The last packet of a SEND has landed, though nobody has polled it */
void san_answer_land(RoceQp *qp, const SanRequest *receive);
/* The receiver's program can know of what has come, up to @psn */
void san_answer_deliver(RoceQp *qp, uint32_t psn);

/* A WRITE or an atomic reaches memory that the program may be spinning on */
void san_answer_by_write(RoceQp *qp);
/* So does the response to its own READ or atomic */
void san_answer_by_response(SanRequest *fetch);
/* It has polled a receive, a READ or an atomic */
void san_answer_by_poll(const SanRequest *request);
void san_answer_by_input(Sanitizer *san, uint32_t pid, bool from_this_node);

#endif
