/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: the files that the guest knows
 *
 * Each is held by an O_PATH descriptor, which follows a rename and never a
 * symbolic link, so no request can leave the share. A guest may know more
 * files than a process can hold, so an idle one may have to be found again by
 * its name.
 */

#include "qemu/osdep.h"
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include "share.h"

#define MAX_IDLE_FDS    4096
#define MAX_DEPTH       4096

/* Of all shares, as the limit on descriptors is the process's */
static QTAILQ_HEAD(, ShareNode) idle = QTAILQ_HEAD_INITIALIZER(idle);
static size_t num_idle;

const char *share_fd_path(char *buf, int fd)
{
    sprintf(buf, "/proc/self/fd/%d", fd);
    return buf;
}

/* For each of idle nodes, open nodes, handles and locks. QEMU has the rest. */
size_t share_fd_quota(void)
{
    static struct rlimit limit;

    if (!limit.rlim_cur) {
        getrlimit(RLIMIT_NOFILE, &limit);
    }
    return limit.rlim_cur / 5;
}

int share_statx(int fd, const char *name, struct statx *st)
{
    return share_result(statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
                              STATX_BASIC_STATS | STATX_BTIME, st));
}

ShareIdentity share_identity(const struct statx *st)
{
    return (ShareIdentity) {
        .dev = makedev(st->stx_dev_major, st->stx_dev_minor),
        .ino = st->stx_ino,
        .birth = !(st->stx_mask & STATX_BTIME) ? 0 :
                 (uint64_t)st->stx_btime.tv_sec << 30 | st->stx_btime.tv_nsec,
    };
}

/*
 * The guest has checked permissions, and its root may do what a mode forbids.
 * After an EACCES, this returns whether the call is worth repeating.
 */
bool share_borrow(Share *s, ShareLoan *loan, ShareNode *node)
{
    mode_t rights = node->type == S_IFDIR ? S_IRWXU : S_IRUSR | S_IWUSR;
    struct stat st;

    if (errno != EACCES || s->readonly ||
        loan->count == ARRAY_SIZE(loan->files)) {
        return false;
    }
    if (fstat(node->fd, &st) || (st.st_mode & rights) == rights ||
        chmod(SHARE_FD_PATH(node->fd), st.st_mode | rights)) {
        errno = EACCES;
        return false;
    }
    loan->files[loan->count].fd = node->fd;
    loan->files[loan->count++].mode = st.st_mode;
    return true;
}

void share_repay(ShareLoan *loan)
{
    for (int i = loan->count - 1; i >= 0; i--) {
        chmod(SHARE_FD_PATH(loan->files[i].fd), loan->files[i].mode);
    }
}

static void leave_idle(ShareNode *node)
{
    if (QTAILQ_IN_USE(node, idle)) {
        QTAILQ_REMOVE(&idle, node, idle);
        num_idle--;
    }
}

void share_node_touch(ShareNode *node)
{
    leave_idle(node);
    if (node->fd >= 0 && node->id != FUSE_ROOT_ID && !node->handles) {
        QTAILQ_INSERT_TAIL(&idle, node, idle);
        num_idle++;
    }
}

static void set_fd(ShareNode *node, int fd)
{
    if (node->fd >= 0) {
        close(node->fd);
    }
    node->fd = fd;
    share_node_touch(node);
}

/* Between requests, so that a handler's descriptors stay open */
void share_nodes_trim(void)
{
    while (num_idle > MIN(MAX_IDLE_FDS, share_fd_quota())) {
        set_fd(QTAILQ_FIRST(&idle), -1);
    }
}

static guint inode_hash(gconstpointer key)
{
    return g_int64_hash(&((const ShareNode *)key)->identity.ino);
}

static gboolean inode_equal(gconstpointer one, gconstpointer other)
{
    const ShareNode *a = one, *b = other;

    return a->identity.dev == b->identity.dev &&
           a->identity.ino == b->identity.ino;
}

static guint name_hash(gconstpointer key)
{
    const ShareNode *node = key;

    return g_direct_hash(node->parent) ^ g_str_hash(node->name);
}

static gboolean name_equal(gconstpointer one, gconstpointer other)
{
    const ShareNode *a = one, *b = other;

    return a->parent == b->parent && g_str_equal(a->name, b->name);
}

static void node_free(gpointer opaque)
{
    ShareNode *node = opaque;

    set_fd(node, -1);
    g_free(node->name);
    g_free(node);
}

ShareNode *share_node_add(Share *s, uint64_t id, ShareIdentity identity,
                          uint32_t type, ShareNode *parent, const char *name)
{
    ShareNode *node = g_new(ShareNode, 1);

    *node = (ShareNode) {
        .id = id, .identity = identity, .type = type, .parent = parent,
        .name = g_strdup(name), .fd = -1,
    };
    if (parent) {
        parent->children++;
    }
    g_hash_table_insert(s->nodes, &node->id, node);
    g_hash_table_add(s->known, node);
    return node;
}

/* Frees the node if nothing refers to it */
void share_node_put(Share *s, ShareNode *node)
{
    while (node && node != s->root &&
           !node->lookups && !node->children && !node->handles) {
        ShareNode *parent = node->parent;

        if (g_hash_table_lookup(s->known, node) == node) {
            g_hash_table_remove(s->known, node);
        }
        g_hash_table_remove(s->nodes, &node->id);
        if (parent) {
            parent->children--;
        }
        node = parent;
    }
}

static void move(Share *s, ShareNode *node, ShareNode *parent, const char *name)
{
    ShareNode *old = node->parent;

    if (old == parent && g_str_equal(node->name, name)) {
        return;
    }
    /* Renames that we did not see can make a directory its own ancestor */
    for (ShareNode *above = parent; above; above = above->parent) {
        if (above == node) {
            return;
        }
    }
    g_free(node->name);
    node->name = g_strdup(name);
    node->parent = parent;
    parent->children++;
    if (old) {
        old->children--;
        share_node_put(s, old);
    }
}

static bool is_same_file(Share *s, ShareNode *node, const struct statx *st)
{
    ShareIdentity identity = share_identity(st);

    return node->type == (st->stx_mode & S_IFMT) &&
           (s->readonly ||
            !memcmp(&node->identity, &identity, sizeof(identity)));
}

/* Takes an O_PATH descriptor. The caller keeps the node, or puts it. */
int share_node_adopt(Share *s, int fd, ShareNode *parent, const char *name,
                     ShareNode **found)
{
    ShareNode key = { .parent = parent, .name = (char *)name }, *node;
    struct statx st;
    int ret = share_statx(fd, "", &st);

    if (ret < 0 || g_hash_table_size(s->nodes) >= SHARE_MAX_NODES) {
        close(fd);
        return ret ?: -ENOMEM;
    }
    key.identity = share_identity(&st);
    node = g_hash_table_lookup(s->known, &key);
    /* No other file can take the number of an inode that is held */
    if (!node || !((node->fd >= 0 && !s->readonly) ||
                   is_same_file(s, node, &st))) {
        node = share_node_add(s, ++s->last_id, key.identity,
                              st.stx_mode & S_IFMT, parent, name);
    } else if (parent && node != s->root) {
        move(s, node, parent, name);
    }
    if (node->fd < 0) {
        set_fd(node, fd);
    } else {
        share_node_touch(node);
        close(fd);
    }
    *found = node;
    return 0;
}

static int open_child(Share *s, ShareNode *parent, const char *name)
{
    g_auto(ShareLoan) loan = { 0 };
    struct statfs fs;
    int fd;

    /* QEMU's own memory is in there. Only such file systems have major 0. */
    if (!major(parent->identity.dev) && !fstatfs(parent->fd, &fs) &&
        fs.f_type == PROC_SUPER_MAGIC) {
        return -ENOENT;
    }
    do {
        fd = openat(parent->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    } while (fd < 0 && share_borrow(s, &loan, parent));
    return fd < 0 ? -errno : fd;
}

int share_node_find(Share *s, ShareNode *parent, const char *name,
                    ShareNode **node)
{
    int fd = open_child(s, parent, name);

    return fd < 0 ? fd : share_node_adopt(s, fd, parent, name, node);
}

/* ESTALE has the guest look its path up again */
static int find_again(Share *s, ShareNode *node)
{
    int fd = open_child(s, node->parent, node->name);
    struct statx st;

    if (fd < 0) {
        return fd == -ENOENT && !s->readonly ? -ESTALE : fd;
    }
    if (share_statx(fd, "", &st) || !is_same_file(s, node, &st)) {
        close(fd);
        return -ESTALE;
    }
    node->identity = share_identity(&st);
    set_fd(node, fd);
    return 0;
}

int share_node_fd(Share *s, ShareNode *node)
{
    g_autoptr(GPtrArray) evicted = g_ptr_array_new();

    for (ShareNode *above = node; above->fd < 0; above = above->parent) {
        if (!above->parent || evicted->len == MAX_DEPTH) {
            return -ESTALE;
        }
        g_ptr_array_add(evicted, above);
    }
    for (int i = evicted->len - 1; i >= 0; i--) {
        int ret = find_again(s, evicted->pdata[i]);

        if (ret < 0) {
            return ret;
        }
    }
    share_node_touch(node);
    return node->fd;
}

/*
 * Lets a read-only node stand for whatever has its name now: an overlay above
 * it cannot cope with a new node. One that is open stays as it is, or a running
 * program would get the pages of another.
 */
int share_node_refresh(Share *s, ShareNode *node)
{
    int ret;

    if (!s->readonly || node->handles || !node->parent) {
        return 0;
    }
    ret = share_node_fd(s, node->parent);
    return ret < 0 ? ret : find_again(s, node);
}

/* Opening a FIFO or a device would act on the host */
int share_node_open(Share *s, ShareNode *node, int access)
{
    g_auto(ShareLoan) loan = { 0 };
    int fd;

    if (node->type != S_IFREG && node->type != S_IFDIR) {
        return -ENXIO;
    }
    do {
        fd = open(SHARE_FD_PATH(node->fd), access | O_NONBLOCK | O_CLOEXEC);
    } while (fd < 0 && share_borrow(s, &loan, node));
    return fd < 0 ? -errno : fd;
}

int share_nodes_init(Share *s, const char *path)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), ret;

    if (fd < 0) {
        return -errno;
    }
    s->nodes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
                                     node_free);
    s->known = s->readonly ? g_hash_table_new(name_hash, name_equal)
                           : g_hash_table_new(inode_hash, inode_equal);
    s->last_id = FUSE_ROOT_ID - 1;
    ret = share_node_adopt(s, fd, NULL, "", &s->root);
    if (ret < 0) {
        share_nodes_cleanup(s);
    }
    return ret;
}

/* There must be no handles */
void share_nodes_reset(Share *s)
{
    g_hash_table_steal(s->nodes, &s->root->id);
    g_hash_table_remove_all(s->known);
    g_hash_table_remove_all(s->nodes);
    g_hash_table_insert(s->nodes, &s->root->id, s->root);
    g_hash_table_add(s->known, s->root);
    s->root->children = 0;
}

void share_nodes_cleanup(Share *s)
{
    g_hash_table_destroy(s->known);
    g_hash_table_destroy(s->nodes);
}
