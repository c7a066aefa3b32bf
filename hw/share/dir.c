/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: finding, making, removing and listing names
 */

#include "qemu/osdep.h"
#include <dirent.h>
#include "share.h"

#define FOR_EVER        UINT32_MAX      /* seconds */
#define MAX_RACES       100

/* Gives the guest a reference to the node, or else puts it */
static int reply_entry(Share *s, ShareRequest *req, ShareNode *node, int ret)
{
    struct fuse_entry_out out = {
        .nodeid = node->id,
        .entry_valid = s->readonly ? FOR_EVER : 0,
        .attr_valid = s->readonly,
    };

    ret = ret ?: share_get_attr(s, node, &out.attr);
    if (ret < 0) {
        share_node_put(s, node);
        return ret;
    }
    node->lookups++;
    return share_reply(req, &out, sizeof(out));
}

int share_lookup(Share *s, ShareRequest *req)
{
    ShareNode *node;
    int ret = share_node_find(s, req->node, req->name, &node);

    if (lockstep_enabled()) {
        share_seeded_looked_up(s, req, ret ? NULL : node);
    }
    return ret ?: reply_entry(s, req, node, 0);
}

int share_readlink(Share *s, ShareRequest *req)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(req->node->fd, "", target, sizeof(target));

    return len < 0 ? -errno : share_reply(req, target, len);
}

/* Gives a new file its owner, and what QEMU's umask took from its mode */
static int initialize(Share *s, ShareRequest *req, ShareNode *node,
                      uint32_t mode, uint32_t rdev)
{
    struct fuse_attr dir, attr = {
        .uid = req->in.uid, .gid = req->in.gid, .mode = mode, .rdev = rdev,
    };
    int ret = share_get_attr(s, req->node, &dir);

    share_seeded_touch(node, true);
    if (!ret && dir.mode & S_ISGID) {
        attr.gid = dir.gid;
        attr.mode |= S_ISDIR(mode) ? S_ISGID : 0;
    }
    return ret ?: share_set_attr(s, node, &attr);
}

static int make_on_host(ShareRequest *req, uint32_t mode)
{
    int dir = req->node->fd;

    switch (mode & S_IFMT) {
    case S_IFDIR:
        return mkdirat(dir, req->name, share_host_mode(mode));
    case S_IFLNK:
        return symlinkat(req->name2, dir, req->name);
    case S_IFIFO:
    case S_IFSOCK:
        return mknodat(dir, req->name, (mode & S_IFMT) | share_host_mode(mode),
                       0);
    default:
        return mknodat(dir, req->name, S_IFREG | share_host_mode(mode), 0);
    }
}

static int make(Share *s, ShareRequest *req, uint32_t mode)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    do {
        ret = make_on_host(req, mode);
    } while (ret < 0 && share_borrow(s, &loan, req->node));
    return share_result(ret);
}

static int make_and_reply(Share *s, ShareRequest *req, uint32_t mode,
                          uint32_t rdev)
{
    ShareNode *node;

    return make(s, req, mode) ?:
           share_node_find(s, req->node, req->name, &node) ?:
           reply_entry(s, req, node, initialize(s, req, node, mode, rdev));
}

int share_mknod(Share *s, ShareRequest *req)
{
    const struct fuse_mknod_in *in = req->arg;

    return S_ISLNK(in->mode) ? -EINVAL
                             : make_and_reply(s, req, in->mode, in->rdev);
}

int share_mkdir(Share *s, ShareRequest *req)
{
    const struct fuse_mkdir_in *in = req->arg;

    return make_and_reply(s, req, S_IFDIR | (in->mode & ALLPERMS), 0);
}

int share_symlink(Share *s, ShareRequest *req)
{
    return make_and_reply(s, req, S_IFLNK | ACCESSPERMS, 0);
}

static int other_node(Share *s, uint64_t id, ShareNode **node)
{
    int fd;

    *node = g_hash_table_lookup(s->nodes, &id);
    fd = *node ? share_node_fd(s, *node) : -ESTALE;
    return MIN(fd, 0);
}

static int link_on_host(Share *s, ShareRequest *req, ShareNode *node)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    do {
        ret = linkat(AT_FDCWD, SHARE_FD_PATH(node->fd), req->node->fd,
                     req->name, AT_SYMLINK_FOLLOW);
    } while (ret < 0 && share_borrow(s, &loan, req->node));
    return share_result(ret);
}

int share_link(Share *s, ShareRequest *req)
{
    const struct fuse_link_in *in = req->arg;
    ShareNode *node;

    /* From here on, the old name's file can change by way of the new */
    return other_node(s, in->oldnodeid, &node) ?:
           share_seeded_change(s, node, NULL) ?:
           link_on_host(s, req, node) ?: share_lookup(s, req);
}

/* The node is taken from the new file itself, as its name may go at once */
static int create_file(Share *s, ShareRequest *req, uint32_t mode,
                       ShareNode **node)
{
    const struct fuse_create_in *in = req->arg;
    g_auto(ShareLoan) loan = { 0 };
    int flags = req->name ? O_CREAT | O_EXCL : O_TMPFILE | (in->flags & O_EXCL);
    int fd, path;

    do {
        fd = openat(req->node->fd, req->name ?: ".", flags | O_RDWR | O_CLOEXEC,
                    share_host_mode(mode));
    } while (fd < 0 && share_borrow(s, &loan, req->node));
    if (fd < 0) {
        return -errno;
    }
    path = open(SHARE_FD_PATH(fd), O_PATH | O_CLOEXEC);
    path = path < 0 ? -errno : path;
    close(fd);
    return path < 0 ? path : share_node_adopt(s, path,
                                              req->name ? req->node : NULL,
                                              req->name ?: "", node);
}

/* Since the guest found the name free, others may have taken it, and left it */
static int create_or_find(Share *s, ShareRequest *req, uint32_t mode,
                          ShareNode **node, bool *is_new)
{
    const struct fuse_create_in *in = req->arg;

    for (int i = 0; i < MAX_RACES; i++) {
        int ret = create_file(s, req, mode, node);

        *is_new = !ret;
        if (ret != -EEXIST || in->flags & O_EXCL || !req->name) {
            return ret;
        }
        ret = share_node_find(s, req->node, req->name, node);
        if (ret != -ENOENT) {
            return ret;
        }
    }
    return -ESTALE;
}

/* Also FUSE_TMPFILE, which has no name */
int share_create(Share *s, ShareRequest *req)
{
    const struct fuse_create_in *in = req->arg;
    uint32_t mode = S_IFREG | (in->mode & ALLPERMS);
    struct fuse_open_out out;
    ShareNode *node;
    bool is_new;
    int ret = create_or_find(s, req, mode, &node, &is_new);

    if (ret < 0) {
        return ret;
    }
    if (is_new) {
        ret = initialize(s, req, node, mode, 0);
    } else if (node->type != S_IFREG) {
        ret = -ESTALE;
    } else if (in->flags & O_TRUNC) {
        ret = share_truncate(s, node, 0);
    }
    ret = reply_entry(s, req, node, ret);
    if (ret < 0) {
        return ret;
    }
    ret = share_open_node(s, node, in->flags, &out);
    if (ret < 0) {
        node->lookups--;
        share_node_put(s, node);
        return ret;
    }
    return share_reply(req, &out, sizeof(out));
}

/* Also FUSE_RMDIR */
int share_unlink(Share *s, ShareRequest *req)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    share_override_forget(s, req->node, req->name);
    do {
        ret = unlinkat(req->node->fd, req->name,
                       req->in.opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0);
    } while (ret < 0 && share_borrow(s, &loan, req->node));
    return share_result(ret);
}

/* A directory that gets another parent is written to, for its ".." */
static int rename_on_host(Share *s, ShareRequest *req, ShareNode *node,
                          ShareNode *to, uint32_t flags)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    do {
        ret = renameat2(req->node->fd, req->name, to->fd, req->name2, flags);
    } while (ret < 0 && (share_borrow(s, &loan, req->node) ||
                         share_borrow(s, &loan, to) ||
                         share_borrow(s, &loan, node)));
    return share_result(ret);
}

static void note_name(Share *s, ShareNode *dir, const char *name)
{
    ShareNode *node;

    if (!share_node_find(s, dir, name, &node)) {
        share_node_put(s, node);
    }
}

static int rename_to(Share *s, ShareRequest *req, ShareNode *to, uint32_t flags)
{
    ShareNode *node;
    int ret = share_seeded_change(s, to, req->name2) ?:
              share_node_find(s, req->node, req->name, &node);

    if (ret < 0) {
        return ret;
    }
    ret = rename_on_host(s, req, node, to, flags);
    share_node_put(s, node);
    if (!ret) {
        note_name(s, to, req->name2);
        note_name(s, req->node, req->name);
    }
    return ret;
}

/* Also FUSE_RENAME2, whose argument begins alike */
int share_rename(Share *s, ShareRequest *req)
{
    const struct fuse_rename2_in *in = req->arg;
    uint32_t flags = req->in.opcode == FUSE_RENAME2 ? in->flags : 0;
    ShareNode *to;
    int ret = flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL :
              other_node(s, in->newdir, &to);

    if (ret < 0) {
        return ret;
    }
    /* Finding a file under another name may let go of its old directory */
    to->lookups++;
    ret = rename_to(s, req, to, flags);
    to->lookups--;
    share_node_put(s, to);
    return ret;
}

bool share_reply_dirent(ShareRequest *req, uint64_t ino, uint64_t next,
                        uint32_t type, const char *name)
{
    static const char padding[sizeof(uint64_t)];
    const struct fuse_read_in *in = req->arg;
    struct fuse_dirent out = { ino, next, strlen(name), type };

    if (req->reply_len + FUSE_DIRENT_SIZE(&out) > MIN(in->size, SHARE_MAX_IO)) {
        return false;
    }
    share_reply(req, &out, FUSE_NAME_OFFSET);
    share_reply(req, name, out.namelen);
    share_reply(req, padding, -out.namelen % sizeof(padding));
    return true;
}

/* The offsets are the host's own, so nothing is kept between requests */
static int read_host_dir(Share *s, ShareRequest *req)
{
    const struct fuse_read_in *in = req->arg;
    size_t room = MIN(in->size, SHARE_MAX_IO);
    g_autofree char *entries = g_malloc(room + 1);
    int fd = req->handle->fd;
    ssize_t len;

    if (lseek(fd, in->offset, SEEK_SET) < 0) {
        return -errno;
    }
    len = getdents64(fd, entries, room);
    for (ssize_t at = 0; at < len;) {
        const struct dirent64 *host = (void *)(entries + at);

        if (!share_reply_dirent(req, share_ino(s, req->node->identity.dev,
                                               host->d_ino),
                                host->d_off, host->d_type, host->d_name)) {
            break;
        }
        at += host->d_reclen;
    }
    return share_result(len);
}

int share_readdir(Share *s, ShareRequest *req)
{
    int ret;

    if (!lockstep_enabled()) {
        return read_host_dir(s, req);
    }
    ret = share_seeded_readdir(s, req);
    if (!ret) {
        share_seeded_was_read(s, req);
    }
    return ret;
}
