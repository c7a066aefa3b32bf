/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page tables: where the pages of an on-demand region are, as far as is known
 */

#include "hw/rdma/roce/verbs/page-table.h"

#define IN_PAGE     (ROCE_PAGE_SIZE - 1)
#define LEAF_SIZE   (ROCE_LEAF_PAGES * ROCE_PAGE_SIZE)
#define NOWHERE     UINT64_MAX

typedef struct Leaf {
    uint64_t index;
    RocePageTable *table;
    GList age;
    unsigned used;
    uint64_t entries[ROCE_LEAF_PAGES];
} Leaf;

static void free_leaf(void *opaque)
{
    Leaf *leaf = opaque;

    g_queue_unlink(&leaf->table->region->verbs->leaves, &leaf->age);
    g_free(leaf);
}

RocePageTable *roce_page_table_new(RoceObject *region)
{
    RocePageTable *table = g_new(RocePageTable, 1);

    table->region = region;
    table->leaves = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
                                          free_leaf);
    region->verbs->page_tables++;
    return table;
}

void roce_page_table_free(RocePageTable *table)
{
    table->region->verbs->page_tables--;
    g_hash_table_unref(table->leaves);
    g_free(table);
}

static Leaf *find_leaf(const RocePageTable *table, uint64_t index)
{
    return g_hash_table_lookup(table->leaves, &index);
}

static void remove_leaf(Leaf *leaf)
{
    g_hash_table_remove(leaf->table->leaves, &leaf->index);
}

/* The leaf that was written longest ago makes room */
void roce_page_table_set(RocePageTable *table, uint64_t page, uint64_t entry)
{
    GQueue *ages = &table->region->verbs->leaves;
    Leaf *leaf = find_leaf(table, page / ROCE_LEAF_PAGES);

    if (leaf) {
        g_queue_unlink(ages, &leaf->age);
    } else {
        if (ages->length == ROCE_MAX_LEAVES) {
            remove_leaf(g_queue_peek_head(ages));
        }
        leaf = g_new0(Leaf, 1);
        leaf->index = page / ROCE_LEAF_PAGES;
        leaf->table = table;
        leaf->age.data = leaf;
        g_hash_table_insert(table->leaves, &leaf->index, leaf);
    }
    g_queue_push_tail_link(ages, &leaf->age);
    leaf->used += !leaf->entries[page % ROCE_LEAF_PAGES];
    leaf->entries[page % ROCE_LEAF_PAGES] = entry;
}

static unsigned clear_leaf(Leaf *leaf, uint64_t first, uint64_t last)
{
    uint64_t start = leaf->index * ROCE_LEAF_PAGES;
    unsigned cleared = 0;

    last = MIN(last, start + ROCE_LEAF_PAGES - 1);
    for (uint64_t page = MAX(first, start); page <= last; page++) {
        cleared += leaf->entries[page - start] != 0;
        leaf->entries[page - start] = 0;
    }
    leaf->used -= cleared;
    if (!leaf->used) {
        remove_leaf(leaf);
    }
    return cleared;
}

/* The range may be a whole address space, so it takes the shorter way */
uint64_t roce_page_table_clear(RocePageTable *table, uint64_t first,
                               uint64_t last)
{
    uint64_t from = first / ROCE_LEAF_PAGES, to = last / ROCE_LEAF_PAGES;
    g_autoptr(GList) leaves = NULL;
    uint64_t cleared = 0;

    if (to - from >= g_hash_table_size(table->leaves)) {
        leaves = g_hash_table_get_values(table->leaves);
    } else {
        for (uint64_t index = from; index <= to; index++) {
            leaves = g_list_prepend(leaves, find_leaf(table, index));
        }
    }
    for (GList *link = leaves; link; link = link->next) {
        cleared += link->data ? clear_leaf(link->data, first, last) : 0;
    }
    return cleared;
}

/* The entry for @offset. *@leaf is that of the page before, or NULL. */
static uint64_t next_entry(const RocePageTable *table, const Leaf **leaf,
                           uint64_t offset)
{
    if (!*leaf || (*leaf)->index != offset / LEAF_SIZE) {
        *leaf = find_leaf(table, offset / LEAF_SIZE);
    }
    return *leaf ? (*leaf)->entries[offset % LEAF_SIZE / ROCE_PAGE_SIZE] : 0;
}

uint64_t roce_page_table_reach(const RocePageTable *table, uint64_t offset,
                               uint64_t len, uint64_t right)
{
    const Leaf *leaf = NULL;
    uint64_t done = 0;

    while (done < len && next_entry(table, &leaf, offset + done) & right) {
        done += ROCE_PAGE_SIZE - ((offset + done) & IN_PAGE);
    }
    return MIN(done, len);
}

uint64_t roce_page_table_run(const RocePageTable *table, uint64_t offset,
                             uint64_t len, uint64_t *addr)
{
    const Leaf *leaf = NULL;
    uint64_t entry = next_entry(table, &leaf, offset);
    uint64_t run = ROCE_PAGE_SIZE - (offset & IN_PAGE);

    if (!entry) {
        *addr = NOWHERE;
        return len;
    }
    *addr = (entry & ~IN_PAGE) | (offset & IN_PAGE);
    while (run < len && *addr + run &&
           (next_entry(table, &leaf, offset + run) & ~IN_PAGE) == *addr + run) {
        run += ROCE_PAGE_SIZE;
    }
    return MIN(run, len);
}
