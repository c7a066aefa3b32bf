/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the program has changed a buffer
 */

#include "hw/rdma/sanitize/buffer.h"

#define LOG_LEN     65536
#define MAX_BYTES   (256 << 20)
#define SAMPLES     8
#define SAMPLE_LEN  64
/* Sampling anything shorter would save no time */
#define SHORT       4096

void san_buffers_init(SanBuffers *buffers, RoceVerbs *verbs)
{
    *buffers = (SanBuffers) { .verbs = verbs, .log = g_new(SanWrite, LOG_LEN) };
}

void san_buffers_cleanup(SanBuffers *buffers)
{
    g_free(buffers->log);
}

void san_buffers_log(SanBuffers *buffers, uint64_t addr, uint64_t len)
{
    SanWrite *last = &buffers->log[(buffers->writes - 1) % LOG_LEN];

    if (buffers->writes > buffers->sealed && last->addr + last->len == addr) {
        last->len += len;
    } else {
        buffers->log[buffers->writes++ % LOG_LEN] = (SanWrite) { addr, len };
    }
}

/* Where the log no longer reaches back, the program is given the benefit */
static bool nic_may_have_written(const SanBuffers *buffers, uint64_t since,
                                 uint64_t addr)
{
    if (buffers->writes - since > LOG_LEN) {
        return true;
    }
    for (uint64_t i = buffers->writes; i-- > since;) {
        const SanWrite *write = &buffers->log[i % LOG_LEN];

        if (addr - write->addr < write->len) {
            return true;
        }
    }
    return false;
}

/* Not a fast region, which a request before this one may yet point elsewhere */
const RoceKey *san_sge_region(RoceVerbs *verbs, uint32_t pd,
                              const struct rxf_sge *sge, RoceSpan *span)
{
    const RoceKey *key = roce_key_find(verbs, le32toh(sge->lkey));
    RxfError ignored;

    return key && roce_key_value(key) == le32toh(sge->lkey) && key->pd == pd &&
           (key->type == RXF_KEY_REGION || key->type == RXF_KEY_DMA) &&
           roce_key_span(key, le64toh(sge->addr), le32toh(sge->length), span,
                         &ignored) ? key : NULL;
}

/* From @offset to the end of its SGE. *@addr is where the program has that. */
static bool locate(RoceVerbs *verbs, const RoceSgl *sgl, uint64_t offset,
                   RoceSpan *span, uint64_t *addr)
{
    const struct rxf_sge *sge = sgl->sge;

    for (; offset >= le32toh(sge->length); sge++) {
        offset -= le32toh(sge->length);
    }
    /* The pages of an on-demand region come and go */
    if (!san_sge_region(verbs, sgl->pd, sge, span) || span->pages->table) {
        return false;
    }
    span->offset += offset;
    span->length -= offset;
    *addr = le64toh(sge->addr) + offset;
    return true;
}

static bool read_at(RoceVerbs *verbs, const RoceSgl *sgl, uint64_t offset,
                    uint8_t *buf, size_t len)
{
    RxfHost *host = verbs->host;
    RoceSpan span;

    for (uint64_t done = 0, addr, run; done < len; done += run) {
        if (!locate(verbs, sgl, offset + done, &span, &addr)) {
            return false;
        }
        run = roce_pages_run(span.pages, span.offset,
                             MIN(span.length, len - done), &addr);
        if (!host->ops->dma_read(host->opaque, addr, buf + done, run)) {
            return false;
        }
    }
    return true;
}

static uint64_t piece_offset(const SanBuffer *buffer, uint32_t piece)
{
    return !piece ? 0 : (roce_sgl_length(&buffer->sgl) - buffer->piece_len) *
                        piece / (buffer->pieces - 1);
}

void san_buffer_drop(SanBuffers *buffers, SanBuffer *buffer)
{
    if (buffer->copy) {
        buffers->bytes -= buffer->pieces * buffer->piece_len;
        g_clear_pointer(&buffer->copy, g_free);
    }
}

static bool affords(const SanBuffers *buffers, uint64_t len, int64_t *credit)
{
    *credit = MIN(*credit + (int64_t)len / SAN_EARNING, SAN_CREDIT);
    if ((int64_t)len > *credit || buffers->bytes + len > MAX_BYTES / 2) {
        return false;
    }
    *credit -= len;
    return true;
}

void san_buffer_watch(SanBuffers *buffers, SanBuffer *buffer, int64_t *credit)
{
    uint64_t len = roce_sgl_length(&buffer->sgl);
    bool whole = len <= SHORT || affords(buffers, len, credit);

    san_buffer_drop(buffers, buffer);
    if (!len || buffers->bytes > MAX_BYTES - SHORT) {
        return;
    }
    buffer->pieces = whole ? 1 : SAMPLES;
    buffer->piece_len = whole ? len : SAMPLE_LEN;
    buffer->copy = g_malloc_n(buffer->pieces, buffer->piece_len);
    buffer->since = buffers->sealed = buffers->writes;
    buffers->bytes += buffer->pieces * buffer->piece_len;
    for (uint32_t i = 0; buffer->copy && i < buffer->pieces; i++) {
        if (!read_at(buffers->verbs, &buffer->sgl, piece_offset(buffer, i),
                     buffer->copy + i * buffer->piece_len, buffer->piece_len)) {
            san_buffer_drop(buffers, buffer);
        }
    }
}

/* Memory that cannot be read any more has no difference */
static bool find_difference(SanBuffers *buffers, const SanBuffer *buffer,
                            uint32_t piece, SanChange *change)
{
    const uint8_t *old = buffer->copy + piece * buffer->piece_len;
    uint64_t start = piece_offset(buffer, piece);
    uint8_t *now = buffers->scratch;

    for (size_t done = 0, len, i; done < buffer->piece_len; done += len) {
        len = MIN(buffer->piece_len - done, sizeof(buffers->scratch));
        if (!read_at(buffers->verbs, &buffer->sgl, start + done, now, len)) {
            return false;
        }
        if (memcmp(now, old + done, len)) {
            for (i = 0; now[i] == old[done + i]; i++) {
                continue;
            }
            *change = (SanChange) { .offset = start + done + i,
                                    .was = old[done + i], .is = now[i] };
            return true;
        }
    }
    return false;
}

static bool is_programs(SanBuffers *buffers, const SanBuffer *buffer,
                        SanChange *change)
{
    RoceSpan span;
    uint64_t bus;

    if (!locate(buffers->verbs, &buffer->sgl, change->offset, &span,
                &change->addr)) {
        return false;
    }
    roce_pages_run(span.pages, span.offset, 1, &bus);
    return !nic_may_have_written(buffers, buffer->since, bus);
}

bool san_buffer_changed(SanBuffers *buffers, SanBuffer *buffer,
                        SanChange *change)
{
    for (uint32_t i = 0; buffer->copy && i < buffer->pieces; i++) {
        if (find_difference(buffers, buffer, i, change)) {
            san_buffer_drop(buffers, buffer);
            return is_programs(buffers, buffer, change);
        }
    }
    return false;
}
