/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: keeping the host's choices out of a run in lockstep
 *
 * Inode numbers, the order of a directory, free space and the times of changes
 * differ from one run to the next, and between copies of a folder. So files are
 * numbered as the cluster first sees them, and changes get virtual times, in a
 * table that all nodes share. What is left is the run's input, and is reported.
 */

#include "qemu/osdep.h"
#include <dirent.h>
#include "share.h"

#define BUCKETS         65536
/* Above FUSE_ROOT_ID, which the guest shows until it has asked for the root */
#define FIRST_INO       2
#define SECTOR          512
#define BLOCKS          (1 * TiB / SHARE_PAGE)

typedef struct File {
    uint64_t dev, ino;
    int64_t mtime;
    uint32_t next;              /* an index, plus one */
    bool changed;
} File;

typedef struct Files {
    uint32_t count;
    uint32_t buckets[BUCKETS];
    File files[];
} Files;

static Files *table(size_t *capacity)
{
    Files *all = lockstep_shared_area(capacity);

    *capacity = (MAX(*capacity, sizeof(*all)) - sizeof(*all)) / sizeof(File);
    return all;
}

/* A new file may have an old one's inode, and then hides that */
static File *find(uint64_t dev, uint64_t ino, bool is_new, uint64_t *number)
{
    size_t capacity;
    Files *all = table(&capacity);
    uint32_t *bucket = &all->buckets[(ino ^ dev) % BUCKETS];
    uint32_t at = is_new || !capacity ? 0 : *bucket;

    while (at && (all->files[at - 1].dev != dev ||
                  all->files[at - 1].ino != ino)) {
        at = all->files[at - 1].next;
    }
    if (!at) {
        if (all->count >= capacity) {
            return NULL;
        }
        all->files[all->count] = (File) { dev, ino, .next = *bucket };
        at = *bucket = ++all->count;
    }
    *number = FIRST_INO + at - 1;
    return &all->files[at - 1];
}

static File *file_of(const ShareNode *node, bool is_new)
{
    uint64_t number;

    return find(node->identity.dev, node->identity.ino, is_new, &number);
}

static bool has_changed(const ShareNode *node)
{
    File *file = file_of(node, false);

    return file && file->changed;
}

static void set_time(File *file, int64_t mtime)
{
    if (file) {
        file->changed = true;
        file->mtime = mtime;
    }
}

void share_seeded_touch(ShareNode *node, bool is_new)
{
    if (lockstep_enabled()) {
        set_time(file_of(node, is_new), lockstep_wall_clock());
    }
}

void share_seeded_set_mtime(ShareNode *node, const struct timespec *time)
{
    if (time->tv_nsec == UTIME_NOW) {
        share_seeded_touch(node, false);
    } else if (lockstep_enabled() && time->tv_nsec != UTIME_OMIT) {
        set_time(file_of(node, false),
                 (uint64_t)time->tv_sec * NANOSECONDS_PER_SECOND +
                 time->tv_nsec);
    }
}

int share_seeded_attr(const ShareNode *node, struct fuse_attr *attr)
{
    File *file = find(node->identity.dev, node->identity.ino, false,
                      &attr->ino);

    if (!file) {
        return -ENOMEM;
    }
    /* These tell of every name that the directory has ever had */
    if (S_ISDIR(attr->mode)) {
        attr->size = SHARE_PAGE;
        attr->nlink = MIN(attr->nlink, 1);
        attr->mtime = attr->mtimensec = 0;
    }
    if (file->changed) {
        attr->mtime = file->mtime / NANOSECONDS_PER_SECOND;
        attr->mtimensec = ABS(file->mtime % NANOSECONDS_PER_SECOND);
    }
    attr->atime = attr->ctime = attr->mtime;
    attr->atimensec = attr->ctimensec = attr->mtimensec;
    attr->blocks = DIV_ROUND_UP(attr->size, SECTOR);
    return 0;
}

struct fuse_kstatfs share_seeded_statfs(void)
{
    return (struct fuse_kstatfs) {
        .blocks = BLOCKS, .bfree = BLOCKS / 2, .bavail = BLOCKS / 2,
        .files = BLOCKS, .ffree = BLOCKS / 2, .bsize = SHARE_PAGE,
        .namelen = NAME_MAX, .frsize = SHARE_PAGE,
    };
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int list(ShareHandle *handle)
{
    struct dirent **entries;
    int count = scandirat(handle->fd, ".", &entries, NULL, by_name);

    if (count < 0) {
        return -errno;
    }
    g_clear_pointer(&handle->listing, g_ptr_array_unref);
    handle->listing = g_ptr_array_new_full(count, free);
    for (int i = 0; i < count; i++) {
        g_ptr_array_add(handle->listing, entries[i]);
    }
    free(entries);
    return 0;
}

/* The list is kept, so that removing a name does not move the others */
int share_seeded_readdir(Share *s, ShareRequest *req)
{
    const struct fuse_read_in *in = req->arg;
    ShareHandle *handle = req->handle;
    int ret = in->offset && handle->listing ? 0 : list(handle);

    for (uint64_t i = in->offset; !ret && i < handle->listing->len; i++) {
        const struct dirent *entry = handle->listing->pdata[i];
        uint64_t ino;

        if (!find(req->node->identity.dev, entry->d_ino, false, &ino)) {
            return -ENOMEM;
        }
        if (!share_reply_dirent(req, ino, i + 1, entry->d_type,
                                entry->d_name)) {
            break;
        }
    }
    return ret;
}

/* The share's tag, and the path in it */
static GString *path_of(Share *s, const ShareNode *node, const char *name)
{
    GString *path = g_string_new(name);

    for (; node && node != s->root; node = node->parent) {
        if (path->len) {
            g_string_prepend_c(path, '/');
        }
        g_string_prepend(path, node->name);
    }
    g_string_prepend_c(path, '/');
    return g_string_prepend(path, s->tag);
}

int share_seeded_change(Share *s, ShareNode *node, const char *name)
{
    g_autoptr(GString) path = NULL;

    if (!lockstep_enabled()) {
        return 0;
    }
    if (name || !node->change_noted) {
        path = path_of(s, node, name);
        lockstep_note_change(path->str);
        node->change_noted |= !name;
    }
    if (name) {
        share_seeded_touch(node, false);
    }
    return s->frozen ? -EROFS : 0;
}

uint64_t share_seeded_hash(const struct iovec *iov, unsigned count, size_t skip,
                           size_t len)
{
    uint64_t hash = 0;

    for (; count && len; count--, iov++) {
        size_t start = MIN(skip, iov->iov_len);
        size_t part = MIN(len, iov->iov_len - start);

        hash = lockstep_hash(hash, iov->iov_base + start, part);
        skip -= start;
        len -= part;
    }
    return hash;
}

/* Only what the run's own course has no part in */
static void note_attr(Share *s, ShareNode *node)
{
    struct fuse_attr attr;

    if (!has_changed(node) && !share_get_attr(s, node, &attr)) {
        g_autoptr(GString) path = path_of(s, node, NULL);

        attr.ino = 0;
        lockstep_note_input(path->str, lockstep_hash(0, &attr, sizeof(attr)));
    }
}

void share_seeded_looked_up(Share *s, ShareRequest *req, ShareNode *found)
{
    g_autoptr(GString) path = NULL;

    if (found) {
        note_attr(s, found);
    } else {
        path = path_of(s, req->node, req->name);
        lockstep_note_input(path->str, 0);
    }
}

/* Of the files that the run has neither made nor changed */
static uint64_t hash_names(const ShareNode *dir, const GPtrArray *listing)
{
    uint64_t hash = 0, number;

    for (unsigned i = 0; i < listing->len; i++) {
        const struct dirent *entry = listing->pdata[i];
        File *file = find(dir->identity.dev, entry->d_ino, false, &number);

        if (!file || !file->changed) {
            hash = lockstep_hash(hash, entry->d_name,
                                 strlen(entry->d_name) + 1);
        }
    }
    return hash;
}

/* No path has "//", so that is where the part which was read is named */
void share_seeded_was_read(Share *s, ShareRequest *req)
{
    const struct fuse_read_in *in = req->arg;
    g_autoptr(GString) path = NULL;

    if (req->in.opcode == FUSE_READDIR) {
        if (!in->offset) {
            path = g_string_append(path_of(s, req->node, NULL), "//names");
            lockstep_note_input(path->str,
                                hash_names(req->node, req->handle->listing));
        }
        return;
    }
    if (has_changed(req->node)) {
        return;
    }
    path = path_of(s, req->node, NULL);
    g_string_append_printf(path, "//%" PRIu64 "+%u", in->offset, in->size);
    lockstep_note_input(path->str,
                        share_seeded_hash(req->elem.in_sg, req->elem.in_num,
                                          sizeof(struct fuse_out_header),
                                          req->reply_len));
}
