/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Starting one job's process, on pipes or on a terminal.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "init.h"

static char *next_string(char *string)
{
    return string + strlen(string) + 1;
}

static _Noreturn void execute(Spawn *request, size_t length)
{
    char *end = (char *)request + length;
    char *root = request->strings;
    char *folder = next_string(root);
    char *string = next_string(folder);
    char **argv = calloc(length, sizeof(*argv));
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    clearenv();
    for (uint32_t i = 0; i < request->env_count; i++) {
        putenv(string);
        string = next_string(string);
    }
    for (size_t i = 0; argv && string < end; i++) {
        argv[i] = string;
        string = next_string(string);
    }
    /* Reopening /dev/stdout needs the pipe to be the user's own. */
    for (int fd = 0; fd < 3; fd++) {
        if (fchown(fd, request->uid, -1)) {
            err(126, "cannot hand over the streams");
        }
    }
    if (!argv || chroot(root) || setgroups(0, NULL) ||
        setgid(request->uid) || setuid(request->uid) || chdir(folder)) {
        err(126, "cannot start in %s", folder);
    }
    execvp(argv[0], argv);
    err(errno == ENOENT ? 127 : 126, "%s", argv[0]);
}

static pid_t fork_on_terminal(const Spawn *request, int streams[3])
{
    struct winsize size = {
        .ws_row = request->rows,
        .ws_col = request->columns,
    };
    pid_t pid = forkpty(&streams[0], NULL, NULL, &size);

    if (pid > 0) {
        streams[1] = dup(streams[0]);
        streams[2] = -1;    /* two readers would share the output out */
    }
    return pid;
}

static pid_t fork_on_pipes(int streams[3])
{
    int theirs[3];
    pid_t pid;

    for (int i = 0; i < 3; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC)) {
            err(1, "cannot make a pipe");
        }
        theirs[i] = ends[i != STDIN_FILENO];
        streams[i] = ends[i == STDIN_FILENO];
    }
    pid = fork();
    for (int i = 0; i < 3; i++) {
        if (pid == 0) {
            dup2(theirs[i], i);
        }
        close(theirs[i]);
    }
    if (pid == 0) {
        setsid();
    }
    return pid;
}

pid_t spawn(Spawn *request, size_t length, int streams[3])
{
    pid_t pid = request->rows ? fork_on_terminal(request, streams)
                              : fork_on_pipes(streams);

    if (pid < 0) {
        err(1, "cannot start a process");
    }
    if (pid == 0) {
        execute(request, length);
    }
    for (int i = 0; i < 3; i++) {
        fcntl(streams[i], F_SETFD, FD_CLOEXEC);
        fcntl(streams[i], F_SETFL, O_NONBLOCK);
    }
    return pid;
}
