/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finding out that a program which asks for events sleeps where we cannot see
 */

#include <dirent.h>
#include <errno.h>

#include "witness.h"

/* A program may arm this many CQs as it starts, before it first waits */
#define MANY_ARMINGS 4096

atomic_bool has_unseen_ring;
static atomic_ulong armings;

void report_unseen_ring(void)
{
    static atomic_bool told;

    if (has_unseen_ring && armings && !atomic_exchange(&told, true)) {
        note_process(RXF_NOTE_GAP, RXF_GAP_IO_URING);
    }
}

/* Such as those of a program that has liburing linked into it */
static void find_other_rings(void)
{
    DIR *folder = opendir("/proc/self/fd");
    const struct dirent *entry;

    while (folder && (entry = readdir(folder))) {
        int fd = old_strtoul(entry->d_name, NULL, 10);

        if (!file_type(fd) && is_anonymous_file(fd, "io_uring") &&
            !uring_is_followed(fd)) {
            has_unseen_ring = true;
        }
    }
    if (folder) {
        closedir(folder);
        report_unseen_ring();
    }
}

/* Go's runtime, for one, makes its own system calls */
void __attribute__((destructor)) report_unseen_sleeps(void)
{
    int saved = errno;

    if (armings && has_channels()) {
        find_other_rings();
        if (!has_waited && !has_unseen_ring) {
            note_process(RXF_NOTE_GAP, RXF_GAP_SLEEPS);
        }
    }
    errno = saved;
}

/* The search is slow, so it is made ever more seldom */
void arm(struct ibv_cq *cq)
{
    unsigned long count = cq->channel ? ++armings : 0;
    int saved = errno;

    if (__builtin_popcountl(count) == 1) {
        (count < MANY_ARMINGS ? find_other_rings : report_unseen_sleeps)();
    }
    errno = saved;
}
