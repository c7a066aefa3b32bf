/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Noticing that gdb holds a process, for which a seeded run's time stands.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init.h"

/* The start of the file, until the next call. Empty if the process has gone. */
static const char *read_proc(int pid, const char *name)
{
    static char text[256];
    ssize_t count;
    int fd;

    snprintf(text, sizeof(text), "/proc/%d/%s", pid, name);
    fd = open(text, O_RDONLY | O_CLOEXEC);
    count = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[count > 0 ? count : 0] = '\0';
    return text;
}

static bool is_held(int pid)
{
    const char *field = strrchr(read_proc(pid, "stat"), ')');
    int tracer, call;

    if (!field || strncmp(field, ") t", 3)) {
        return false;
    }
    field = strstr(read_proc(pid, "status"), "\nTracerPid:");
    if (!field || sscanf(field, " TracerPid: %d", &tracer) != 1 ||
        strcmp(read_proc(tracer, "comm"), "gdb\n")) {
        return false;
    }
    return sscanf(read_proc(tracer, "syscall"), "%d", &call) == 1 &&
           (call == SYS_poll || call == SYS_pselect6);
}

bool debugger_waits(void)
{
    DIR *processes = opendir("/proc");
    struct dirent *entry = NULL;

    if (!processes) {
        return false;
    }
    do {
        entry = readdir(processes);
    } while (entry && !(atoi(entry->d_name) && is_held(atoi(entry->d_name))));
    closedir(processes);
    return entry;
}
