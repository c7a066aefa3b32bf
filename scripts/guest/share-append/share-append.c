/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Keeping O_APPEND on shares, so that nodes do not overwrite each other's logs.
 *
 * Shared mappings need 9p's writeback mode. In that mode 9p opens a write-only
 * file as O_RDWR and drops O_APPEND, so a write goes to where this guest last
 * saw the file end. Our shares write directly, so the host can safely append.
 * 9p passes O_APPEND on with O_RDWR, which is what this makes it see.
 */
#include <linux/fcntl.h>
#include <linux/kprobes.h>
#include <linux/module.h>

static int widen(unsigned long *flags)
{
    if ((*flags & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY)) {
        *flags ^= O_WRONLY | O_RDWR;
    }
    return 0;
}

/* The flags are the first argument of one, and the fourth of the other. */
static int before_open(struct kprobe *probe, struct pt_regs *regs)
{
    return widen(&regs->di);
}

static int before_create(struct kprobe *probe, struct pt_regs *regs)
{
    return widen(&regs->cx);
}

static struct kprobe open_probe = {
    .symbol_name = "v9fs_open_to_dotl_flags",
    .pre_handler = before_open,
};

static struct kprobe create_probe = {
    .symbol_name = "v9fs_vfs_atomic_open_dotl",
    .pre_handler = before_create,
};

static int share_append_init(void)
{
    struct kprobe *probes[] = { &open_probe, &create_probe };

    return register_kprobes(probes, ARRAY_SIZE(probes));
}

module_init(share_append_init);
MODULE_DESCRIPTION("Atomic appends on rxe-flush's shares");
MODULE_LICENSE("GPL");
