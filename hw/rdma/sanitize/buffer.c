/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the program has changed a buffer
 */

#include "hw/rdma/roce/verbs/paging.h"
#include "hw/rdma/sanitize/buffer.h"

void san_log_aim(SanLog *log, const SanBuffer *buffer, uint64_t offset,
                 uint64_t len)
{
    log->copy = buffer && buffer->copy && offset + len <= buffer->length
                ? buffer->copy + offset : NULL;
    log->room = log->copy ? len : 0;
}

void san_log_write(SanLog *log, uint64_t addr, const void *data, uint64_t len)
{
    SanWrite *last = &log->latest[(log->writes - 1) % SAN_LOG_LEN];
    SanWrite write = { addr, len, 0 };

    if (len && len <= log->room) {
        write.copy = (uintptr_t)memcpy(log->copy, data, len);
        log->copy += len;
        log->room -= len;
    }
    if (log->writes > log->sealed && last->addr + last->len == addr &&
        write.copy == (last->copy ? last->copy + last->len : 0)) {
        last->len += len;
    } else {
        log->latest[log->writes++ % SAN_LOG_LEN] = write;
    }
}

/* The NIC's latest write to @addr, as far as is known */
static const SanWrite *find_write(const SanLog *log, uint64_t since,
                                  uint64_t addr)
{
    since = MAX(since, log->writes - MIN(log->writes, SAN_LOG_LEN));
    for (uint64_t i = log->writes; i-- > since;) {
        const SanWrite *write = &log->latest[i % SAN_LOG_LEN];

        if (addr - write->addr < write->len) {
            return write;
        }
    }
    return NULL;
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

/* A part of a buffer that is contiguous on the bus */
typedef struct Run {
    uint64_t offset, len;
    uint64_t addr;              /* as the program has it */
    uint64_t bus;
} Run;

/* Moves on to the next. Its length is zero at the end, or at a bad key. */
static SanResult next_run(RoceVerbs *verbs, const RoceSgl *sgl, Run *run,
                          uint64_t limit)
{
    const struct rxf_sge *sge = sgl->sge, *end = sge + sgl->count;
    uint64_t offset = run->offset += run->len;
    RoceSpan span;

    run->len = 0;
    for (; sge < end && offset >= le32toh(sge->length); sge++) {
        offset -= le32toh(sge->length);
    }
    if (run->offset >= limit || sge == end ||
        !san_sge_region(verbs, sgl->pd, sge, &span)) {
        return SAN_OK;
    }
    span.offset += offset;
    span.length = MIN(span.length - offset, MIN(limit - run->offset, SAN_RUN));
    span.length = roce_span_reach(&span, false);
    if (!span.length) {
        return SAN_ABSENT;
    }
    run->addr = le64toh(sge->addr) + offset;
    run->len = roce_pages_run(span.pages, span.offset, span.length, &run->bus);
    return SAN_OK;
}

void san_buffer_drop(SanBuffers *buffers, SanBuffer *buffer)
{
    if (buffer->copy) {
        san_log_aim(buffers->log, NULL, 0, 0);
        buffers->bytes -= buffer->length;
        g_clear_pointer(&buffer->copy, g_free);
    }
}

static bool has_keys(RoceVerbs *verbs, const RoceSgl *sgl)
{
    RoceSpan span;

    for (uint32_t i = 0; i < sgl->count; i++) {
        if (sgl->sge[i].length &&
            !san_sge_region(verbs, sgl->pd, &sgl->sge[i], &span)) {
            return false;
        }
    }
    return true;
}

SanResult san_buffer_snapshot(SanBuffers *buffers, SanBuffer *buffer)
{
    uint64_t len = roce_sgl_length(&buffer->sgl);
    RxfHost *host = buffers->verbs->host;
    SanResult result;
    Run run = { 0 };

    san_buffer_drop(buffers, buffer);
    if (!len || !has_keys(buffers->verbs, &buffer->sgl)) {
        return SAN_OK;
    }
    if (len > SAN_MAX_COPIES - buffers->bytes) {
        return SAN_NO_ROOM;
    }
    buffer->copy = g_malloc(len);
    buffer->length = len;
    buffer->since = buffers->log->sealed = buffers->log->writes;
    buffers->bytes += len;
    do {
        result = next_run(buffers->verbs, &buffer->sgl, &run, len);
    } while (run.len && host->ops->dma_read(host->opaque, run.bus,
                                            buffer->copy + run.offset,
                                            run.len));
    if (run.offset < len) {
        san_buffer_drop(buffers, buffer);
    }
    return result;
}

/* What the NIC has written is passed over */
static SanResult compare_run(SanBuffers *buffers, const SanBuffer *buffer,
                             const Run *run, SanChange *change)
{
    const uint8_t *old = buffer->copy + run->offset, *now = buffers->scratch;
    RxfHost *host = buffers->verbs->host;
    const SanLog *log = buffers->log;

    if (!host->ops->dma_read(host->opaque, run->bus, buffers->scratch,
                             run->len) || !memcmp(now, old, run->len)) {
        return SAN_OK;
    }
    for (uint64_t i = 0; i < run->len; i++) {
        const SanWrite *write;
        uint64_t into;

        if (now[i] == old[i]) {
            continue;
        }
        write = find_write(log, buffer->since, run->bus + i);
        into = write ? run->bus + i - write->addr : 0;
        if (!write || write->copy + into == (uintptr_t)&old[i]) {
            *change = (SanChange) { run->offset + i, run->addr + i, old[i],
                                    now[i], false };
            return write || log->writes - buffer->since <= SAN_LOG_LEN
                   ? SAN_CHANGED : SAN_PAST_LOG;
        }
        change->by_nic = true;
        i += write->len - into - 1;
    }
    return SAN_OK;
}

SanResult san_buffer_compare(SanBuffers *buffers, SanBuffer *buffer,
                             uint64_t start, uint64_t end, SanChange *change)
{
    Run run = { .offset = start };
    SanResult result;

    if (!buffer->copy) {
        return SAN_OK;
    }
    do {
        result = next_run(buffers->verbs, &buffer->sgl, &run, end);
        if (run.len) {
            result = compare_run(buffers, buffer, &run, change);
        }
    } while (run.len && result == SAN_OK);
    if (result != SAN_OK) {
        san_buffer_drop(buffers, buffer);
    }
    return result;
}
