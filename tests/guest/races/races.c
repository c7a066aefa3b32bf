/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * usage: races right|wrong NAME
 *        races list
 *
 * Give the same command to both nodes of "run --nodes 2 --rails 2". A race that
 * needs one node does nothing on node1. The list has a line
 * "NAME<tab>NODES<tab>MISTAKE" for each race.
 */

#include "races.h"

static Race *races, **tail = &races;
bool wrong;
int node;

void add_race(Race *race)
{
    *tail = race;
    tail = &race->next;
}

static void run(const Race *race)
{
    node = atoi(MADE(getenv("RXF_NODE")));
    if (node >= race->nodes) {
        return;
    }
    use_rail(0);
    noise();
    if (race->nodes == 1) {
        race->run();
        return;
    }
    meet();
    race->run();
    barrier();
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "list")) {
        for (Race *race = races; race; race = race->next) {
            printf("%s\t%d\t%s\n", race->name, race->nodes, race->mistake);
        }
        return 0;
    }
    wrong = argc == 3 && !strcmp(argv[1], "wrong");
    if (!wrong && (argc != 3 || strcmp(argv[1], "right"))) {
        fprintf(stderr, "usage: %s list | right|wrong NAME\n", argv[0]);
        return 2;
    }
    for (Race *race = races; race; race = race->next) {
        if (!strcmp(argv[2], race->name)) {
            run(race);
            return 0;
        }
    }
    fprintf(stderr, "%s: no race is named '%s'\n", argv[0], argv[2]);
    return 2;
}
