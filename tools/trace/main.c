/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The command line, which is the launcher's and not a user's
 *
 *   rxe-flush-trace [--json | FILTERS] --nic MAC=NAME... NAME RECORD SOURCES...
 *   rxe-flush-trace [FILTERS] < TRACE
 */

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trace.h"

#define BUFFER_SIZE (256 << 10)

void die(const char *fmt, ...)
{
    va_list ap;

    fflush(stdout);
    va_start(ap, fmt);
    vfprintf(stderr, fmt, ap);
    va_end(ap);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

static void write_line(void *opaque, const char *line, size_t len)
{
    if (fwrite_unlocked(line, len, 1, stdout) != 1) {
        die("%s", strerror(errno));
    }
}

static void read_lines(void *source, TakeLine *take, void *opaque)
{
    static bool is_again;
    char line[sizeof(Line)];

    if (is_again && fseek(stdin, 0, SEEK_SET)) {
        die("it cannot be read twice, as --failure needs");
    }
    is_again = true;
    if (!fgets(line, sizeof(line), stdin) || strcmp(line, FIRST_LINE)) {
        die("it is not a trace as --trace writes it");
    }
    while (fgets_unlocked(line, sizeof(line), stdin)) {
        if (!strcmp(line, LAST_LINE)) {
            return;
        }
        take(opaque, line, strlen(line));
    }
    die("%s", ferror(stdin) ? strerror(errno) : "it has been cut short");
}

static Cluster open_cluster(char **words, char **nics)
{
    Cluster cluster = {
        .nodes = g_array_new(false, false, sizeof(Node)),
        .nics = g_hash_table_new(g_int64_hash, g_int64_equal),
    };

    for (; words[0] && words[1] && words[2]; words += 3) {
        Node node;

        node_open(&node, words[0], words[1], words[2]);
        g_array_append_val(cluster.nodes, node);
    }
    for (; nics && *nics; nics++) {
        char *name;
        uint64_t mac = g_ascii_strtoull(*nics, &name, 16);

        g_hash_table_insert(cluster.nics, g_memdup2(&mac, sizeof(mac)),
                            name + !!*name);
    }
    cluster.has_rails = g_hash_table_size(cluster.nics) > cluster.nodes->len;
    return cluster;
}

#define OPTION(name, type, place, help) \
    { name, 0, 0, G_OPTION_ARG_##type, place, help, NULL }

int main(int argc, char **argv)
{
    static char buffer[BUFFER_SIZE];
    Filter filter = { .to_us = INFINITY };
    gboolean as_json = false;
    char **nics = NULL;
    const GOptionEntry entries[] = {
        OPTION("json", NONE, &as_json, "Write the trace itself"),
        OPTION("nic", STRING_ARRAY, &nics, "A MAC address, in hex, and a name"),
        OPTION("where", STRING_ARRAY, &filter.conditions, "KEYS=VALUES"),
        OPTION("from", DOUBLE, &filter.from_us, "In microseconds"),
        OPTION("to", DOUBLE, &filter.to_us, "In microseconds"),
        OPTION("last", INT64, &filter.last, "Only so many"),
        OPTION("failure", NONE, &filter.concerned, "Of the QPs concerned"),
        { 0 }
    };
    GOptionContext *options = g_option_context_new(NULL);
    GError *error = NULL;
    Cluster cluster;

    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, &error)) {
        die("%s", error->message);
    }
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    cluster = open_cluster(argv + 1, nics);
    if (as_json) {
        merge(&cluster, write_line, NULL);
    } else {
        print(cluster.nodes->len ? merge : read_lines, &cluster, &filter);
    }
    if (fflush(stdout) || ferror(stdout)) {
        die("%s", strerror(errno));
    }
    return EXIT_SUCCESS;
}
