/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * usage: cases NAME...
 *
 * Runs the named cases. What each one prints is followed by a line
 * "== NAME passed|failed SECONDS".
 */

#include <sys/wait.h>

#include "cases.h"

typedef struct Case {
    const char *name;
    void (*run)(void);
    struct Case *next;
} Case;

static Case *cases;

static Case *find_case(const char *name)
{
    Case *found = cases;

    while (found && strcmp(found->name, name)) {
        found = found->next;
    }
    return found;
}

void add_case(const char *name, void (*run)(void))
{
    Case *added = MADE(malloc(sizeof(*added)));

    CHECK(!find_case(name));
    *added = (Case) { name, run, cases };
    cases = added;
}

void hand_over(void)
{
    static int step;

    printf("step %d\n", step++);
    EQUAL(getchar(), '\n');
}

static bool run_case(struct ibv_device *nic, const char *name)
{
    double start = now();
    pid_t child = fork();
    int status;

    if (!child) {
        use_context(ibv_open_device(nic));
        MADE(find_case(name))->run();
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) {
        puts(strsignal(WTERMSIG(status)));
    }
    printf("== %s %s %.2f\n", name, status ? "failed" : "passed",
           now() - start);
    return !status;
}

int main(int argc, char **argv)
{
    struct ibv_device *nic = find_device();
    bool passed = argc > 1;

    setlinebuf(stdout);
    noise();
    for (int i = 1; i < argc; i++) {
        passed &= run_case(nic, argv[i]);
    }
    return !passed;
}
