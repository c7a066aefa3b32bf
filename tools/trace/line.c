/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Building a line of JSON, several times faster than printf() would
 */

#include <string.h>

#include "trace.h"

void line_raw(Line *line, const char *text)
{
    while (*text) {
        *line->end++ = *text++;
    }
}

void line_text(Line *line, const char *text, size_t len)
{
    char *start = line->end, all = 0;
    const char *bad;

    for (size_t i = 0; i < MIN(len, MAX_TEXT) && text[i]; i++) {
        char c = text[i];

        all |= c;
        *line->end++ = c == '"' ? '\'' : c == '\\' ? '/' :
                       g_ascii_iscntrl(c) ? ' ' : c;
    }
    while (all & 0x80 && !g_utf8_validate(start, line->end - start, &bad)) {
        start += bad - start;
        *start = '?';
    }
}

static void add_digits(Line *line, uint64_t number, unsigned base, int least)
{
    char digits[20];
    int count = 0;

    for (; number || count < least; number /= base) {
        digits[count++] = "0123456789abcdef"[number % base];
    }
    while (count) {
        *line->end++ = digits[--count];
    }
}

void line_decimal(Line *line, uint64_t number)
{
    add_digits(line, number, 10, 1);
}

static void add_key(Line *line, const char *key)
{
    line_raw(line, ",\"");
    line_raw(line, key);
    line_raw(line, "\":");
}

void line_number(Line *line, const char *key, uint64_t number)
{
    add_key(line, key);
    line_decimal(line, number);
}

/* The format has microseconds */
void line_time(Line *line, const char *key, uint64_t ns)
{
    line_number(line, key, ns / 1000);
    line_raw(line, ".");
    add_digits(line, ns % 1000, 10, 3);
}

void line_hex(Line *line, const char *key, uint64_t number)
{
    add_key(line, key);
    line_raw(line, "\"0x");
    add_digits(line, number, 16, 1);
    line_raw(line, "\"");
}

void line_string(Line *line, const char *key, const char *text)
{
    add_key(line, key);
    line_raw(line, "\"");
    line_text(line, text, MAX_TEXT);
    line_raw(line, "\"");
}
