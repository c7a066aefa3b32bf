/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: checking a FUSE request, and finding its handler
 *
 * FUSE has the guest's byte order and open flags, and these must be the host's.
 */

#include "qemu/osdep.h"
#include <linux/limits.h>
#include <sys/vfs.h>
#include "qapi/error.h"
#include "qemu/log.h"
#include "qemu/memfd.h"
#include "share.h"

#define MINOR_VERSION   39      /* the first to map files that bypass caches */
#define MAX_ARGS        (XATTR_SIZE_MAX + 2 * PATH_MAX)

enum {
    NODE = 1 << 0,              /* needs the node's descriptor */
    HANDLE = 1 << 1,            /* the argument begins with a handle */
    OPEN = 1 << 2,              /* needs the handle's descriptor */
    FILE_IO = NODE | HANDLE | OPEN,
    CHANGES = 1 << 3,
    NAME = 1 << 4,              /* of an entry in the node */
    STRING = 1 << 5,
    NAME2 = 1 << 6,
    STRING2 = 1 << 7,
    PAYLOAD = 1 << 8,           /* the rest stays in the guest's memory */
};

typedef struct Operation {
    ShareHandler *handler;
    unsigned flags;
    size_t arg_size;
} Operation;

bool share_init(Share *s, const char *path, Error **errp)
{
    int ret = share_nodes_init(s, path);

    if (ret < 0) {
        error_setg_errno(errp, -ret, "cannot share %s", path);
        return false;
    }
    s->scratch_fd = qemu_memfd_create("virtio-share", SHARE_PAGE, false, 0, 0,
                                      errp);
    if (s->scratch_fd < 0) {
        share_nodes_cleanup(s);
        return false;
    }
    s->handles = g_hash_table_new(g_int64_hash, g_int64_equal);
    s->overrides = share_overrides_new();
    QTAILQ_INIT(&s->twins);
    QTAILQ_INIT(&s->waiting);
    return true;
}

void share_reset(Share *s)
{
    share_handles_reset(s);
    share_nodes_reset(s);
    s->last_waiter = s->last_waiter_ms = 0;
}

void share_cleanup(Share *s)
{
    share_reset(s);
    share_nodes_cleanup(s);
    g_hash_table_destroy(s->handles);
    g_hash_table_destroy(s->overrides);
    close(s->scratch_fd);
}

static int do_init(Share *s, ShareRequest *req)
{
    const struct fuse_init_in *in = req->arg;
    uint64_t flags = FUSE_INIT_EXT | FUSE_ASYNC_READ | FUSE_BIG_WRITES |
                     FUSE_MAX_PAGES | FUSE_PARALLEL_DIROPS |
                     FUSE_AUTO_INVAL_DATA | FUSE_DIRECT_IO_ALLOW_MMAP |
                     (s->readonly ? 0 : FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS);
    struct fuse_init_out out = {
        .major = FUSE_KERNEL_VERSION,
        .minor = MINOR_VERSION,
        .max_readahead = in->max_readahead,
        .flags = flags,
        .flags2 = flags >> 32,
        .max_write = SHARE_MAX_IO,
        .max_pages = SHARE_MAX_IO / SHARE_PAGE,
        .time_gran = 1,
    };

    if (in->major != FUSE_KERNEL_VERSION || in->minor < MINOR_VERSION) {
        qemu_log_mask(LOG_GUEST_ERROR, "virtio-share: FUSE %u.%u is too old\n",
                      in->major, in->minor);
        return -EPROTO;
    }
    share_reset(s);
    return share_reply(req, &out, sizeof(out));
}

static int do_destroy(Share *s, ShareRequest *req)
{
    share_reset(s);
    return 0;
}

static int do_forget(Share *s, ShareRequest *req)
{
    const struct fuse_forget_in *in = req->arg;
    ShareNode *node = g_hash_table_lookup(s->nodes, &req->in.nodeid);

    if (node) {
        node->lookups -= MIN(in->nlookup, node->lookups);
        share_node_put(s, node);
    }
    return 0;
}

static int do_statfs(Share *s, ShareRequest *req)
{
    struct fuse_statfs_out out;
    struct statfs fs;

    if (fstatfs(req->node->fd, &fs)) {
        return -errno;
    }
    out.st = (struct fuse_kstatfs) {
        .blocks = fs.f_blocks, .bfree = fs.f_bfree, .bavail = fs.f_bavail,
        .files = fs.f_files, .ffree = fs.f_ffree, .bsize = fs.f_bsize,
        .namelen = fs.f_namelen, .frsize = fs.f_frsize,
    };
    if (lockstep_enabled()) {
        out.st = share_seeded_statfs();
    }
    return share_reply(req, &out, sizeof(out));
}

#define ARG(name) sizeof(struct fuse_##name##_in)
#define MAKES (NODE | CHANGES | NAME)

static const Operation operations[] = {
    [FUSE_INIT] = { do_init, 0, offsetof(struct fuse_init_in, flags2) },
    [FUSE_DESTROY] = { do_destroy, 0, 0 },
    [FUSE_FORGET] = { do_forget, 0, ARG(forget) },
    [FUSE_STATFS] = { do_statfs, NODE, 0 },
    [FUSE_GETATTR] = { share_getattr, NODE, 0 },
    [FUSE_SETATTR] = { share_setattr, NODE | CHANGES, ARG(setattr) },
    [FUSE_GETXATTR] = { share_getxattr, NODE | STRING, ARG(getxattr) },
    [FUSE_LISTXATTR] = { share_listxattr, NODE, ARG(getxattr) },
    [FUSE_SETXATTR] = {
        share_setxattr, NODE | CHANGES | STRING, FUSE_COMPAT_SETXATTR_IN_SIZE,
    },
    [FUSE_REMOVEXATTR] = { share_removexattr, NODE | CHANGES | STRING, 0 },
    [FUSE_LOOKUP] = { share_lookup, NODE | NAME, 0 },
    [FUSE_READLINK] = { share_readlink, NODE, 0 },
    [FUSE_MKNOD] = { share_mknod, MAKES, ARG(mknod) },
    [FUSE_MKDIR] = { share_mkdir, MAKES, ARG(mkdir) },
    [FUSE_SYMLINK] = { share_symlink, MAKES | STRING2, 0 },
    [FUSE_LINK] = { share_link, MAKES, ARG(link) },
    [FUSE_CREATE] = { share_create, MAKES, ARG(create) },
    [FUSE_TMPFILE] = { share_create, NODE | CHANGES, ARG(create) },
    [FUSE_UNLINK] = { share_unlink, MAKES, 0 },
    [FUSE_RMDIR] = { share_unlink, MAKES, 0 },
    [FUSE_RENAME] = { share_rename, MAKES | NAME2, ARG(rename) },
    [FUSE_RENAME2] = { share_rename, MAKES | NAME2, ARG(rename2) },
    [FUSE_OPEN] = { share_open, NODE, ARG(open) },
    [FUSE_OPENDIR] = { share_open, NODE, ARG(open) },
    [FUSE_RELEASE] = { share_release, HANDLE, ARG(release) },
    [FUSE_RELEASEDIR] = { share_release, HANDLE, ARG(release) },
    [FUSE_READDIR] = { share_readdir, FILE_IO, ARG(read) },
    [FUSE_READ] = { share_read, FILE_IO, ARG(read) },
    [FUSE_WRITE] = { share_write, FILE_IO | CHANGES | PAYLOAD, ARG(write) },
    [FUSE_FALLOCATE] = { share_fallocate, FILE_IO | CHANGES, ARG(fallocate) },
    [FUSE_LSEEK] = { share_lseek, FILE_IO, ARG(lseek) },
    [FUSE_FSYNC] = { share_fsync, FILE_IO, ARG(fsync) },
    [FUSE_FSYNCDIR] = { share_fsync, FILE_IO, ARG(fsync) },
    [FUSE_FLUSH] = { share_flush, HANDLE, ARG(flush) },
    [FUSE_GETLK] = { share_getlk, FILE_IO, ARG(lk) },
    [FUSE_SETLK] = { share_setlk, FILE_IO | CHANGES, ARG(lk) },
    [FUSE_SETLKW] = { share_setlk, FILE_IO | CHANGES, ARG(lk) },
    [FUSE_IOCTL] = { share_ioctl, 0, ARG(ioctl) },
};

static bool take_string(ShareRequest *req, bool is_name, const char **string)
{
    size_t len = strnlen(req->rest, req->rest_len);

    if (len == req->rest_len) {
        return false;
    }
    *string = req->rest;
    req->rest += len + 1;
    req->rest_len -= len + 1;
    return !is_name || (len && !strchr(*string, '/') &&
                        strcmp(*string, ".") && strcmp(*string, ".."));
}

static bool parse(ShareRequest *req, const Operation *op, const char *args,
                  size_t len)
{
    if (len < op->arg_size) {
        return false;
    }
    req->arg = args;
    req->rest = args + op->arg_size;
    req->rest_len = len - op->arg_size;
    req->name = req->name2 = NULL;
    return (!(op->flags & (NAME | STRING)) ||
            take_string(req, op->flags & NAME, &req->name)) &&
           (!(op->flags & (NAME2 | STRING2)) ||
            take_string(req, op->flags & NAME2, &req->name2));
}

static int resolve(Share *s, ShareRequest *req, unsigned flags)
{
    int fd = 0;

    if (flags & HANDLE) {
        req->handle = g_hash_table_lookup(s->handles, req->arg);
        if (!req->handle) {
            return -EBADF;
        }
        req->node = req->handle->node;
    } else {
        req->node = g_hash_table_lookup(s->nodes, &req->in.nodeid);
    }
    if (flags & NODE) {
        fd = req->node ? share_node_fd(s, req->node) : -ESTALE;
    }
    if (fd >= 0 && flags & OPEN) {
        fd = share_handle_fd(s, req->handle);
    }
    return MIN(fd, 0);
}

/* A guest that has forgotten a directory may still name it in a request */
static int call(Share *s, ShareRequest *req, const Operation *op)
{
    ShareNode *node = req->node;
    int ret;

    if (!(op->flags & NODE)) {
        return op->handler(s, req);
    }
    node->lookups++;
    ret = !(op->flags & CHANGES) ? 0 :
          share_seeded_change(s, node, op->flags & NAME ? req->name : NULL);
    ret = ret ?: op->handler(s, req);
    node->lookups--;
    share_node_put(s, node);
    return ret;
}

static int dispatch(Share *s, ShareRequest *req)
{
    const struct iovec *iov = req->elem.out_sg;
    unsigned count = req->elem.out_num;
    g_autofree char *args = NULL;
    const Operation *op;
    size_t len;

    if (iov_to_buf(iov, count, 0, &req->in, sizeof(req->in)) !=
        sizeof(req->in)) {
        return -EINVAL;
    }
    if (req->in.opcode >= ARRAY_SIZE(operations) ||
        !operations[req->in.opcode].handler) {
        return -ENOSYS;
    }
    op = &operations[req->in.opcode];
    len = MIN(iov_size(iov, count) - sizeof(req->in),
              op->flags & PAYLOAD ? op->arg_size : MAX_ARGS);
    args = g_malloc(len + 1);
    iov_to_buf(iov, count, sizeof(req->in), args, len);
    if (!parse(req, op, args, len)) {
        qemu_log_mask(LOG_GUEST_ERROR, "virtio-share: malformed request %u\n",
                      req->in.opcode);
        return -EINVAL;
    }
    if (op->flags & CHANGES && s->readonly) {
        return -EROFS;
    }
    return resolve(s, req, op->flags) ?: call(s, req, op);
}

bool share_serve(Share *s, ShareRequest *req, size_t *len)
{
    struct fuse_out_header out;
    int ret;

    if (lockstep_enabled()) {
        lockstep_order();
    }
    req->reply_len = 0;
    ret = dispatch(s, req);
    share_nodes_trim();
    if (ret == SHARE_WAIT) {
        return false;
    }
    out = (struct fuse_out_header) {
        .len = sizeof(out) + (ret ? 0 : req->reply_len),
        .error = ret,
        .unique = req->in.unique,
    };
    *len = iov_from_buf(req->elem.in_sg, req->elem.in_num, 0, &out,
                        sizeof(out)) + req->reply_len;
    return true;
}
