/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging: page faults, and the commands that answer them
 */

#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/roce/verbs/paging.h"

/* A fault asks for this much of its message, so that few are needed */
#define READ_AHEAD (4 << 20)

#define PAGE_RIGHTS (RXF_PAGE_READ | RXF_PAGE_WRITE)

/* A failure answers only the next question, since the program may map more */
static RocePresence settle(RocePageFault *fault, RocePresence presence)
{
    if (fault->state == ROCE_PAGE_FAULT_FAILED) {
        fault->state = ROCE_PAGE_FAULT_NONE;
    }
    return presence;
}

static bool may_fault(const RoceQp *qp, enum rxf_page_fault_cause cause,
                      RxfError *err)
{
    return roce_limit_allows(qp->obj.verbs, RXF_LIMIT_UC_PAGING,
                             qp->type == RXF_QPT_UC, err) &&
           roce_limit_allows(qp->obj.verbs, RXF_LIMIT_UD_RQ_PAGING,
                             qp->type == RXF_QPT_UD && !qp->srq &&
                             cause == RXF_PAGE_FAULT_REQUEST, err);
}

/* @span begins in a page that is absent */
static RocePresence miss(RoceQp *qp, const RoceSpan *span, RoceNeed need,
                         RxfError *err)
{
    const RoceKey *region = (RoceKey *)span->pages->table->region;
    uint64_t ahead = need.last ? 0 : READ_AHEAD;
    uint64_t length = MIN(span->length, MAX(need.length, ahead));
    RocePageFault *fault = &qp->page_faults[need.cause];
    RocePageFault new = {
        .state = ROCE_PAGE_FAULT_RAISED,
        .write = need.write,
        .key = roce_key_value(region),
        .first = span->offset / ROCE_PAGE_SIZE,
        .last = (span->offset + length - 1) / ROCE_PAGE_SIZE,
    };

    if (!may_fault(qp, need.cause, err)) {
        return ROCE_UNMAPPED;
    }
    if (fault->state == ROCE_PAGE_FAULT_FAILED && fault->key == new.key &&
        fault->first == new.first && fault->write == new.write) {
        rxf_fail(err, "on-demand key 0x%x has no %s memory at 0x%" PRIx64,
                 new.key, new.write ? "writable" : "readable",
                 region->iova + span->offset - region->offset);
        return settle(fault, ROCE_UNMAPPED);
    }
    if (!roce_paging_waits(qp, need.cause)) {
        *fault = new;
        rxf_count(qp->obj.verbs->host, RXF_CNT_PAGE_FAULTS, 1);
        roce_event_raise(&qp->obj, RXF_EVENT_PAGE_FAULT);
    }
    return ROCE_ABSENT;
}

/* Takes what is present off both. Returns whether that was all it could be. */
static bool skip_present(RoceSpan *span, RoceNeed *need)
{
    uint64_t length = MIN(span->length, need->length), present = length;

    if (length && span->pages->table) {
        present = roce_page_table_reach(span->pages->table, span->offset,
                                        length, need->write ? RXF_PAGE_WRITE
                                                            : RXF_PAGE_READ);
    }
    span->offset += present;
    span->length -= present;
    need->length -= present;
    return present == length;
}

uint64_t roce_span_reach(const RoceSpan *span, bool write)
{
    RoceNeed need = { .write = write, .length = span->length };
    RoceSpan rest = *span;

    skip_present(&rest, &need);
    return span->length - rest.length;
}

RocePresence roce_span_page_in(RoceQp *qp, const RoceSpan *span, RoceNeed need,
                               RxfError *err)
{
    RoceSpan rest = *span;

    return skip_present(&rest, &need)
           ? settle(&qp->page_faults[need.cause], ROCE_PRESENT)
           : miss(qp, &rest, need, err);
}

RocePresence roce_sgl_page_in(RoceQp *qp, const RoceSgl *sgl, uint64_t *offset,
                              RoceNeed need, RxfError *err)
{
    uint32_t rights = need.write ? RXF_ACCESS_LOCAL_WRITE : 0;
    RoceSpan span;
    uint64_t end;

    if (!qp->obj.verbs->page_tables) {
        return ROCE_PRESENT;
    }
    end = CLAMP(roce_sgl_length(sgl), *offset, *offset + need.length);
    need.length = end - *offset;
    while (need.length &&
           roce_sgl_piece(qp, sgl, *offset, SIZE_MAX, rights, &span, err)) {
        bool present = skip_present(&span, &need);

        *offset = end - need.length;
        if (!present) {
            /* A message may be larger than the memory that the guest has */
            need.length = MIN(need.length, READ_AHEAD);
            return miss(qp, &span, need, err);
        }
    }
    return settle(&qp->page_faults[need.cause], ROCE_PRESENT);
}

static bool check_range(const RoceKey *key, uint64_t first, uint64_t count,
                        RxfError *err)
{
    uint64_t last = (key->offset + key->length - 1) / ROCE_PAGE_SIZE;

    if (!key->pages.table) {
        return rxf_fail(err, "key 0x%x is not an on-demand region",
                        roce_key_value(key));
    }
    return (first <= last && count - 1 <= last - first) ||
           rxf_fail(err, "key 0x%x does not have %" PRIu64 " pages from page %"
                    PRIu64, roce_key_value(key), count, first);
}

RoceStatus roce_paging_map(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err)
{
    uint64_t first = le64toh(cmd->map.first);
    uint64_t count = le64toh(cmd->map.num_pages);
    uint64_t entries[RXF_MAX_MAP_PAGES];
    RoceKey *key = (RoceKey *)obj;

    if (!check_range(key, first, count, err)) {
        return RXF_ERR_INVALID;
    }
    if (count > RXF_MAX_MAP_PAGES) {
        return rxf_reject(err, RXF_ERR_INVALID,
                          "%" PRIu64 " pages are too many", count);
    }
    if (!roce_pages_fetch(obj->verbs->host, le64toh(cmd->map.page_list),
                          entries, count, err)) {
        return RXF_ERR_DMA;
    }
    for (uint64_t i = 0; i < count; i++) {
        uint64_t bits = entries[i] % ROCE_PAGE_SIZE;

        if (entries[i] && bits != RXF_PAGE_READ && bits != PAGE_RIGHTS) {
            return rxf_reject(err, RXF_ERR_INVALID,
                              "entry 0x%" PRIx64 " is invalid", entries[i]);
        }
    }
    for (uint64_t i = 0; i < count; i++) {
        if (entries[i]) {
            roce_page_table_set(key->pages.table, first + i, entries[i]);
        }
    }
    return RXF_OK;
}

RoceStatus roce_paging_unmap(RoceObject *obj, struct rxf_command *cmd,
                             RxfError *err)
{
    uint64_t first = le64toh(cmd->map.first);
    uint64_t count = le64toh(cmd->map.num_pages);
    RoceKey *key = (RoceKey *)obj;

    if (!check_range(key, first, count, err)) {
        return RXF_ERR_INVALID;
    }
    rxf_count(obj->verbs->host, RXF_CNT_INVALIDATED_PAGES,
              roce_page_table_clear(key->pages.table, first,
                                    first + count - 1));
    return RXF_OK;
}

/* The QP raises its event again for each that is left */
RoceStatus roce_paging_take_fault(RoceObject *obj, struct rxf_command *cmd,
                                  RxfError *err)
{
    RoceQp *qp = (RoceQp *)obj;

    cmd->fault = (struct rxf_page_fault_attr) { 0 };
    for (int i = 1; i <= RXF_NUM_PAGE_FAULT_CAUSES; i++) {
        /* In turn, so that no cause can starve another */
        unsigned cause = (qp->last_page_fault + i) % RXF_NUM_PAGE_FAULT_CAUSES;
        RocePageFault *fault = &qp->page_faults[cause];

        if (fault->state != ROCE_PAGE_FAULT_RAISED) {
            continue;
        }
        if (cmd->fault.num_pages) {
            roce_event_raise(obj, RXF_EVENT_PAGE_FAULT);
            break;
        }
        fault->state = ROCE_PAGE_FAULT_TAKEN;
        cmd->fault = (struct rxf_page_fault_attr) {
            .first = htole64(fault->first),
            .num_pages = htole64(fault->last - fault->first + 1),
            .key = htole32(fault->key),
            .cause = cause,
            .write = fault->write,
        };
    }
    qp->last_page_fault = cmd->fault.cause;
    return RXF_OK;
}

bool roce_paging_end_fault(RoceQp *qp, enum rxf_page_fault_cause cause,
                           bool failed)
{
    if (qp->page_faults[cause].state != ROCE_PAGE_FAULT_TAKEN) {
        return false;
    }
    qp->page_faults[cause].state = failed ? ROCE_PAGE_FAULT_FAILED
                                          : ROCE_PAGE_FAULT_NONE;
    rxf_count(qp->obj.verbs->host, RXF_CNT_FAILED_PAGE_FAULTS, failed);
    return true;
}

void roce_paging_drop_fault(RoceQp *qp, enum rxf_page_fault_cause cause)
{
    qp->page_faults[cause].state = ROCE_PAGE_FAULT_NONE;
}

void roce_paging_forget(RoceQp *qp)
{
    memset(qp->page_faults, 0, sizeof(qp->page_faults));
}
