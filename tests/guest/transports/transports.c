/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * usage: transports right|wrong NAME...
 *        transports list
 *
 * Each twin runs in a process that has its name, and both exit with 0. The list
 * has a line "NAME<tab>MISTAKE" for each pair.
 *
 * Link this file and ../verbs/lib.c either with dlopen.c and nccl.c, or with
 * all the other files and libibverbs.
 */

#include <sys/prctl.h>
#include <sys/wait.h>

#include "transports.h"

typedef struct Twins {
    const char *name, *mistake;
    void (*run)(void);
    struct Twins *next;
} Twins;

static Twins *all, **last = &all;
bool wrong;

void add_twins(const char *name, const char *mistake, void (*run)(void))
{
    *last = MADE(malloc(sizeof(**last)));
    **last = (Twins) { name, mistake, run, NULL };
    last = &(*last)->next;
}

void intact_at(Place place, const char *text, bool holds)
{
    if (holds) {
        return;
    }
    if (!wrong) {
        fail_at(place, "not true: %s", text);
    }
    printf("damage: %s:%d: not true: %s\n", place.file, place.line, text);
}

struct ibv_wc reap_at(Place place, struct ibv_cq *cq)
{
    struct ibv_wc wc = next_wc(place, cq);

    intact_at(place, "the request succeeded", wc.status == IBV_WC_SUCCESS);
    return wc;
}

bool is_filled(const void *memory, int byte, size_t length)
{
    const uint8_t *bytes = memory;

    return bytes[0] == byte && !memcmp(bytes, bytes + 1, length - 1);
}

uint8_t *take(End *end)
{
    RECEIVE(end);
    REAP(end->cq);
    return end->buf;
}

End *split_end(const Options *options, struct ibv_cq *send_cq)
{
    End *end = new_end(options);
    struct ibv_qp_init_attr_ex init = qp_init_attr(&end->options);

    OK(ibv_destroy_qp(end->qp));
    init.send_cq = send_cq;
    end->qp = MADE(ibv_create_qp_ex(context, &init));
    return end;
}

static bool run(struct ibv_device *nic, const char *name)
{
    Twins *twins = all;
    pid_t child;
    int status;

    while (MADE(twins) && strcmp(name, twins->name)) {
        twins = twins->next;
    }
    printf("== %s\n", name);
    child = fork();
    if (!child) {
        OK(prctl(PR_SET_NAME, name));
        use_context(ibv_open_device(nic));
        twins->run();
        exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return !status;
}

int main(int argc, char **argv)
{
    struct ibv_device *nic;
    bool passed = true;

    setlinebuf(stdout);
    if (argc == 2 && !strcmp(argv[1], "list")) {
        for (Twins *twins = all; twins; twins = twins->next) {
            printf("%s\t%s\n", twins->name, twins->mistake);
        }
        return 0;
    }
    wrong = argc > 2 && !strcmp(argv[1], "wrong");
    if (argc < 3 || (!wrong && strcmp(argv[1], "right"))) {
        fprintf(stderr, "usage: %s list | right|wrong NAME...\n", argv[0]);
        return 2;
    }
    nic = find_device();
    noise();
    for (int i = 2; i < argc; i++) {
        passed &= run(nic, argv[i]);
    }
    return !passed;
}
