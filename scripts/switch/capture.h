/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writing a pcap file. Any failure ends the program, with a message.
 */

#ifndef SWITCH_CAPTURE_H
#define SWITCH_CAPTURE_H

#include <stdint.h>
#include <stdio.h>

FILE *capture_open(int fd, uint32_t max_frame);
void capture_add(FILE *file, const uint8_t *frame, uint32_t len);
void capture_flush(FILE *file);
void capture_close(FILE *file);

#endif
