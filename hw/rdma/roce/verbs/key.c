/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Memory keys: protection checks, and moving the data that passes them
 */

#include "hw/rdma/roce/verbs/key.h"

/* Of the lowest right that is set */
static const char *right_name(uint32_t rights)
{
    static const char *const names[] = {
        "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC",
        "MW_BIND", [8] = "FLUSH_GLOBAL", "FLUSH_PERSISTENT",
    };

    return names[g_bit_nth_lsf(rights, -1)];
}

RoceKey *roce_key_find(RoceVerbs *verbs, uint32_t key)
{
    return roce_object_find(verbs, ROCE_KIND_MR, key >> ROCE_KEY_TAG_BITS);
}

RoceKey *roce_key_lookup(RoceQp *qp, uint32_t pd, uint32_t value, RxfError *err)
{
    RoceKey *key = roce_key_find(qp->obj.verbs, value);
    const char *problem;

    if (!key || roce_key_value(key) != value) {
        problem = "does not exist";
    } else if (key->pd != pd) {
        problem = "is in another protection domain";
    } else if (!key->valid) {
        problem = "is not bound to memory";
    } else if (!qp->obj.privileged &&
               (key->type == RXF_KEY_DMA || key->type == RXF_KEY_FAST_REG)) {
        problem = "is for privileged QPs";
    } else if (key->type == RXF_KEY_WINDOW_2 && key->qpn != qp->obj.handle) {
        problem = "is a window of another QP";
    } else {
        return key;
    }
    rxf_fail(err, "key 0x%x %s", value, problem);
    return NULL;
}

bool roce_key_allows(const RoceKey *key, uint32_t rights, RxfError *err)
{
    uint32_t missing = rights & ~key->access;

    return !missing || rxf_fail(err, "key 0x%x lacks the %s right",
                                roce_key_value(key), right_name(missing));
}

bool roce_qp_allows(const RoceQp *qp, uint32_t rights, RxfError *err)
{
    uint32_t missing = rights & ~qp->attr.access;

    return !missing ||
           rxf_fail(err, "the QP lacks the %s right", right_name(missing));
}

bool roce_key_span(const RoceKey *key, uint64_t addr, uint64_t len,
                   RoceSpan *span, RxfError *err)
{
    uint64_t start = addr - key->iova;

    if (addr < key->iova || start > key->length || len > key->length - start) {
        return rxf_fail(err, "%" PRIu64 " bytes at 0x%" PRIx64 " are outside "
                        "key 0x%x, which has %" PRIu64 " bytes at 0x%" PRIx64,
                        len, addr, roce_key_value(key), key->length, key->iova);
    }
    span->pages = key->region ? &key->region->pages : &key->pages;
    span->offset = key->offset + start;
    span->length = len;
    return true;
}

/* No bytes need no key (C9-88) */
bool roce_access_remote(RoceQp *qp, uint32_t pd, uint32_t rkey, uint64_t addr,
                        uint64_t len, uint32_t rights, RoceSpan *span,
                        RxfError *err)
{
    RoceKey *key;

    if (!len) {
        *span = (RoceSpan) { 0 };
        return true;
    }
    key = roce_key_lookup(qp, pd, rkey, err);
    if (!key || !roce_key_allows(key, rights, err) ||
        !roce_key_span(key, addr, len, span, err)) {
        return false;
    }
    ROCE_OBSERVE(qp->obj.verbs, reach, qp, key, span, rights);
    return true;
}

static bool access_local(RoceQp *qp, uint32_t pd, const struct rxf_sge *sge,
                         uint32_t rights, RoceSpan *span, RxfError *err)
{
    RoceKey *key = roce_key_lookup(qp, pd, le32toh(sge->lkey), err);

    if (key && roce_key_is_window(key)) {
        return rxf_fail(err, "window 0x%x is used as an lkey",
                        roce_key_value(key));
    }
    return key && roce_key_allows(key, rights, err) &&
           roce_key_span(key, le64toh(sge->addr), le32toh(sge->length), span,
                         err);
}

/* With no @origin it reads */
static bool transfer(RoceVerbs *verbs, const RoceSpan *span, uint8_t *buf,
                     RxfOrigin *origin, RxfError *err)
{
    bool last = origin && origin->last;
    RxfHost *host = verbs->host;

    for (uint64_t done = 0, addr, run; done < span->length; done += run) {
        run = roce_pages_run(span->pages, span->offset + done,
                             span->length - done, &addr);
        if (origin) {
            origin->last = last && done + run == span->length;
            ROCE_OBSERVE(verbs, write, verbs, addr, buf + done, run);
        }
        if (origin
            ? !pmem_client_write(verbs->pmem, addr, buf + done, run, origin)
            : !host->ops->dma_read(host->opaque, addr, buf + done, run)) {
            return rxf_fail(err, "DMA of %" PRIu64 " bytes at bus address 0x%"
                            PRIx64 " failed", run, addr);
        }
    }
    return true;
}

const void *roce_span_view(RoceVerbs *verbs, const RoceSpan *span, void *buf,
                           RxfError *err)
{
    RxfHost *host = verbs->host;
    const void *lent = NULL;
    uint64_t addr;

    if (span->length && roce_pages_run(span->pages, span->offset, span->length,
                                       &addr) == span->length) {
        lent = host->ops->dma_lend(host->opaque, addr, span->length);
    }
    return lent ?: transfer(verbs, span, buf, NULL, err) ? buf : NULL;
}

bool roce_span_write(RoceVerbs *verbs, const RoceSpan *span, const void *buf,
                     RxfOrigin origin, RxfError *err)
{
    return transfer(verbs, span, (void *)buf, &origin, err);
}

bool roce_span_visit(RoceVerbs *verbs, const RoceSpan *span,
                     bool (*visit)(PmemClient *, uint64_t addr, uint64_t len))
{
    for (uint64_t done = 0, run; done < span->length; done += run) {
        uint64_t addr;

        run = roce_pages_run(span->pages, span->offset + done,
                             span->length - done, &addr);
        if (!visit(verbs->pmem, addr, run)) {
            return false;
        }
    }
    return true;
}

uint64_t roce_sgl_length(const RoceSgl *sgl)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < sgl->count; i++) {
        length += le32toh(sgl->sge[i].length);
    }
    return length;
}

bool roce_sgl_check(RoceQp *qp, const RoceSgl *sgl, RxfError *err)
{
    RoceSpan span;

    for (uint32_t i = 0; i < sgl->count; i++) {
        if (sgl->sge[i].length &&
            !access_local(qp, sgl->pd, &sgl->sge[i], 0, &span, err)) {
            return false;
        }
    }
    return true;
}

const struct rxf_sge *roce_sgl_piece(RoceQp *qp, const RoceSgl *sgl,
                                     uint64_t offset, size_t len,
                                     uint32_t rights, RoceSpan *span,
                                     RxfError *err)
{
    const struct rxf_sge *sge = sgl->sge;

    for (; offset >= le32toh(sge->length); sge++) {
        offset -= le32toh(sge->length);
    }
    if (!access_local(qp, sgl->pd, sge, rights, span, err)) {
        return NULL;
    }
    span->offset += offset;
    span->length = MIN(span->length - offset, len);
    return sge;
}

const void *roce_sgl_view(RoceQp *qp, const RoceSgl *sgl, uint64_t offset,
                          void *buf, size_t len, RxfError *err)
{
    RoceSpan span = { 0 };

    for (size_t done = 0; done < len; done += span.length) {
        if (!roce_sgl_piece(qp, sgl, offset + done, len - done, 0, &span,
                            err)) {
            return NULL;
        }
        if (span.length == len) {
            return roce_span_view(qp->obj.verbs, &span, buf, err);
        }
        if (!transfer(qp->obj.verbs, &span, (uint8_t *)buf + done, NULL, err)) {
            return NULL;
        }
    }
    return buf;
}

bool roce_sgl_write(RoceQp *qp, const RoceSgl *sgl, uint64_t offset,
                    const void *buf, size_t len, bool last, RxfError *err)
{
    RoceSpan span = { 0 };

    ROCE_OBSERVE(qp->obj.verbs, fill, qp, sgl->sge == qp->rq.sge, offset, len);
    for (size_t done = 0; done < len; done += span.length) {
        const struct rxf_sge *sge = roce_sgl_piece(qp, sgl, offset + done,
                                                   len - done,
                                                   RXF_ACCESS_LOCAL_WRITE,
                                                   &span, err);
        RxfOrigin origin = { .qpn = qp->obj.handle };

        if (!sge) {
            return false;
        }
        origin.key = le32toh(sge->lkey);
        origin.last = last && done + span.length == len;
        if (!roce_span_write(qp->obj.verbs, &span, (const uint8_t *)buf + done,
                             origin, err)) {
            return false;
        }
    }
    return true;
}
