#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Runs in each of two guests. They share this folder, so each builds in /tmp.
set -eu

gcc -Wall -o /tmp/verbs-test verbs-test.c -lrdmacm -libverbs

if [ "$RXF_NODE" = 0 ]; then
    exec /tmp/verbs-test
fi
exec /tmp/verbs-test node0
