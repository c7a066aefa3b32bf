/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What note.c and inspect.c share */

#ifndef RXE_FLUSH_NOTE_H
#define RXE_FLUSH_NOTE_H

#include <ccan/minmax.h>

#include <hw/rdma/rxe-flush-preload.h>

#include "rxe_flush.h"

void rxf_note(const struct rxf_user_note *note);

/* Whether it is a READ or an atomic. The device's opcodes are the same. */
static inline bool rxf_fetches(uint32_t opcode)
{
	return opcode >= IBV_WR_RDMA_READ &&
	       opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/*
 * Before a post. With @define, Valgrind takes all of the buffer as written from
 * now on: it is for requests whose completion will not say which bytes were.
 */
void rxf_inspect_post(struct rxf_user_note queue, const struct rxf_wq *wq,
		      const struct ibv_sge *sges, uint32_t count, bool define);
/* The remote memory of a request, which in loopback may be the process's own */
void rxf_inspect_target(struct rxf_user_note queue, const struct rxf_wq *sq,
			const struct ibv_send_wr *wr);
void rxf_inspect_batch(struct rxf_user_note queue, struct rxf_qp *qp);

#endif
