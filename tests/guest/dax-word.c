/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * dax-word [VALUE]: print the first word of /dev/dax0.0, or set it.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#define DAX_ALIGNMENT (2 << 20)

int main(int argc, char **argv)
{
    int fd = open("/dev/dax0.0", O_RDWR);
    unsigned long *word = mmap(NULL, DAX_ALIGNMENT, PROT_READ | PROT_WRITE,
                               MAP_SHARED, fd, 0);

    if (word == MAP_FAILED) {
        err(1, "cannot map /dev/dax0.0");
    }
    if (argc > 1) {
        return sscanf(argv[1], "%lu", word) != 1;
    }
    printf("%lu\n", *word);
    return 0;
}
