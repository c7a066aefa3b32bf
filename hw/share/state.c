/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: saved state
 *
 * It has the names of the guest's files, and not their contents. Each is found
 * again when it is next used, and one that has gone by then is stale.
 */

#include "qemu/osdep.h"
#include "migration/qemu-file-types.h"
#include "qapi/error.h"
#include "share.h"

/* Another process could take a lock before the guest was loaded */
bool share_can_save(Share *s, Error **errp)
{
    GHashTableIter iter;
    ShareHandle *handle;

    g_hash_table_iter_init(&iter, s->handles);
    while (g_hash_table_iter_next(&iter, NULL, (gpointer *)&handle)) {
        if (handle->flocked || !QLIST_EMPTY(&handle->node->lock_owners)) {
            error_setg(errp, "the guest has locked the shared file '%s', and "
                       "cannot be saved until it closes it",
                       handle->node->name);
            return false;
        }
    }
    return true;
}

static void put_identity(QEMUFile *f, const ShareIdentity *identity)
{
    qemu_put_be64(f, identity->dev);
    qemu_put_be64(f, identity->ino);
    qemu_put_be64(f, identity->birth);
}

static ShareIdentity get_identity(QEMUFile *f)
{
    ShareIdentity identity;

    identity.dev = qemu_get_be64(f);
    identity.ino = qemu_get_be64(f);
    identity.birth = qemu_get_be64(f);
    return identity;
}

static void put_node(QEMUFile *f, const ShareNode *node)
{
    qemu_put_be64(f, node->id);
    qemu_put_be64(f, node->parent ? node->parent->id : 0);
    put_identity(f, &node->identity);
    qemu_put_be32(f, node->type);
    qemu_put_be16(f, strlen(node->name));
    qemu_put_buffer(f, (uint8_t *)node->name, strlen(node->name));
    qemu_put_be64(f, node->lookups);
    qemu_put_be64(f, node->version);
}

static bool is_new_id(Share *s, GHashTable *table, uint64_t id)
{
    return id && id <= s->last_id && !g_hash_table_contains(table, &id);
}

static bool get_node(Share *s, QEMUFile *f)
{
    uint64_t id = qemu_get_be64(f), parent_id = qemu_get_be64(f);
    ShareNode *parent = g_hash_table_lookup(s->nodes, &parent_id), *node;
    ShareIdentity identity = get_identity(f);
    uint32_t type = qemu_get_be32(f), len = qemu_get_be16(f);
    g_autofree char *name = g_malloc0(len + 1);

    qemu_get_buffer(f, (uint8_t *)name, len);
    if (!is_new_id(s, s->nodes, id) || (parent_id && !parent) ||
        strchr(name, '/') || g_str_equal(name, "..")) {
        return false;
    }
    node = share_node_add(s, id, identity, type, parent, name);
    node->lookups = qemu_get_be64(f);
    node->version = qemu_get_be64(f);
    return true;
}

/* Each comes after its parent, so a stream cannot describe a cycle */
static void put_nodes(Share *s, QEMUFile *f)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    GHashTableIter iter;
    ShareNode *node;

    qemu_put_be32(f, g_hash_table_size(s->nodes) - 1);
    g_hash_table_add(done, s->root);
    g_hash_table_iter_init(&iter, s->nodes);
    while (g_hash_table_iter_next(&iter, NULL, (gpointer *)&node)) {
        for (; node && g_hash_table_add(done, node); node = node->parent) {
            g_ptr_array_add(path, node);
        }
        while (path->len) {
            put_node(f, g_ptr_array_remove_index(path, path->len - 1));
        }
    }
}

static void put_handle(gpointer key, gpointer value, gpointer f)
{
    const ShareHandle *handle = value;

    qemu_put_be64(f, handle->id);
    qemu_put_be64(f, handle->node->id);
    qemu_put_be32(f, handle->access);
}

static bool get_handle(Share *s, QEMUFile *f)
{
    uint64_t id = qemu_get_be64(f), node_id = qemu_get_be64(f);
    ShareNode *node = g_hash_table_lookup(s->nodes, &node_id);
    uint32_t access = qemu_get_be32(f);

    return node && is_new_id(s, s->handles, id) &&
           !(access & ~(s->readonly ? O_RDONLY : O_ACCMODE)) &&
           share_handle_add(s, id, node, access, -1);
}

static void put_override(gpointer key, gpointer value, gpointer f)
{
    const ShareOverride *override = value;

    put_identity(f, &override->identity);
    qemu_put_be32(f, override->uid);
    qemu_put_be32(f, override->gid);
    qemu_put_be32(f, override->mode);
    qemu_put_be32(f, override->rdev);
}

static bool get_override(Share *s, QEMUFile *f)
{
    ShareOverride *override = g_new(ShareOverride, 1);

    override->identity = get_identity(f);
    override->uid = qemu_get_be32(f);
    override->gid = qemu_get_be32(f);
    override->mode = qemu_get_be32(f);
    override->rdev = qemu_get_be32(f);
    return g_hash_table_add(s->overrides, override);
}

static void put_twins(Share *s, QEMUFile *f)
{
    ShareTwin *twin;

    qemu_put_be32(f, s->num_twins);
    QTAILQ_FOREACH(twin, &s->twins, next) {
        qemu_put_be64(f, twin->node->id);
        qemu_put_be64(f, twin->offset);
        qemu_put_buffer(f, twin->data, SHARE_PAGE);
    }
}

static bool get_twin(Share *s, QEMUFile *f)
{
    uint64_t node_id = qemu_get_be64(f), offset = qemu_get_be64(f);
    ShareNode *node = g_hash_table_lookup(s->nodes, &node_id);

    return node && node->mappers && offset <= INT64_MAX &&
           qemu_get_buffer(f, share_twin_new(s, node, offset)->data,
                           SHARE_PAGE) == SHARE_PAGE;
}

static void put_table(QEMUFile *f, GHashTable *table, GHFunc put)
{
    qemu_put_be32(f, g_hash_table_size(table));
    g_hash_table_foreach(table, put, f);
}

static bool get_table(Share *s, QEMUFile *f, size_t max,
                      bool (*get)(Share *s, QEMUFile *f))
{
    uint32_t count = qemu_get_be32(f);
    bool ok = count <= max;

    while (ok && count--) {
        ok = get(s, f) && !qemu_file_get_error(f);
    }
    return ok;
}

void share_save(Share *s, QEMUFile *f)
{
    qemu_put_be64(f, s->last_id);
    put_nodes(s, f);
    put_table(f, s->handles, put_handle);
    put_table(f, s->overrides, put_override);
    put_twins(s, f);
}

bool share_load(Share *s, QEMUFile *f)
{
    share_reset(s);
    g_hash_table_remove_all(s->overrides);
    s->last_id = qemu_get_be64(f);
    return s->last_id >= FUSE_ROOT_ID && s->last_id <= INT64_MAX &&
           get_table(s, f, SHARE_MAX_NODES, get_node) &&
           get_table(s, f, share_fd_quota(), get_handle) &&
           get_table(s, f, SHARE_MAX_OVERRIDES, get_override) &&
           get_table(s, f, SHARE_MAX_TWINS, get_twin);
}
