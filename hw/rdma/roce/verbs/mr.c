/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The life of regions and windows
 */

#include "hw/rdma/roce/verbs/mr.h"

/* Rights that change memory need LOCAL_WRITE on the region */
#define WRITE_RIGHTS (RXF_ACCESS_REMOTE_WRITE | RXF_ACCESS_REMOTE_ATOMIC)

#define ALL_CHANGES (RXF_CHANGE_MEMORY | RXF_CHANGE_PD | RXF_CHANGE_ACCESS)

typedef struct Extent {
    uint64_t iova;
    uint64_t length;
    uint32_t offset;
    uint32_t page_shift;
} Extent;

static RoceStatus check_rights(RoceVerbs *verbs, uint32_t access, RxfError *err)
{
    if (access & ROCE_ACCESS_FLUSH && !verbs->flush) {
        return rxf_reject(err, RXF_ERR_UNSUPPORTED,
                          "flush rights on a device with flush=off");
    }
    if (access & ~(RXF_ACCESS_ALL | RXF_ACCESS_RELAXED_ORDERING) ||
        (access & WRITE_RIGHTS && !(access & RXF_ACCESS_LOCAL_WRITE))) {
        return rxf_reject(err, RXF_ERR_INVALID, "access flags 0x%x are invalid",
                          access);
    }
    return RXF_OK;
}

static bool count_pages(const Extent *e, uint32_t *count, RxfError *err)
{
    if (e->page_shift < RXF_PAGE_SHIFT || e->page_shift > RXF_MAX_PAGE_SHIFT ||
        e->offset >> e->page_shift) {
        return rxf_fail(err, "offset 0x%x in pages of 2^%u bytes is invalid",
                        e->offset, e->page_shift);
    }
    if (e->length > ROCE_MAX_MR_SIZE ||
        (e->length && e->iova + e->length - 1 < e->iova)) {
        return rxf_fail(err, "a region of 0x%" PRIx64 " bytes at 0x%" PRIx64
                        " is too long", e->length, e->iova);
    }
    *count = e->length ? ((e->offset + e->length - 1) >> e->page_shift) + 1 : 0;
    return true;
}

/* What cannot be made durable is refused now, if its pages are known */
static RoceStatus activate_region(RoceKey *key, const Extent *e,
                                  uint32_t access, RxfError *err)
{
    RoceSpan all = { &key->pages, e->offset, e->length };

    if (access & RXF_ACCESS_FLUSH_PERSISTENT && !key->pages.table &&
        !roce_span_visit(key->obj.verbs, &all, pmem_client_can_persist)) {
        return rxf_reject(err, RXF_ERR_NOT_PERSISTENT, "FLUSH_PERSISTENT needs "
                          "memory in an NVDIMM whose backend is a shared file");
    }
    key->iova = access & RXF_ACCESS_ZERO_BASED ? 0 : e->iova;
    key->length = e->length;
    key->offset = e->offset;
    key->access = access;
    key->valid = true;
    return RXF_OK;
}

/* It may be as large as an address space */
static RoceStatus init_on_demand(RoceKey *key, const Extent *e, uint32_t access,
                                 RxfError *err)
{
    if (e->page_shift != RXF_PAGE_SHIFT || e->offset >= ROCE_PAGE_SIZE ||
        !e->length || e->length - 1 > UINT64_MAX - MAX(e->iova, e->offset)) {
        return rxf_reject(err, RXF_ERR_INVALID, "an on-demand region cannot "
                          "have 0x%" PRIx64 " bytes at 0x%" PRIx64 ", from "
                          "offset 0x%x in pages of 2^%u", e->length, e->iova,
                          e->offset, e->page_shift);
    }
    key->pages.table = roce_page_table_new(&key->obj);
    return activate_region(key, e, access, err);
}

static RoceStatus init_region(RoceKey *key, const struct rxf_key_attr *attr,
                              RxfError *err)
{
    RoceVerbs *verbs = key->obj.verbs;
    Extent e = { le64toh(attr->iova), le64toh(attr->length),
                 le32toh(attr->offset), attr->page_shift };
    uint32_t count = 0;

    if (attr->on_demand) {
        return init_on_demand(key, &e, le32toh(attr->access), err);
    }
    if (!count_pages(&e, &count, err) ||
        !roce_pages_staged(verbs, count, err)) {
        return RXF_ERR_INVALID;
    }
    return roce_pages_take(verbs, &key->pages, 0, count, e.page_shift, err) ?:
           activate_region(key, &e, le32toh(attr->access), err);
}

static RoceStatus init_key(RoceKey *key, const struct rxf_key_attr *attr,
                           RxfError *err)
{
    uint32_t max_pages = le32toh(attr->max_pages);

    switch (attr->type) {
    case RXF_KEY_REGION:
        return init_region(key, attr, err);
    case RXF_KEY_DMA:
        key->access = le32toh(attr->access);
        key->length = UINT64_MAX;
        key->valid = true;
        if (key->access & RXF_ACCESS_FLUSH_PERSISTENT) {
            return rxf_reject(err, RXF_ERR_NOT_PERSISTENT,
                              "a DMA key covers memory that is not persistent");
        }
        return RXF_OK;
    case RXF_KEY_FAST_REG:
        if (!max_pages || max_pages > ROCE_MAX_FAST_PAGES) {
            return rxf_reject(err, RXF_ERR_INVALID,
                              "a fast region cannot have %u pages", max_pages);
        }
        return roce_pages_alloc(key->obj.verbs->host, &key->pages, max_pages,
                                RXF_PAGE_SHIFT, err) ? RXF_OK : RXF_ERR_LIMIT;
    case RXF_KEY_WINDOW_1:
    case RXF_KEY_WINDOW_2:
        return RXF_OK;
    default:
        return rxf_reject(err, RXF_ERR_INVALID, "key type %u is unknown",
                          attr->type);
    }
}

RoceStatus roce_key_create(RoceVerbs *verbs, struct rxf_command *cmd,
                           RxfError *err)
{
    const struct rxf_key_attr *attr = &cmd->key;
    RoceKind kind = attr->type >= RXF_KEY_WINDOW_1 ? ROCE_KIND_MW
                                                   : ROCE_KIND_MR;
    RoceStatus status = check_rights(verbs, le32toh(attr->access), err);
    RoceKey *key;

    if (status != RXF_OK) {
        return status;
    }
    if (!roce_object_fits(verbs, kind, cmd, err)) {
        return RXF_ERR_LIMIT;
    }
    key = roce_object_new(verbs, kind, sizeof(*key), cmd, 0);
    key->type = attr->type;
    key->pd = le32toh(attr->pd);
    /*
     * Neighbours differ in both parts, so one wrong bit is never a valid key.
     * Two devices that have come to the same handle still differ in the tag.
     */
    key->tag = key->obj.handle * 0x9d + (verbs->first_handle >> 16);
    cmd->handle = htole32(roce_key_value(key));
    status = init_key(key, attr, err);
    if (status != RXF_OK) {
        cmd->handle = 0;
        roce_key_destroy(&key->obj);
    }
    return status;
}

/* Tries the changes on @next, a copy of the region that no table knows */
static RoceStatus change_region(RoceKey *next, struct rxf_key_attr attr,
                                RxfError *err)
{
    Extent same = { next->iova, next->length, next->offset, 0 };
    RoceVerbs *verbs = next->obj.verbs;
    uint32_t access;

    if (attr.change & RXF_CHANGE_PD) {
        next->pd = le32toh(attr.pd);
    }
    if (!(attr.change & RXF_CHANGE_ACCESS)) {
        attr.access = htole32(next->access);
    }
    access = le32toh(attr.access);
    if (attr.change & RXF_CHANGE_MEMORY) {
        next->pages = (RocePages) { 0 };
        return check_rights(verbs, access, err) ?:
               init_region(next, &attr, err);
    }
    if ((access ^ next->access) & RXF_ACCESS_ZERO_BASED) {
        return rxf_reject(err, RXF_ERR_INVALID,
                          "ZERO_BASED changes only with the memory");
    }
    return check_rights(verbs, access, err) ?:
           activate_region(next, &same, access, err);
}

RoceStatus roce_key_modify(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err)
{
    RoceKey *key = (RoceKey *)obj, next = *key;
    bool moves = cmd->key.change & RXF_CHANGE_MEMORY;
    RoceStatus status;

    if (key->type != RXF_KEY_REGION || cmd->key.change & ~ALL_CHANGES) {
        return rxf_reject(err, RXF_ERR_INVALID, "key 0x%x cannot have changes "
                          "0x%x", roce_key_value(key), cmd->key.change);
    }
    if (obj->users) {
        return rxf_reject(err, RXF_ERR_BUSY, "a window is bound to key 0x%x",
                          roce_key_value(key));
    }
    status = change_region(&next, cmd->key, err);
    if (moves && status == RXF_OK) {
        ROCE_OBSERVE(obj->verbs, lose_pages, key);
    }
    if (moves) {
        roce_pages_free(obj->verbs->host, status ? &next.pages : &key->pages);
    }
    if (status != RXF_OK) {
        return status;
    }
    *key = next;
    if (key->pages.table) {
        key->pages.table->region = obj;
    }
    /* What is known of the old memory is not true of the new */
    if (moves) {
        ROCE_OBSERVE(obj->verbs, free, obj);
    }
    return RXF_OK;
}

static void deactivate(RoceKey *key)
{
    if (key->region) {
        roce_object_use(&key->region->obj, -1);
        key->region = NULL;
    }
    key->valid = false;
}

void roce_key_destroy(RoceObject *obj)
{
    RoceKey *key = (RoceKey *)obj;

    ROCE_OBSERVE(obj->verbs, lose_pages, key);
    deactivate(key);
    roce_pages_free(obj->verbs->host, &key->pages);
    roce_object_free(obj);
}

/* For requests that name the object, whatever its tag and state */
static RoceKey *find_own(RoceQp *qp, uint32_t value, RxfError *err)
{
    RoceKey *key = roce_key_find(qp->obj.verbs, value);

    if (!key || key->pd != qp->pd) {
        rxf_fail(err, "key 0x%x is not in the QP's protection domain", value);
        return NULL;
    }
    return key;
}

bool roce_key_fast_register(RoceQp *qp, const struct rxf_send_wqe *wqe,
                            RxfError *err)
{
    RoceVerbs *verbs = qp->obj.verbs;
    uint32_t value = le32toh(wqe->fast_reg.key);
    uint32_t access = le32toh(wqe->fast_reg.access);
    Extent e = { le64toh(wqe->fast_reg.iova), le64toh(wqe->fast_reg.length),
                 le32toh(wqe->fast_reg.offset),
                 le32toh(wqe->fast_reg.page_shift) };
    RoceKey *key = find_own(qp, value, err);
    uint32_t count = 0;

    if (!key || check_rights(verbs, access, err) != RXF_OK ||
        !count_pages(&e, &count, err)) {
        return false;
    }
    if (!qp->obj.privileged || key->type != RXF_KEY_FAST_REG) {
        return rxf_fail(err, "it takes a privileged QP and a fast region");
    }
    if (key->valid) {
        return rxf_fail(err, "key 0x%x has not been invalidated", value);
    }
    if (count > le32toh(wqe->fast_reg.num_pages) || count > key->pages.count) {
        return rxf_fail(err, "there is no room for %u pages", count);
    }
    key->tag = value & ROCE_KEY_TAG;
    return roce_pages_refill(verbs->host, &key->pages,
                             le64toh(wqe->fast_reg.page_list), count,
                             e.page_shift, err) &&
           activate_region(key, &e, access, err) == RXF_OK;
}

/* What each type of window must be to take a bind */
static bool check_window(const RoceKey *window, const struct rxf_send_wqe *wqe,
                         RxfError *err)
{
    uint32_t value = le32toh(wqe->bind.old_rkey);
    uint32_t access = le32toh(wqe->bind.access);

    if (!roce_key_is_window(window)) {
        return rxf_fail(err, "key 0x%x is not a window", value);
    }
    if (window->type == RXF_KEY_WINDOW_2 && window->valid) {
        return rxf_fail(err, "type 2 window 0x%x is bound already", value);
    }
    if (window->type == RXF_KEY_WINDOW_2 && !wqe->bind.length) {
        return rxf_fail(err, "a type 2 window cannot be empty");
    }
    if (access & ~RXF_ACCESS_ALL ||
        (window->type == RXF_KEY_WINDOW_1 && access & RXF_ACCESS_ZERO_BASED)) {
        return rxf_fail(err, "access flags 0x%x are invalid", access);
    }
    return true;
}

static RoceKey *find_bindable(RoceQp *qp, const struct rxf_send_wqe *wqe,
                              RoceSpan *span, RxfError *err)
{
    uint32_t access = le32toh(wqe->bind.access);
    uint32_t rights = RXF_ACCESS_MW_BIND | (access & ROCE_ACCESS_FLUSH) |
                      (access & WRITE_RIGHTS ? RXF_ACCESS_LOCAL_WRITE : 0);
    RoceKey *region = roce_key_lookup(qp, qp->pd, le32toh(wqe->bind.mr_lkey),
                                      err);

    if (!region) {
        return NULL;
    }
    if (region->type != RXF_KEY_REGION ||
        region->access & RXF_ACCESS_ZERO_BASED) {
        rxf_fail(err, "key 0x%x cannot take a window", roce_key_value(region));
        return NULL;
    }
    return roce_key_allows(region, rights, err) &&
           roce_key_span(region, le64toh(wqe->bind.addr),
                         le64toh(wqe->bind.length), span, err) ? region : NULL;
}

bool roce_key_bind(RoceQp *qp, const struct rxf_send_wqe *wqe, RxfError *err)
{
    RoceKey *window = find_own(qp, le32toh(wqe->bind.old_rkey), err);
    RoceKey *region = NULL;
    RoceSpan span = { 0 };

    if (!window || !check_window(window, wqe, err)) {
        return false;
    }
    if (wqe->bind.length) {
        region = find_bindable(qp, wqe, &span, err);
        if (!region) {
            return false;
        }
        roce_object_use(&region->obj, 1);
    }
    deactivate(window);
    window->region = region;
    window->valid = region;
    window->qpn = qp->obj.handle;
    window->tag = le32toh(wqe->bind.new_rkey) & ROCE_KEY_TAG;
    window->access = le32toh(wqe->bind.access);
    window->iova = window->access & RXF_ACCESS_ZERO_BASED
                   ? 0 : le64toh(wqe->bind.addr);
    window->length = span.length;
    window->offset = span.offset;
    return true;
}

/* A key that is free already stays so, without an error */
bool roce_key_invalidate(RoceQp *qp, uint32_t value, RxfError *err)
{
    RoceKey *key = find_own(qp, value, err);

    if (!key) {
        return false;
    }
    if (key->type != RXF_KEY_WINDOW_2 &&
        !(key->type == RXF_KEY_FAST_REG && qp->obj.privileged)) {
        return rxf_fail(err, "key 0x%x is neither a type 2 window nor a "
                        "fast region", value);
    }
    if (key->valid && value != roce_key_value(key)) {
        return rxf_fail(err, "key 0x%x is out of date", value);
    }
    if (key->region && key->qpn != qp->obj.handle) {
        return rxf_fail(err, "window 0x%x belongs to QP 0x%x", value, key->qpn);
    }
    deactivate(key);
    return true;
}
