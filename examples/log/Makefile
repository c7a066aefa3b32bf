# SPDX-License-Identifier: GPL-2.0-or-later

CFLAGS = -O2 -g -Wall
LDLIBS = -lrdmacm -libverbs
PROGRAMS = log-target log-writer log-check

all: $(PROGRAMS)

$(PROGRAMS): %: %.c log.h
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)

clean:
	$(RM) $(PROGRAMS)

.PHONY: all clean
