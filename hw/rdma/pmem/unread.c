/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The lines that each QP has written since its last READ
 */

#include "hw/rdma/pmem/unread.h"

/* Entries beyond one for each page, which only QPs that share pages need */
#define MAX_SHARED  (1 << 22)
/* In a QP's tree, a region's number and a page's lead to a mask of lines */
#define PAGE_BITS   48

G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

typedef struct Walk {
    PmemDomain *domain;
    PmemUnreadVisit *visit;
    void *opaque;
    uint32_t qpn;
    bool stopped;
} Walk;

static int compare(const void *a, const void *b, void *unused)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void pmem_unread_init(PmemUnread *unread, PmemDomain *domain)
{
    *unread = (PmemUnread) {
        .domain = domain,
        .qps = g_tree_new_full(compare, NULL, NULL,
                               (GDestroyNotify)g_tree_unref),
    };
}

void pmem_unread_cleanup(PmemUnread *unread)
{
    g_tree_unref(unread->qps);
}

bool pmem_unread_add(PmemUnread *unread, const PmemUnreadPage *page)
{
    void *key = (void *)((uint64_t)page->region->number << PAGE_BITS |
                         page->index);
    GTree *pages = g_tree_lookup(unread->qps, GUINT_TO_POINTER(page->qpn));
    uint64_t lines = pages ? (uintptr_t)g_tree_lookup(pages, key) : 0;
    uint64_t limit = MAX_SHARED;

    PMEM_FOREACH_REGION(region, unread->domain) {
        limit += region->size / PMEM_PAGE;
    }
    if (!lines && unread->pages >= limit) {
        return false;
    }
    if (!pages) {
        pages = g_tree_new_with_data(compare, NULL);
        g_tree_insert(unread->qps, GUINT_TO_POINTER(page->qpn), pages);
    }
    unread->pages += !lines;
    g_tree_insert(pages, key, (void *)(lines | page->lines));
    return true;
}

static gboolean visit_page(void *key, void *lines, void *opaque)
{
    Walk *walk = opaque;
    PmemUnreadPage page = {
        walk->qpn, walk->domain->regions,
        (uintptr_t)key & pmem_mask(0, PAGE_BITS), (uintptr_t)lines,
    };

    while (page.region->number != (uintptr_t)key >> PAGE_BITS) {
        page.region = page.region->next;
    }
    walk->stopped = !walk->visit(walk->opaque, &page);
    return walk->stopped;
}

static gboolean visit_qp(void *qpn, void *pages, void *opaque)
{
    Walk *walk = opaque;

    walk->qpn = GPOINTER_TO_UINT(qpn);
    g_tree_foreach(pages, visit_page, walk);
    return walk->stopped;
}

bool pmem_unread_visit(PmemUnread *unread, uint32_t qpn, PmemUnreadVisit *visit,
                       void *opaque)
{
    GTree *pages = g_tree_lookup(unread->qps, GUINT_TO_POINTER(qpn));
    Walk walk = { unread->domain, visit, opaque, qpn, false };

    if (!qpn) {
        g_tree_foreach(unread->qps, visit_qp, &walk);
    } else if (pages) {
        g_tree_foreach(pages, visit_page, &walk);
    }
    return !walk.stopped;
}

void pmem_unread_forget(PmemUnread *unread, uint32_t qpn)
{
    GTree *pages = g_tree_lookup(unread->qps, GUINT_TO_POINTER(qpn));

    if (!qpn) {
        pmem_unread_cleanup(unread);
        pmem_unread_init(unread, unread->domain);
    } else if (pages) {
        unread->pages -= g_tree_nnodes(pages);
        g_tree_remove(unread->qps, GUINT_TO_POINTER(qpn));
    }
}
