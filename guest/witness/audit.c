/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Where each file of each process is loaded, for crash-test to name a store
 *
 * Only the dynamic linker calls this, and only if LD_AUDIT names the library.
 * It then stands before none of the program's calls.
 */

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "witness.h"

INTERPOSED unsigned la_version(unsigned version)
{
    (void)version;
    return 1;
}

/* Adds a line "0xBASE FILE" to the file that RXF_LOADED names */
INTERPOSED unsigned la_objopen(struct link_map *map, Lmid_t lmid,
                               uintptr_t *cookie)
{
    const char *list = getenv("RXF_LOADED");
    char *file = realpath(*map->l_name ? map->l_name : "/proc/self/exe", NULL);
    int fd = list && file
             ? open(list, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;

    (void)lmid;
    (void)cookie;
    if (fd >= 0) {
        dprintf(fd, "0x%zx %s\n", (size_t)map->l_addr, file);
        close(fd);
    }
    free(file);
    return 0;
}
