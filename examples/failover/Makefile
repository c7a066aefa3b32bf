# SPDX-License-Identifier: GPL-2.0-or-later

CFLAGS = -g -Wall
LDLIBS = -lrdmacm -libverbs

ledger: ledger.c
