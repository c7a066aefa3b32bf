/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * dax-cat OFFSET LENGTH: print part of the first 2 MiB of /dev/dax0.0, which
 * cannot be read(2).
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    char *dax = mmap(NULL, 2 << 20, PROT_READ, MAP_SHARED,
                     open("/dev/dax0.0", O_RDONLY), 0);

    if (argc != 3 || dax == MAP_FAILED) {
        errx(2, "usage: dax-cat OFFSET LENGTH, with /dev/dax0.0 present");
    }
    fwrite(dax + atol(argv[1]), 1, atol(argv[2]), stdout);
    return 0;
}
