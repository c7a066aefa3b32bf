/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Process 1: runs the launcher's jobs and relays their streams. If it exits
 * the kernel panics, and the launcher shows the console.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init.h"

#define MAX_JOBS 256
/* Between looks for a debugger. The second is what each key press costs. */
#define LOOK_MS 20
#define LOOK_AGAIN_MS 1

typedef struct Job {
    uint32_t id;
    pid_t pid;              /* zero once it has ended */
    int streams[3];         /* -1 once closed */
    bool on_terminal;
    bool held;              /* the reader of its output is behind */
    size_t input_length;
    char input[CHUNK];
} Job;

static Job jobs[MAX_JOBS];
static Job *jobs_end = jobs;    /* past the last slot ever used */
static int port;

void send_message(uint32_t type, uint32_t job, const void *payload,
                  uint32_t length)
{
    static struct {
        Header header;
        char payload[CHUNK];
    } message;
    char *next = (char *)&message, *end = message.payload + length;

    message.header = (Header) { type, job, length };
    memcpy(message.payload, payload, length);
    while (next < end) {
        ssize_t count = write(port, next, end - next);

        if (count < 0) {
            err(1, "cannot write to the launcher");
        }
        next += count;
    }
}

static void receive(void *buffer, size_t length)
{
    for (char *next = buffer, *end = next + length; next < end;) {
        ssize_t count = read(port, next, end - next);

        if (count <= 0) {
            errx(1, "the launcher has gone");
        }
        next += count;
    }
}

static void close_stream(Job *job, int stream)
{
    close(job->streams[stream]);
    job->streams[stream] = -1;
}

static ssize_t relay_output(Job *job, int stream)
{
    static char buffer[CHUNK];
    ssize_t count = read(job->streams[stream], buffer, sizeof(buffer));

    if (count > 0) {
        send_message(stream == STDOUT_FILENO ? MSG_STDOUT : MSG_STDERR,
                     job->id, buffer, count);
    } else if (count == 0 || errno != EAGAIN) {
        close_stream(job, stream);
    }
    return count;
}

/* Input that the job no longer reads is dropped. */
static void feed_input(Job *job)
{
    ssize_t count = write(job->streams[0], job->input, job->input_length);

    if (count < 0) {
        count = errno == EAGAIN ? 0 : (ssize_t)job->input_length;
    }
    job->input_length -= count;
    memmove(job->input, job->input + count, job->input_length);
    if (!job->input_length) {
        send_message(MSG_CONSUMED, job->id, "", 0);
    }
}

static void finish(Job *job, uint32_t status)
{
    /* At most a pipeful: a daemon left behind may go on writing for ever. */
    for (int stream = 1; stream < 3; stream++) {
        ssize_t left = MAX_PAYLOAD, count;

        while (left > 0 && (count = relay_output(job, stream)) > 0) {
            left -= count;
        }
    }
    close_stream(job, 0);
    job->pid = 0;
    job->held = false;
    job->input_length = 0;
    send_message(MSG_EXIT, job->id, &status, sizeof(status));
}

static void reap(int signals)
{
    struct signalfd_siginfo info;
    int status;
    pid_t pid;

    if (read(signals, &info, sizeof(info)) < 0) {
        err(1, "cannot read a signal");
    }
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        for (Job *job = jobs; job < jobs_end; job++) {
            if (job->pid == pid) {
                finish(job, WIFEXITED(status) ? WEXITSTATUS(status)
                                              : 128 + WTERMSIG(status));
            }
        }
    }
}

static void start(uint32_t id, Spawn *request, size_t length)
{
    static const char refusal[] = "init: too many jobs in this guest\n";
    Job *job = jobs;

    while (job < jobs_end &&
           (job->pid || job->streams[1] >= 0 || job->streams[2] >= 0)) {
        job++;
    }
    if (job == jobs + MAX_JOBS) {
        send_message(MSG_STDERR, id, refusal, strlen(refusal));
        send_message(MSG_EXIT, id, &(uint32_t) { 126 }, sizeof(uint32_t));
        return;
    }
    jobs_end += job == jobs_end;
    job->id = id;
    job->on_terminal = request->rows;
    job->pid = spawn(request, length, job->streams);
}

static void control(Job *job, const Header *header, const uint32_t *payload)
{
    if (header->type == MSG_SIGNAL) {
        /* So soon after the fork, the process may not lead a group yet. */
        if (kill(-job->pid, *payload)) {
            kill(job->pid, *payload);
        }
    } else if (header->type == MSG_RESIZE) {
        ioctl(job->streams[0], TIOCSWINSZ, payload);
    } else if (header->type == MSG_HOLD) {
        job->held = *payload;
    } else if (!header->length) {
        /* Closing a terminal would hang up on the job. */
        if (!isatty(job->streams[0])) {
            close_stream(job, 0);
        }
    } else {
        memcpy(job->input, payload, header->length);
        job->input_length = header->length;
        feed_input(job);
    }
}

static void handle_message(void)
{
    static _Alignas(Refresh) uint32_t payload[MAX_PAYLOAD / sizeof(uint32_t)];
    Header header;

    receive(&header, sizeof(header));
    if (header.length > (header.type == MSG_SPAWN ? MAX_PAYLOAD : CHUNK)) {
        errx(1, "the launcher's message is too long");
    }
    receive(payload, header.length);
    if (header.type == MSG_SPAWN) {
        start(header.job, (Spawn *)payload, header.length);
        return;
    }
    if (header.type == MSG_ANSWER) {
        orders_answer(header.job, payload, header.length);
        return;
    }
    if (header.type == MSG_REFRESH) {
        refresh((Refresh *)payload);
        return;
    }
    for (Job *job = jobs; job < jobs_end; job++) {
        if (job->id == header.job && job->pid) {
            control(job, &header, payload);
        }
    }
}

/* Returns whether any of them is ready. */
static bool await(struct pollfd *fds, size_t count)
{
    static bool debugging;
    bool may_debug = false;
    int ready;

    for (Job *job = jobs; job < jobs_end; job++) {
        may_debug |= job->pid && job->on_terminal && getenv("rxf_seeded");
    }
    ready = poll(fds, count,
                 !may_debug ? -1 : debugging ? LOOK_AGAIN_MS : LOOK_MS);
    if (!ready) {
        debugging = debugger_waits();
        if (debugging) {
            send_message(MSG_DEBUGGING, 0, "", 0);
        }
    }
    return ready > 0;
}

static void serve_once(int signals, int ssh)
{
    static struct pollfd fds[3 + MAX_ORDERS + 3 * MAX_JOBS];
    struct pollfd *fd = fds;

    *fd++ = (struct pollfd) { port, POLLIN, 0 };
    *fd++ = (struct pollfd) { signals, POLLIN, 0 };
    *fd++ = (struct pollfd) { ssh, POLLIN, 0 };
    orders_prepare(fd);
    fd += MAX_ORDERS;
    for (Job *job = jobs; job < jobs_end; job++) {
        int input = job->input_length ? job->streams[0] : -1;

        *fd++ = (struct pollfd) { input, POLLOUT, 0 };
        *fd++ = (struct pollfd) { job->held ? -1 : job->streams[1], POLLIN, 0 };
        *fd++ = (struct pollfd) { job->held ? -1 : job->streams[2], POLLIN, 0 };
    }
    if (!await(fds, fd - fds)) {
        return;
    }
    orders_serve(fds + 3);
    fd = fds + 3 + MAX_ORDERS;
    for (Job *job = jobs; job < jobs_end; job++, fd += 3) {
        if (fd[0].revents) {
            feed_input(job);
        }
        for (int stream = 1; stream < 3; stream++) {
            if (fd[stream].revents) {
                relay_output(job, stream);
            }
        }
    }
    if (fds[2].revents) {
        ssh_accept(ssh);
    }
    if (fds[1].revents) {
        reap(signals);
    }
    if (fds[0].revents) {
        handle_message();
    }
}

/* The port appears a moment after its driver has loaded, and opens later. */
static int open_port(void)
{
    glob_t found;
    int fd;

    while (glob("/dev/vport*p1", 0, NULL, &found)) {
        usleep(1000);
    }
    while ((fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0) {
        if (errno != ENXIO) {
            err(1, "cannot open %s", found.gl_pathv[0]);
        }
        usleep(1000);
    }
    globfree(&found);
    return fd;
}

int main(int argc, char **argv)
{
    sigset_t child;
    int ssh;

    if (argc && strcmp(program_invocation_short_name, "init")) {
        return give_order(argv);
    }
    mount_root();
    /* Verbs programs pin memory, and use a descriptor for each channel. */
    setrlimit(RLIMIT_MEMLOCK,
              &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY });
    setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 65536, 65536 });

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    watch_locks();
    orders_listen();
    ssh = ssh_listen();
    port = open_port();
    send_message(MSG_READY, 0, "", 0);
    for (int signals = signalfd(-1, &child, SFD_CLOEXEC);;) {
        serve_once(signals, ssh);
    }
}
