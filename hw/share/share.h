/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: a virtio-fs device with its file server inside QEMU
 *
 * Several guests and the host may use one folder at once. So a guest caches
 * no name, attribute or data except for what it maps, and its locks are the
 * host's. A read-only share is for a tree that seldom changes, and is cached.
 *
 * Everything runs under the BQL. Functions return a negative errno.
 */

#ifndef HW_SHARE_SHARE_H
#define HW_SHARE_SHARE_H

#include "hw/lockstep/lockstep.h"
#include "hw/virtio/virtio.h"
#include "qemu/iov.h"
#include "qemu/queue.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "standard-headers/linux/fuse.h"

#define SHARE_PAGE          4096
#define SHARE_MAX_IO        (1 * MiB)
#define SHARE_QUEUE_SIZE    1024
#define SHARE_MAX_NODES     (4 * 1024 * 1024)
#define SHARE_MAX_TWINS     (256 * MiB / SHARE_PAGE)
#define SHARE_MAX_OVERRIDES (1024 * 1024)

typedef struct ShareNode ShareNode;
typedef struct ShareTwin ShareTwin;
typedef struct ShareSync ShareSync;

/* The birth time tells a file from a later one with its inode number */
typedef struct ShareIdentity {
    uint64_t dev, ino, birth;
} ShareIdentity;

/* What the guest is shown, where the host's file cannot have it */
typedef struct ShareOverride {
    ShareIdentity identity;
    uint32_t uid, gid, mode, rdev;
} ShareOverride;

/* A file that the guest knows. If the share is read-only: a name. */
struct ShareNode {
    uint64_t id;
    ShareIdentity identity;
    uint32_t type;              /* on the host */
    ShareNode *parent;          /* where it was last seen, if anywhere */
    char *name;
    uint64_t lookups;           /* the guest's references */
    uint32_t children, handles;
    uint32_t mappers;           /* handles that allow a writable mapping */
    uint64_t version;           /* of the contents, when it was last opened */
    bool change_noted;          /* see seeded.c */
    int fd;                     /* O_PATH; -1 once it has been evicted */
    QTAILQ_ENTRY(ShareNode) idle;
    GHashTable *twins;
    QLIST_HEAD(, ShareLockOwner) lock_owners;
};

/* A page as the guest has read it; see twin.c */
struct ShareTwin {
    uint64_t offset;
    ShareNode *node;
    QTAILQ_ENTRY(ShareTwin) next;
    uint8_t data[SHARE_PAGE];
};

/* An open file or directory */
typedef struct ShareHandle {
    uint64_t id;
    ShareNode *node;
    uint32_t access;            /* the O_ACCMODE bits */
    int fd;                     /* -1 from a load until its first use */
    bool flocked;
    GPtrArray *listing;         /* see seeded.c */
} ShareHandle;

typedef struct ShareRequest {
    VirtQueueElement elem;
    QTAILQ_ENTRY(ShareRequest) next;
    /* These two are kept while it waits */
    ShareSync *sync;
    bool interrupted;

    struct fuse_in_header in;
    const void *arg;
    const char *name, *name2;
    const char *rest;           /* what follows the names */
    size_t rest_len;
    ShareNode *node;
    ShareHandle *handle;
    size_t reply_len;
} ShareRequest;

typedef struct Share {
    char *tag;
    bool readonly;
    bool frozen;                /* in lockstep: a change is only reported */
    ShareNode *root;
    uint64_t last_id;
    GHashTable *nodes;          /* by id */
    GHashTable *known;          /* by inode or, if read-only, by name */
    GHashTable *handles;
    GHashTable *overrides;      /* those that no extended attribute can hold */
    QTAILQ_HEAD(, ShareTwin) twins;
    size_t num_twins;
    int scratch_fd;
    QTAILQ_HEAD(, ShareRequest) waiting;
    QEMUTimer *retry;           /* serves those again */
    uint64_t last_waiter;       /* that the guest was asked about, and when */
    int64_t last_waiter_ms;
} Share;

/* A handler returns this to be called again later, with the same request */
#define SHARE_WAIT 1

typedef int ShareHandler(Share *s, ShareRequest *req);

/* fuse.c */

bool share_init(Share *s, const char *path, Error **errp);
void share_reset(Share *s);
void share_cleanup(Share *s);
/* Returns whether the reply has been written, and then its length */
bool share_serve(Share *s, ShareRequest *req, size_t *len);

/* node.c */

#define SHARE_FD_PATH(fd) share_fd_path((char[32]) { 0 }, fd)

/* Rights that the owner of some files has been given for a moment */
typedef struct ShareLoan {
    int count;
    struct {
        int fd;
        mode_t mode;
    } files[4];
} ShareLoan;

const char *share_fd_path(char *buf, int fd);
size_t share_fd_quota(void);
int share_statx(int fd, const char *name, struct statx *st);
ShareIdentity share_identity(const struct statx *st);
bool share_borrow(Share *s, ShareLoan *loan, ShareNode *node);
void share_repay(ShareLoan *loan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ShareLoan, share_repay)

int share_nodes_init(Share *s, const char *path);
void share_nodes_reset(Share *s);
void share_nodes_cleanup(Share *s);
void share_nodes_trim(void);
ShareNode *share_node_add(Share *s, uint64_t id, ShareIdentity identity,
                          uint32_t type, ShareNode *parent, const char *name);
int share_node_adopt(Share *s, int fd, ShareNode *parent, const char *name,
                     ShareNode **node);
int share_node_find(Share *s, ShareNode *parent, const char *name,
                    ShareNode **node);
int share_node_fd(Share *s, ShareNode *node);
int share_node_refresh(Share *s, ShareNode *node);
int share_node_open(Share *s, ShareNode *node, int access);
void share_node_put(Share *s, ShareNode *node);
void share_node_touch(ShareNode *node);

/* attr.c */

#define SHARE_OVERRIDE_XATTR "user.rxe-flush.stat"

GHashTable *share_overrides_new(void);
void share_override_forget(Share *s, ShareNode *dir, const char *name);
uint64_t share_ino(Share *s, uint64_t dev, uint64_t ino);
int share_get_attr(Share *s, ShareNode *node, struct fuse_attr *attr);
int share_set_attr(Share *s, ShareNode *node, const struct fuse_attr *wanted);
int share_truncate(Share *s, ShareNode *node, uint64_t size);
mode_t share_host_mode(uint32_t mode);
ShareHandler share_getattr, share_setattr;

/* xattr.c */

ShareHandler share_getxattr, share_setxattr, share_listxattr, share_removexattr;

/* dir.c */

/* Returns false if the reply has no room for it */
bool share_reply_dirent(ShareRequest *req, uint64_t ino, uint64_t next,
                        uint32_t type, const char *name);
ShareHandler share_lookup, share_readlink, share_mknod, share_mkdir,
    share_symlink, share_link, share_create, share_unlink, share_rename,
    share_readdir;

/* file.c */

ShareHandle *share_handle_add(Share *s, uint64_t id, ShareNode *node,
                              uint32_t access, int fd);
int share_handle_fd(Share *s, ShareHandle *handle);
void share_handles_reset(Share *s);
int share_open_node(Share *s, ShareNode *node, uint32_t flags,
                    struct fuse_open_out *out);
void share_sync_abandon(ShareRequest *req);
ShareHandler share_open, share_release, share_read, share_write, share_fsync,
    share_fallocate, share_lseek;

/* lock.c */

void share_locks_release(ShareHandle *handle);
ShareHandler share_getlk, share_setlk, share_flush, share_ioctl;

/* twin.c */

ShareTwin *share_twin_new(Share *s, ShareNode *node, uint64_t offset);
void share_twins_keep(Share *s, ShareNode *node, uint64_t offset,
                      const struct iovec *iov, unsigned count, size_t len);
void share_twins_clear(Share *s, ShareNode *node, uint64_t start, uint64_t end);
ssize_t share_twins_write(Share *s, ShareHandle *handle, uint64_t offset,
                          const struct iovec *iov, unsigned count);

/* seeded.c. These three do nothing unless the machine is in lockstep. */

void share_seeded_touch(ShareNode *node, bool is_new);
void share_seeded_set_mtime(ShareNode *node, const struct timespec *time);
/* Before @node is changed, or its entry @name if there is one */
int share_seeded_change(Share *s, ShareNode *node, const char *name);

int share_seeded_attr(const ShareNode *node, struct fuse_attr *attr);
struct fuse_kstatfs share_seeded_statfs(void);
ShareHandler share_seeded_readdir;
void share_seeded_looked_up(Share *s, ShareRequest *req, ShareNode *found);
void share_seeded_was_read(Share *s, ShareRequest *req);
uint64_t share_seeded_hash(const struct iovec *iov, unsigned count, size_t skip,
                           size_t len);

/* state.c */

bool share_can_save(Share *s, Error **errp);
void share_save(Share *s, QEMUFile *f);
bool share_load(Share *s, QEMUFile *f);

static inline int share_result(int ret)
{
    return ret < 0 ? -errno : 0;
}

/* Adds to the reply. What the guest has left no room for is cut off. */
static inline int share_reply(ShareRequest *req, const void *data, size_t len)
{
    req->reply_len += iov_from_buf(req->elem.in_sg, req->elem.in_num,
                                   sizeof(struct fuse_out_header) +
                                   req->reply_len, data, len);
    return 0;
}

#endif
