/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: the guest's file locks, held as the host's
 *
 * Nothing here blocks. A request that has to wait is tried again by a timer.
 */

#include "qemu/osdep.h"
#include <sys/file.h>
#include "hw/share/virtio-share-abi.h"
#include "share.h"

#define RETRY_MS        2
#define ASK_MS          10
/* The rest of the queue is for the requests that will release the locks */
#define MAX_WAITERS     (SHARE_QUEUE_SIZE / 2)

/* A guest process's record locks on one file, as those of a descriptor */
typedef struct ShareLockOwner {
    uint64_t id;
    uint32_t pid;
    ShareHandle *handle;        /* through which it first locked */
    int fd;
    QLIST_ENTRY(ShareLockOwner) next;
} ShareLockOwner;

static size_t num_owners;       /* of all shares */

static ShareLockOwner *owner_find(ShareNode *node, uint64_t id)
{
    ShareLockOwner *owner;

    QLIST_FOREACH(owner, &node->lock_owners, next) {
        if (owner->id == id) {
            break;
        }
    }
    return owner;
}

static ShareLockOwner *owner_new(Share *s, ShareRequest *req)
{
    const struct fuse_lk_in *in = req->arg;
    ShareLockOwner *owner;
    int fd;

    if (num_owners >= share_fd_quota()) {
        return NULL;
    }
    /* It may take either kind of lock later, through another handle */
    fd = share_node_open(s, req->node, O_RDWR);
    if (fd < 0) {
        fd = share_node_open(s, req->node, req->handle->access);
    }
    if (fd < 0) {
        return NULL;
    }
    owner = g_new(ShareLockOwner, 1);
    *owner = (ShareLockOwner) {
        .id = in->owner, .pid = in->lk.pid, .handle = req->handle, .fd = fd,
    };
    QLIST_INSERT_HEAD(&req->node->lock_owners, owner, next);
    num_owners++;
    return owner;
}

static void owner_free(ShareLockOwner *owner)
{
    QLIST_REMOVE(owner, next);
    num_owners--;
    close(owner->fd);
    g_free(owner);
}

/* A process has closed a descriptor, and so loses its locks on the file */
int share_flush(Share *s, ShareRequest *req)
{
    const struct fuse_flush_in *in = req->arg;
    ShareLockOwner *owner = owner_find(req->node, in->lock_owner);

    if (owner) {
        owner_free(owner);
    }
    return 0;
}

/* Those of an open file description get no FUSE_FLUSH */
void share_locks_release(ShareHandle *handle)
{
    ShareLockOwner *owner, *after;

    QLIST_FOREACH_SAFE(owner, &handle->node->lock_owners, next, after) {
        if (owner->handle == handle) {
            owner_free(owner);
        }
    }
}

static struct flock to_host(const struct fuse_file_lock *lock)
{
    return (struct flock) {
        .l_type = lock->type,
        .l_whence = SEEK_SET,
        .l_start = lock->start,
        .l_len = lock->end >= INT64_MAX ? 0 : lock->end - lock->start + 1,
    };
}

/* The one who holds a lock is the one to whom it is no obstacle */
static uint32_t holder_pid(ShareNode *node, const struct flock *lock)
{
    ShareLockOwner *owner;

    QLIST_FOREACH(owner, &node->lock_owners, next) {
        struct flock seen = *lock;

        seen.l_type = F_WRLCK;
        seen.l_pid = 0;
        if (!fcntl(owner->fd, F_OFD_GETLK, &seen) && seen.l_type == F_UNLCK) {
            return owner->pid;
        }
    }
    return 0;
}

int share_getlk(Share *s, ShareRequest *req)
{
    const struct fuse_lk_in *in = req->arg;
    ShareLockOwner *owner = owner_find(req->node, in->owner);
    struct flock lock = to_host(&in->lk);
    struct fuse_lk_out out;

    if (fcntl(owner ? owner->fd : req->handle->fd, F_OFD_GETLK, &lock)) {
        return -errno;
    }
    out.lk = (struct fuse_file_lock) {
        .start = lock.l_start,
        .end = lock.l_len ? (uint64_t)lock.l_start + lock.l_len - 1 : INT64_MAX,
        .type = lock.l_type,
        .pid = lock.l_type == F_UNLCK ? 0 : holder_pid(req->node, &lock),
    };
    return share_reply(req, &out, sizeof(out));
}

static int try_flock(ShareHandle *handle, uint32_t type)
{
    int how = type == F_RDLCK ? LOCK_SH : type == F_WRLCK ? LOCK_EX : LOCK_UN;
    int ret = share_result(flock(handle->fd, how | LOCK_NB));

    handle->flocked = !ret && how != LOCK_UN;
    return ret;
}

static int try_record_lock(Share *s, ShareRequest *req)
{
    const struct fuse_lk_in *in = req->arg;
    ShareLockOwner *owner = owner_find(req->node, in->owner);
    struct flock lock = to_host(&in->lk);

    if (!owner && in->lk.type == F_UNLCK) {
        return 0;
    }
    owner = owner ?: owner_new(s, req);
    return owner ? share_result(fcntl(owner->fd, F_OFD_SETLK, &lock)) : -ENOLCK;
}

static bool waits_for_lock(const ShareRequest *req)
{
    return req->in.opcode == FUSE_SETLKW;
}

static int wait_for_lock(Share *s, ShareRequest *req)
{
    ShareRequest *other;
    int count = 0;

    if (req->interrupted) {
        return -EINTR;
    }
    if (!QTAILQ_IN_USE(req, next)) {
        QTAILQ_FOREACH(other, &s->waiting, next) {
            count += waits_for_lock(other);
        }
    }
    if (count >= MAX_WAITERS) {
        return -ENOLCK;
    }
    timer_mod_anticipate(s->retry,
                         qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL) + RETRY_MS);
    return SHARE_WAIT;
}

/* Also FUSE_SETLKW */
int share_setlk(Share *s, ShareRequest *req)
{
    const struct fuse_lk_in *in = req->arg;
    int ret = in->lk_flags & FUSE_LK_FLOCK ? try_flock(req->handle, in->lk.type)
                                           : try_record_lock(s, req);

    return ret == -EAGAIN && waits_for_lock(req) ? wait_for_lock(s, req) : ret;
}

static bool interrupt(Share *s, uint64_t unique)
{
    ShareRequest *req;

    QTAILQ_FOREACH(req, &s->waiting, next) {
        if (req->in.unique == unique && waits_for_lock(req) &&
            !req->interrupted) {
            req->interrupted = true;
            return true;
        }
    }
    return false;
}

/* They take turns, in the order in which they came */
static ShareRequest *next_waiter(Share *s)
{
    ShareRequest *req, *first = NULL;

    QTAILQ_FOREACH(req, &s->waiting, next) {
        if (waits_for_lock(req) && !req->interrupted) {
            if (req->in.unique > s->last_waiter) {
                return req;
            }
            first = first ?: req;
        }
    }
    return first;
}

int share_ioctl(Share *s, ShareRequest *req)
{
    const struct fuse_ioctl_in *in = req->arg;
    int64_t now = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);
    struct share_waiter waiter;
    ShareRequest *next;

    if (in->cmd != SHARE_IOC_NEXT_WAITER || req->rest_len < sizeof(waiter)) {
        return -ENOTTY;
    }
    if (req->in.uid) {
        return -EPERM;
    }
    memcpy(&waiter, req->rest, sizeof(waiter));
    /* A signal often goes to many, so the next is asked about at once */
    if (waiter.interrupted && interrupt(s, waiter.request)) {
        s->last_waiter_ms = now - ASK_MS;
    }
    next = next_waiter(s);
    if (!next || now - s->last_waiter_ms < ASK_MS) {
        return SHARE_WAIT;
    }
    s->last_waiter = next->in.unique;
    s->last_waiter_ms = now;
    waiter = (struct share_waiter) { next->in.unique, next->in.pid, false };
    share_reply(req, &(struct fuse_ioctl_out) { 0 },
                sizeof(struct fuse_ioctl_out));
    return share_reply(req, &waiter, sizeof(waiter));
}
