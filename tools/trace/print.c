/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A trace as text, filtered
 */

#include <stdlib.h>
#include <string.h>

#include "trace.h"

#define MAX_FIELDS      32
/* Of the QPs that have failed, or else of those that were busy last */
#define MAX_CONCERNED   4
#define NAME_WIDTH      22

typedef struct Text {
    const char *start;
    int len;
} Text;

typedef struct Field {
    Text key, value;
} Field;

/* An event's own fields, and then its arguments */
typedef struct Fields {
    Field all[MAX_FIELDS];
    int count, first_argument;
} Fields;

typedef struct Condition {
    char **keys, **values;
} Condition;

/* Each is named "NIC QP" */
typedef struct Survey {
    GPtrArray *failed;          /* the first to */
    GPtrArray *busy;            /* the last to be */
    GHashTable *peers;
} Survey;

typedef struct Printer {
    const Filter *filter;
    GArray *conditions;
    GHashTable *concerned;      /* or NULL, for all QPs */
    GHashTable *flushing;       /* those that are in the Error state */
    GString *line;
    GQueue last;
} Printer;

static bool is(Text text, const char *word)
{
    return !strncmp(text.start, word, text.len) && !word[text.len];
}

static bool is_any(Text text, char *const *words)
{
    while (*words && !is(text, *words)) {
        words++;
    }
    return *words;
}

/* Returns whether the line is an event's */
static bool parse(const char *line, size_t len, Fields *fields)
{
    const char *end = line + len, *p = line, *stop;

    if (len < strlen(EVENT_START) ||
        memcmp(line, EVENT_START, strlen(EVENT_START))) {
        return false;
    }
    fields->count = fields->first_argument = 0;
    while (fields->count < MAX_FIELDS && (p = memchr(p, '"', end - p)) &&
           (stop = memchr(p + 1, '"', end - p - 1)) && end - stop > 3) {
        Field *field = &fields->all[fields->count];
        bool quoted = stop[2] == '"';

        field->key = (Text) { p + 1, stop - p - 1 };
        p = stop + 2 + quoted;
        if (!quoted && *p == '{') {
            fields->first_argument = fields->count;
            continue;
        }
        for (stop = p; stop < end - 1 &&
             (quoted ? *stop != '"' : *stop != ',' && *stop != '}'); stop++) {
            continue;
        }
        field->value = (Text) { p, stop - p };
        fields->count++;
        p = stop + 1;
    }
    return true;
}

static Text get(const Fields *fields, const char *key)
{
    for (int i = 0; i < fields->count; i++) {
        if (is(fields->all[i].key, key)) {
            return fields->all[i].value;
        }
    }
    return (Text) { "", 0 };
}

static Text place_of(const Fields *fields)
{
    Text nic = get(fields, "nic");

    return nic.len ? nic : get(fields, "node");
}

/* NULL if it has none */
static char *qp_name(Text place, Text qp)
{
    char *name = qp.len ? g_malloc0(place.len + qp.len + 2) : NULL;

    if (name) {
        memcpy(name, place.start, place.len);
        name[place.len] = ' ';
        memcpy(name + place.len + 1, qp.start, qp.len);
    }
    return name;
}

static bool find(GPtrArray *names, const char *name, unsigned *index)
{
    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, index);
}

/* QP 1 is the connection manager's, which has the last word in any teardown */
static void survey_line(void *opaque, const char *line, size_t len)
{
    static char *const work[] = { "post", "packet", NULL };
    g_autofree char *qp = NULL;
    Survey *survey = opaque;
    unsigned index;
    Fields fields;
    char *peer;

    if (!parse(line, len, &fields) || is(get(&fields, "qp"), "0x1")) {
        return;
    }
    qp = qp_name(place_of(&fields), get(&fields, "qp"));
    if (!qp) {
        return;
    }
    peer = qp_name(get(&fields, "peer"), get(&fields, "peer_qp"));
    if (peer) {
        g_hash_table_insert(survey->peers, g_strdup(qp), peer);
    }
    if (is(get(&fields, "name"), "error")) {
        if (survey->failed->len < MAX_CONCERNED &&
            !find(survey->failed, qp, NULL)) {
            g_ptr_array_add(survey->failed, g_steal_pointer(&qp));
        }
    } else if (is_any(get(&fields, "kind"), work)) {
        if (find(survey->busy, qp, &index)) {
            g_ptr_array_remove_index(survey->busy, index);
        } else if (survey->busy->len == MAX_CONCERNED) {
            g_ptr_array_remove_index(survey->busy, 0);
        }
        g_ptr_array_add(survey->busy, g_steal_pointer(&qp));
    }
}

/* With their peers. If no program's QP has done anything, all are. */
static GHashTable *find_concerned(GiveLines *give, void *source)
{
    Survey survey = {
        g_ptr_array_new_with_free_func(g_free),
        g_ptr_array_new_with_free_func(g_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    GHashTable *concerned = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *chosen;

    give(source, survey_line, &survey);
    chosen = survey.failed->len ? survey.failed : survey.busy;
    for (unsigned i = 0; i < chosen->len; i++) {
        char *qp = chosen->pdata[i];

        g_hash_table_add(concerned, qp);
        g_hash_table_add(concerned,
                         g_hash_table_lookup(survey.peers, qp) ?: qp);
    }
    return chosen->len ? concerned : NULL;
}

/* Hundreds of flushed requests would hide the one that failed */
static bool may_explain(const Printer *printer, const Fields *fields)
{
    static char *const of_all[] = { "note", "fault", "error", "drop", NULL };
    g_autofree char *qp = qp_name(place_of(fields), get(fields, "qp"));
    Text kind = get(fields, "kind");

    if (!qp) {
        return is_any(kind, of_all);
    }
    if (printer->concerned && !g_hash_table_contains(printer->concerned, qp)) {
        return false;
    }
    if (is(get(fields, "name"), "enter ERR")) {
        g_hash_table_add(printer->flushing, g_strdup(qp));
    } else if (is(kind, "state")) {
        g_hash_table_remove(printer->flushing, qp);
    }
    return !is(get(fields, "status"), "WR_FLUSH_ERR") &&
           !(is(kind, "post") && g_hash_table_contains(printer->flushing, qp));
}

static bool meets(const Fields *fields, const Condition *condition)
{
    for (char **key = condition->keys; *key; key++) {
        if (is_any(get(fields, *key), condition->values)) {
            return true;
        }
    }
    return false;
}

static bool passes(const Printer *printer, const Fields *fields, double us)
{
    const Filter *filter = printer->filter;

    if (filter->concerned && !may_explain(printer, fields)) {
        return false;
    }
    for (unsigned i = 0; i < printer->conditions->len; i++) {
        if (!meets(fields, &g_array_index(printer->conditions, Condition, i))) {
            return false;
        }
    }
    return us >= filter->from_us && us <= filter->to_us;
}

/* A negative @width pads on the right, as in printf() */
static void add(GString *line, Text text, int width)
{
    for (int i = text.len; i < width; i++) {
        g_string_append_c(line, ' ');
    }
    for (int i = 0; i < text.len; i++) {
        g_string_append_c(line, g_ascii_iscntrl(text.start[i]) ? '?'
                                                               : text.start[i]);
    }
    for (int i = text.len; i < -width; i++) {
        g_string_append_c(line, ' ');
    }
}

static void format(GString *line, const Fields *fields)
{
    static char *const shown[] = { "kind", "node", "nic", "qp", NULL };

    g_string_truncate(line, 0);
    add(line, get(fields, "ts"), 14);
    g_string_append(line, "  ");
    add(line, place_of(fields), -9);
    add(line, get(fields, "qp"), 8);
    g_string_append(line, "  ");
    add(line, get(fields, "name"), -NAME_WIDTH);
    for (int i = fields->first_argument; i < fields->count; i++) {
        const Field *field = &fields->all[i];
        const char *quote = memchr(field->value.start, ' ', field->value.len)
                            ? "\"" : "";

        if (!is_any(field->key, shown)) {
            g_string_append_c(line, ' ');
            add(line, field->key, 0);
            g_string_append_c(line, '=');
            g_string_append(line, quote);
            add(line, field->value, 0);
            g_string_append(line, quote);
        }
    }
    while (line->len && line->str[line->len - 1] == ' ') {
        g_string_truncate(line, line->len - 1);
    }
    g_string_append_c(line, '\n');
}

static void print_line(void *opaque, const char *line, size_t len)
{
    Printer *printer = opaque;
    Fields fields;

    if (!parse(line, len, &fields) ||
        !passes(printer, &fields, strtod(line + strlen(EVENT_START), NULL))) {
        return;
    }
    format(printer->line, &fields);
    if (!printer->filter->last) {
        fputs(printer->line->str, stdout);
        return;
    }
    g_queue_push_tail(&printer->last, g_strdup(printer->line->str));
    if (printer->last.length > printer->filter->last) {
        g_free(g_queue_pop_head(&printer->last));
    }
}

void print(GiveLines *give, void *source, const Filter *filter)
{
    Printer printer = {
        .filter = filter,
        .conditions = g_array_new(false, false, sizeof(Condition)),
        .concerned = filter->concerned ? find_concerned(give, source) : NULL,
        .flushing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                          NULL),
        .line = g_string_new(NULL),
    };

    for (char **text = filter->conditions; text && *text; text++) {
        g_auto(GStrv) sides = g_strsplit(*text, "=", 2);
        Condition condition;

        if (g_strv_length(sides) != 2) {
            die("'%s' is not KEYS=VALUES", *text);
        }
        condition.keys = g_strsplit(sides[0], ",", -1);
        condition.values = g_strsplit(sides[1], ",", -1);
        g_array_append_val(printer.conditions, condition);
    }
    give(source, print_line, &printer);
    for (GList *link = printer.last.head; link; link = link->next) {
        fputs(link->data, stdout);
    }
}
