/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Handles, and the limits on how many there can be
 */

#include "hw/rdma/base/random.h"
#include "hw/rdma/roce/verbs/object.h"

/* Below are the special QPs, above is the multicast QP */
#define FIRST_HANDLE    0x10
#define LAST_HANDLE     (ROCE_MULTICAST_QPN - 1)

/* Each kind's limit has the kind's number */
G_STATIC_ASSERT((int)ROCE_KIND_AH == RXF_LIMIT_AH);

static const char *const kinds[ROCE_NUM_KINDS] = {
    [ROCE_KIND_QP] = "QPs (max_qp)",
    [ROCE_KIND_CQ] = "CQs (max_cq)",
    [ROCE_KIND_SRQ] = "SRQs (max_srq)",
    [ROCE_KIND_MR] = "memory regions (max_mr)",
    [ROCE_KIND_MW] = "memory windows (max_mw)",
    [ROCE_KIND_AH] = "address handles (max_ah)",
};

/* Regions and windows share one space of keys */
RoceTable *roce_handle_table(RoceVerbs *verbs, RoceKind kind)
{
    return &verbs->tables[kind == ROCE_KIND_MW ? ROCE_KIND_MR : kind];
}

/*
 * Two devices begin far apart, so that a program which confuses its own QP
 * number or key with its peer's fails here too. The high byte differs for any
 * addresses that differ in one byte, and the rest separates most others.
 */
static uint32_t first_handle(const uint8_t *mac)
{
    uint64_t whole = 0;
    uint8_t high = 0;

    for (int i = 0; i < ROCE_MAC_LEN; i++) {
        high = high * 67 + mac[i];
        whole = whole << 8 | mac[i];
    }
    return high << 16 | (0x100 + (rxf_mix(whole) & 0x3f00));
}

void roce_tables_init(RoceVerbs *verbs, const uint8_t *mac)
{
    verbs->self.verbs = verbs;
    verbs->first_handle = first_handle(mac);
    for (RoceKind kind = 0; kind < ROCE_NUM_KINDS; kind++) {
        verbs->tables[kind] = (RoceTable) {
            .objects = g_hash_table_new(NULL, NULL),
            .next_handle = verbs->first_handle,
        };
    }
}

void roce_tables_destroy(RoceVerbs *verbs)
{
    for (RoceKind kind = 0; kind < ROCE_NUM_KINDS; kind++) {
        g_hash_table_unref(verbs->tables[kind].objects);
    }
}

void *roce_object_find(RoceVerbs *verbs, RoceKind kind, uint32_t handle)
{
    RoceTable *table = roce_handle_table(verbs, kind);
    RoceObject **recent = &table->recent[handle & 1];

    if (!*recent || (*recent)->handle != handle) {
        *recent = g_hash_table_lookup(table->objects, GUINT_TO_POINTER(handle));
    }
    return *recent;
}

bool roce_object_fits(RoceVerbs *verbs, RoceKind kind,
                      const struct rxf_command *cmd, RxfError *err)
{
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED;

    return verbs->tables[kind].count[privileged] < verbs->limits[kind] ||
           rxf_fail(err, "the limit of %" PRIu64 " %s is reached",
                    verbs->limits[kind], kinds[kind]);
}

bool roce_context_exists(uint32_t context, RxfError *err)
{
    return context < RXF_NUM_CONTEXTS ||
           rxf_fail(err, "there is no context %u", context);
}

/* Cyclic, so that a late packet or event does not find a new owner */
static uint32_t next_handle(RoceVerbs *verbs, RoceKind kind)
{
    RoceTable *table = roce_handle_table(verbs, kind);
    uint32_t handle;

    do {
        if (table->next_handle < FIRST_HANDLE ||
            table->next_handle > LAST_HANDLE) {
            table->next_handle = FIRST_HANDLE;
        }
        handle = table->next_handle++;
    } while (roce_object_find(verbs, kind, handle));
    return handle;
}

void *roce_object_new(RoceVerbs *verbs, RoceKind kind, size_t size,
                      struct rxf_command *cmd, uint32_t handle)
{
    RoceObject *obj = g_malloc0(size);

    obj->verbs = verbs;
    obj->kind = kind;
    obj->privileged = cmd->flags & RXF_CMD_PRIVILEGED;
    obj->handle = handle ? handle : next_handle(verbs, kind);
    g_hash_table_insert(roce_handle_table(verbs, kind)->objects,
                        GUINT_TO_POINTER(obj->handle), obj);
    verbs->tables[kind].count[obj->privileged]++;
    rxf_count(verbs->host, RXF_CNT_QPS + kind, 1);
    cmd->handle = htole32(obj->handle);
    return obj;
}

void roce_object_free(RoceObject *obj)
{
    RoceVerbs *verbs = obj->verbs;
    RoceTable *table = roce_handle_table(verbs, obj->kind);

    g_assert(!obj->users && !obj->held_events);
    ROCE_OBSERVE(verbs, free, obj);
    RXF_RECORD(verbs->host, free, obj);
    g_hash_table_remove(table->objects, GUINT_TO_POINTER(obj->handle));
    table->recent[obj->handle & 1] = NULL;
    if (verbs->reuses_handles && !obj->privileged &&
        obj->handle >= FIRST_HANDLE &&
        (obj->kind == ROCE_KIND_QP || obj->kind == ROCE_KIND_MR)) {
        table->next_handle = MIN(table->next_handle, obj->handle);
    }
    verbs->tables[obj->kind].count[obj->privileged]--;
    rxf_count(verbs->host, RXF_CNT_QPS + obj->kind, -1);
    g_free(obj);
}

static int compare_handles(const void *a, const void *b)
{
    return (int)((const RoceObject *)a)->handle -
           (int)((const RoceObject *)b)->handle;
}

GList *roce_objects(RoceVerbs *verbs, RoceKind kind)
{
    GHashTableIter iter;
    GList *list = NULL;
    void *obj;

    g_hash_table_iter_init(&iter, roce_handle_table(verbs, kind)->objects);
    while (g_hash_table_iter_next(&iter, NULL, &obj)) {
        if (((RoceObject *)obj)->kind == kind) {
            list = g_list_prepend(list, obj);
        }
    }
    return g_list_sort(list, compare_handles);
}
