/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: open files, and their contents
 */

#include "qemu/osdep.h"
#include "block/thread-pool.h"
#include "share.h"

/* An fsync in a worker, which may outlive its request */
struct ShareSync {
    Share *share;               /* NULL once it has been abandoned */
    int fd;
    bool data_only, done;
    int result;
};

/* Of all shares. A sync has a descriptor too. */
static size_t num_handles;

ShareHandle *share_handle_add(Share *s, uint64_t id, ShareNode *node,
                              uint32_t access, int fd)
{
    ShareHandle *handle = g_new(ShareHandle, 1);

    *handle = (ShareHandle) {
        .id = id, .node = node, .access = access, .fd = fd,
    };
    g_hash_table_insert(s->handles, &handle->id, handle);
    num_handles++;
    node->handles++;
    node->mappers += access == O_RDWR;
    share_node_touch(node);
    return handle;
}

/* The handle must have left the table */
static void handle_free(Share *s, ShareHandle *handle)
{
    ShareNode *node = handle->node;

    share_locks_release(handle);
    if (handle->access == O_RDWR && !--node->mappers) {
        share_twins_clear(s, node, 0, UINT64_MAX);
    }
    if (handle->fd >= 0) {
        close(handle->fd);
    }
    g_clear_pointer(&handle->listing, g_ptr_array_unref);
    g_free(handle);
    num_handles--;
    node->handles--;
    share_node_touch(node);
    share_node_put(s, node);
}

static gboolean drop_handle(gpointer id, gpointer handle, gpointer s)
{
    handle_free(s, handle);
    return true;
}

void share_handles_reset(Share *s)
{
    g_hash_table_foreach_remove(s->handles, drop_handle, s);
}

int share_handle_fd(Share *s, ShareHandle *handle)
{
    if (handle->fd < 0) {
        int fd = share_node_open(s, handle->node, handle->access);

        if (fd < 0) {
            return fd;
        }
        handle->fd = fd;
    }
    return handle->fd;
}

static uint32_t caching(Share *s, ShareNode *node, int fd)
{
    uint64_t before = node->version;
    struct statx st;

    if (node->type == S_IFDIR) {
        return 0;
    }
    if (!s->readonly) {
        return FOPEN_DIRECT_IO;
    }
    if (share_statx(fd, "", &st)) {
        return FOPEN_NOFLUSH;
    }
    node->version = ((uint64_t)st.stx_ctime.tv_sec << 30 |
                     st.stx_ctime.tv_nsec) ^ st.stx_ino << 32;
    return FOPEN_NOFLUSH | (node->version == before ? FOPEN_KEEP_CACHE : 0);
}

int share_open_node(Share *s, ShareNode *node, uint32_t flags,
                    struct fuse_open_out *out)
{
    uint32_t access = flags & O_ACCMODE;
    int fd;

    if (s->readonly && access != O_RDONLY) {
        return -EROFS;
    }
    if (num_handles >= share_fd_quota()) {
        return -ENFILE;
    }
    fd = share_node_open(s, node, access);
    if (fd < 0) {
        return fd;
    }
    *out = (struct fuse_open_out) {
        .fh = share_handle_add(s, ++s->last_id, node, access, fd)->id,
        .open_flags = caching(s, node, fd),
    };
    return 0;
}

/* Also FUSE_OPENDIR */
int share_open(Share *s, ShareRequest *req)
{
    const struct fuse_open_in *in = req->arg;
    struct fuse_open_out out;

    return share_open_node(s, req->node, in->flags, &out) ?:
           share_reply(req, &out, sizeof(out));
}

/* Also FUSE_RELEASEDIR */
int share_release(Share *s, ShareRequest *req)
{
    g_hash_table_remove(s->handles, &req->handle->id);
    handle_free(s, req->handle);
    return 0;
}

int share_read(Share *s, ShareRequest *req)
{
    const struct fuse_read_in *in = req->arg;
    g_autofree struct iovec *iov = g_new(struct iovec, req->elem.in_num);
    unsigned count = iov_copy(iov, req->elem.in_num, req->elem.in_sg,
                              req->elem.in_num, sizeof(struct fuse_out_header),
                              MIN(in->size, SHARE_MAX_IO));
    ssize_t len = RETRY_ON_EINTR(preadv(req->handle->fd, iov, count,
                                        in->offset));

    if (len < 0) {
        return -errno;
    }
    /* Only the page cache reads for no process */
    if (req->node->mappers && !(in->read_flags & FUSE_READ_LOCKOWNER)) {
        share_twins_keep(s, req->node, in->offset, iov, count, len);
    }
    req->reply_len = len;
    if (lockstep_enabled()) {
        share_seeded_was_read(s, req);
    }
    return 0;
}

/* The guest leaves this to us when a write goes past its cache */
static int clear_set_id(Share *s, ShareNode *node)
{
    struct fuse_attr attr;
    int ret = share_get_attr(s, node, &attr);
    uint32_t bits = S_ISUID | (!ret && attr.mode & S_IXGRP ? S_ISGID : 0);

    if (ret < 0 || !(attr.mode & bits)) {
        return ret;
    }
    attr.mode &= ~bits;
    return share_set_attr(s, node, &attr);
}

/* Only the host knows where the file ends */
static ssize_t write_direct(int fd, const struct fuse_write_in *in,
                            const struct iovec *iov, unsigned count)
{
    int flags = (in->flags & O_APPEND ? RWF_APPEND : 0) |
                (in->flags & O_DSYNC ? RWF_DSYNC : 0) |
                ((in->flags & O_SYNC) == O_SYNC ? RWF_SYNC : 0);
    ssize_t len = RETRY_ON_EINTR(pwritev2(fd, iov, count, in->offset, flags));

    return len < 0 ? -errno : len;
}

int share_write(Share *s, ShareRequest *req)
{
    const struct fuse_write_in *in = req->arg;
    g_autofree struct iovec *iov = g_new(struct iovec, req->elem.out_num);
    unsigned count = iov_copy(iov, req->elem.out_num, req->elem.out_sg,
                              req->elem.out_num, sizeof(req->in) + sizeof(*in),
                              MIN(in->size, SHARE_MAX_IO));
    ssize_t len = in->write_flags & FUSE_WRITE_KILL_SUIDGID ?
                  clear_set_id(s, req->node) : 0;

    if (lockstep_enabled()) {
        uint64_t hash = share_seeded_hash(iov, count, 0, SHARE_MAX_IO);

        lockstep_digest(&hash, sizeof(hash));
        share_seeded_touch(req->node, false);
    }
    if (!len) {
        len = in->write_flags & FUSE_WRITE_CACHE ?
              share_twins_write(s, req->handle, in->offset, iov, count) :
              write_direct(req->handle->fd, in, iov, count);
    }
    return len < 0 ? len : share_reply(req, &(struct fuse_write_out) {
        .size = len,
    }, sizeof(struct fuse_write_out));
}

static int sync_in_worker(void *opaque)
{
    ShareSync *sync = opaque;

    return share_result(sync->data_only ? fdatasync(sync->fd)
                                        : fsync(sync->fd));
}

static void sync_done(void *opaque, int ret)
{
    ShareSync *sync = opaque;

    close(sync->fd);
    num_handles--;
    if (!sync->share) {
        g_free(sync);
        return;
    }
    sync->done = true;
    sync->result = ret;
    timer_mod(sync->share->retry, 0);
}

void share_sync_abandon(ShareRequest *req)
{
    ShareSync *sync = g_steal_pointer(&req->sync);

    if (sync && !sync->done) {
        sync->share = NULL;
    } else {
        g_free(sync);
    }
}

/* Also FUSE_FSYNCDIR. It can take seconds, which the BQL must not. */
int share_fsync(Share *s, ShareRequest *req)
{
    const struct fuse_fsync_in *in = req->arg;
    int fd;

    if (req->sync) {
        return req->sync->done ? req->sync->result : SHARE_WAIT;
    }
    if (num_handles >= share_fd_quota() + SHARE_QUEUE_SIZE) {
        return -ENFILE;
    }
    fd = qemu_dup(req->handle->fd);
    if (fd < 0) {
        return -errno;
    }
    num_handles++;
    req->sync = g_new(ShareSync, 1);
    *req->sync = (ShareSync) {
        .share = s, .fd = fd,
        .data_only = in->fsync_flags & FUSE_FSYNC_FDATASYNC,
    };
    thread_pool_submit_aio(sync_in_worker, req->sync, sync_done, req->sync);
    return SHARE_WAIT;
}

int share_fallocate(Share *s, ShareRequest *req)
{
    const struct fuse_fallocate_in *in = req->arg;

    if (fallocate(req->handle->fd, in->mode, in->offset, in->length)) {
        return -errno;
    }
    share_seeded_touch(req->node, false);
    if (in->mode & ~FALLOC_FL_KEEP_SIZE) {
        share_twins_clear(s, req->node, in->offset, in->offset + in->length);
    }
    return 0;
}

int share_lseek(Share *s, ShareRequest *req)
{
    const struct fuse_lseek_in *in = req->arg;
    off_t offset = lseek(req->handle->fd, in->offset, in->whence);

    return offset < 0 ? -errno : share_reply(req, &(struct fuse_lseek_out) {
        .offset = offset,
    }, sizeof(struct fuse_lseek_out));
}
