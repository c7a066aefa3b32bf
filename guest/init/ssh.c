/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Starting sshd for each connection, so that a boot does not pay for it.
 */
#include <err.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

#define SSHD "/usr/sbin/sshd"

int ssh_listen(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(22),
    };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
        listen(fd, SOMAXCONN)) {
        err(1, "cannot listen for ssh");
    }
    return fd;
}

void ssh_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    sigset_t none;

    if (fd < 0) {
        return;
    }
    if (fork() == 0) {
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        dup2(fd, STDIN_FILENO);
        dup2(fd, STDOUT_FILENO);
        mkdir("/run/sshd", 0755);
        execl(SSHD, SSHD, "-i", "-E", "/dev/console", NULL);
        err(1, "cannot start sshd");
    }
    close(fd);
}
