# SPDX-License-Identifier: GPL-2.0-or-later

CFLAGS = -g -Wall
LDLIBS = -libverbs

count: count.c
