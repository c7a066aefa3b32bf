/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_ADMIN_H
#define RXF_ADMIN_H

#include "hw.h"

struct rxf_admin {
	struct rxf_hw *hw;
	void (*failed)(struct rxf_admin *admin);	/* in any context */

	spinlock_t lock;		/* one command at a time */
	struct rxf_port_queue ring;
	bool dead;			/* the device has lost all its objects */

	struct mutex stage_lock;	/* the device's one list of pages */
	__le64 *batch;
	dma_addr_t batch_dma;
	u32 batched;			/* pages not yet sent to the device */
	u32 staged;			/* pages sent */
	int stage_err;
};

static inline bool rxf_is_dead(struct rxf_admin *admin)
{
	/* Pairs with rxf_admin_stop(): once dead, the device writes to no ring */
	return unlikely(smp_load_acquire(&admin->dead));
}

static inline struct rxf_command rxf_command(u8 opcode, u32 handle)
{
	return (struct rxf_command) { .opcode = opcode,
				      .handle = cpu_to_le32(handle) };
}

int rxf_admin_init(struct rxf_admin *admin, struct rxf_hw *hw,
		   void (*failed)(struct rxf_admin *admin));
void rxf_admin_start(struct rxf_admin *admin);
bool rxf_admin_stop(struct rxf_admin *admin);
void rxf_fail(struct rxf_admin *admin);
int rxf_exec(struct rxf_admin *admin, struct rxf_command *cmd);
void rxf_destroy(struct rxf_admin *admin, u8 opcode, u32 handle);
void rxf_stage_begin(struct rxf_admin *admin);
void rxf_stage_page(struct rxf_admin *admin, dma_addr_t page);
int rxf_exec_staged(struct rxf_admin *admin, struct rxf_command *cmd);

DEFINE_GUARD(rxf_stage, struct rxf_admin *, rxf_stage_begin(_T),
	     mutex_unlock(&_T->stage_lock))

#endif
