/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_NOTE_H
#define RXF_NOTE_H

#include "verbs.h"

/* What rxf_shares_memory() has found, and how large the process was then */
struct rxf_sharing {
	unsigned long total_vm;
	bool found;
};

bool rxf_shares_memory(struct rxf_sharing *last);
struct rxf_command rxf_note_command(enum rxf_note_about about, u32 handle,
				    enum rxf_note_type type, u64 value);
void rxf_note(struct rxf_dev *dev, enum rxf_note_about about, u32 handle,
	      enum rxf_note_type type, u64 value);
u32 rxf_grant(struct rxf_dev *dev, u32 asked, u32 room, u32 limit, bool user);

#endif
