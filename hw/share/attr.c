/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: owners, modes and times
 *
 * The user who runs QEMU is root in the guest. What that user cannot give a
 * file, such as another owner, is recorded as an override. So are set-ID bits
 * and device numbers, which no guest may put on the host.
 */

#include "qemu/osdep.h"
#include <sys/xattr.h>
#include "share.h"

#define SET_ID          (S_ISUID | S_ISGID)
#define OVERRIDE_FORMAT "%u:%u:%o:%x"

static guint override_hash(gconstpointer key)
{
    return g_int64_hash(&((const ShareIdentity *)key)->ino);
}

static gboolean override_equal(gconstpointer a, gconstpointer b)
{
    return !memcmp(a, b, sizeof(ShareIdentity));
}

GHashTable *share_overrides_new(void)
{
    return g_hash_table_new_full(override_hash, override_equal, g_free, NULL);
}

/* Before a name is removed */
void share_override_forget(Share *s, ShareNode *dir, const char *name)
{
    struct statx st;

    if (g_hash_table_size(s->overrides) && !share_statx(dir->fd, name, &st) &&
        !S_ISDIR(st.stx_mode) && st.stx_nlink == 1) {
        ShareIdentity identity = share_identity(&st);

        g_hash_table_remove(s->overrides, &identity);
    }
}

static bool has_override_xattr(const char *path)
{
    char names[SHARE_PAGE];
    ssize_t len = listxattr(path, names, sizeof(names));

    return len < 0 || memmem(names, len, SHARE_OVERRIDE_XATTR,
                             sizeof(SHARE_OVERRIDE_XATTR));
}

static bool get_override(Share *s, ShareNode *node, ShareOverride *override)
{
    ShareOverride *kept = g_hash_table_lookup(s->overrides, &node->identity);
    const char *path = SHARE_FD_PATH(node->fd);
    g_auto(ShareLoan) loan = { 0 };
    char text[64] = "";
    ssize_t len;

    if (kept) {
        *override = *kept;
        return true;
    }
    /* A loan changes the ctime, so none is taken for nothing */
    do {
        len = getxattr(path, SHARE_OVERRIDE_XATTR, text, sizeof(text) - 1);
    } while (len < 0 && errno == EACCES && has_override_xattr(path) &&
             share_borrow(s, &loan, node));
    return sscanf(text, OVERRIDE_FORMAT, &override->uid, &override->gid,
                  &override->mode, &override->rdev) == 4;
}

/* NULL removes it */
static int set_override(Share *s, ShareNode *node,
                        const ShareOverride *override)
{
    const char *path = SHARE_FD_PATH(node->fd);
    g_auto(ShareLoan) loan = { 0 };
    g_autofree char *text = !override ? NULL :
        g_strdup_printf(OVERRIDE_FORMAT, override->uid, override->gid,
                        override->mode, override->rdev);

    if (node->type == S_IFREG || node->type == S_IFDIR) {
        int ret;

        do {
            ret = text ? setxattr(path, SHARE_OVERRIDE_XATTR, text,
                                  strlen(text), 0)
                       : removexattr(path, SHARE_OVERRIDE_XATTR);
        } while (ret < 0 && share_borrow(s, &loan, node));
        if (!ret || errno != ENOTSUP) {
            return ret && errno == EACCES ? -EPERM : share_result(ret);
        }
    }
    g_hash_table_remove(s->overrides, &node->identity);
    if (override) {
        if (g_hash_table_size(s->overrides) >= SHARE_MAX_OVERRIDES) {
            return -ENOSPC;
        }
        g_hash_table_add(s->overrides, g_memdup2(override, sizeof(*override)));
    }
    return 0;
}

/* The guest sees one file system where the host may have several */
uint64_t share_ino(Share *s, uint64_t dev, uint64_t ino)
{
    return ino ^ (dev ^ s->root->identity.dev) << 40;
}

static int get_host_attr(Share *s, ShareNode *node, struct fuse_attr *attr)
{
    struct statx st;
    int ret = share_statx(node->fd, "", &st);

    if (ret < 0) {
        return ret;
    }
    /* An overlay on the host gives a file a new one when it copies it up */
    node->identity.birth = share_identity(&st).birth;
    *attr = (struct fuse_attr) {
        .ino = share_ino(s, node->identity.dev, st.stx_ino),
        .size = st.stx_size,
        .blocks = st.stx_blocks,
        .atime = st.stx_atime.tv_sec,
        .mtime = st.stx_mtime.tv_sec,
        .ctime = st.stx_ctime.tv_sec,
        .atimensec = st.stx_atime.tv_nsec,
        .mtimensec = st.stx_mtime.tv_nsec,
        .ctimensec = st.stx_ctime.tv_nsec,
        .mode = st.stx_mode,
        .nlink = st.stx_nlink,
        .uid = st.stx_uid == geteuid() ? 0 : st.stx_uid,
        .gid = st.stx_gid == getegid() ? 0 : st.stx_gid,
        .rdev = st.stx_rdev_major << 8 | (st.stx_rdev_minor & 0xff) |
                (st.stx_rdev_minor & ~0xff) << 12,
        /* Each read and write is a request, so programs should use few */
        .blksize = s->readonly ? SHARE_PAGE : 128 * KiB,
    };
    return lockstep_enabled() ? share_seeded_attr(node, attr) : 0;
}

int share_get_attr(Share *s, ShareNode *node, struct fuse_attr *attr)
{
    int ret = get_host_attr(s, node, attr);
    ShareOverride override;

    if (ret < 0 || !get_override(s, node, &override)) {
        return ret;
    }
    attr->uid = override.uid;
    attr->gid = override.gid;
    attr->mode = (attr->mode & ~SET_ID) | (override.mode & SET_ID);
    if (S_ISREG(attr->mode) &&
        (S_ISCHR(override.mode) || S_ISBLK(override.mode))) {
        attr->mode = (attr->mode & ~S_IFMT) | (override.mode & S_IFMT);
        attr->rdev = override.rdev;
    }
    return 0;
}

mode_t share_host_mode(uint32_t mode)
{
    return mode & (S_ISDIR(mode) ? ALLPERMS : ALLPERMS & ~SET_ID);
}

/* Gives the host's file what it can have of the owner and the mode */
static int change_host(ShareNode *node, const struct fuse_attr *old,
                       const struct fuse_attr *wanted)
{
    if (wanted->mode != old->mode && node->type != S_IFLNK &&
        chmod(SHARE_FD_PATH(node->fd),
              share_host_mode(node->type | (wanted->mode & ALLPERMS)))) {
        return -errno;
    }
    if ((wanted->uid != old->uid || wanted->gid != old->gid) &&
        fchownat(node->fd, "", wanted->uid ?: geteuid(),
                 wanted->gid ?: getegid(), AT_EMPTY_PATH) &&
        errno != EPERM && errno != EINVAL) {
        return -errno;
    }
    return 0;
}

/* Sets the owner, the mode and the device number */
int share_set_attr(Share *s, ShareNode *node, const struct fuse_attr *wanted)
{
    struct fuse_attr old, host;
    ShareOverride override;
    int ret = share_get_attr(s, node, &old) ?:
              change_host(node, &old, wanted) ?:
              get_host_attr(s, node, &host);

    if (ret < 0) {
        return ret;
    }
    if (host.uid == wanted->uid && host.gid == wanted->gid &&
        !((host.mode ^ wanted->mode) & (S_IFMT | SET_ID))) {
        return get_override(s, node, &override) ? set_override(s, node, NULL)
                                                : 0;
    }
    return set_override(s, node, &(ShareOverride) {
        node->identity, wanted->uid, wanted->gid,
        wanted->mode & (S_IFMT | SET_ID), wanted->rdev,
    });
}

static int reply_attr(Share *s, ShareRequest *req)
{
    struct fuse_attr_out out = { .attr_valid = s->readonly };

    return share_get_attr(s, req->node, &out.attr) ?:
           share_reply(req, &out, sizeof(out));
}

int share_getattr(Share *s, ShareRequest *req)
{
    return share_node_refresh(s, req->node) ?: reply_attr(s, req);
}

static int set_owner_and_mode(Share *s, ShareNode *node,
                              const struct fuse_setattr_in *in)
{
    struct fuse_attr attr;
    int ret = share_get_attr(s, node, &attr);

    if (ret < 0) {
        return ret;
    }
    if (in->valid & FATTR_MODE) {
        attr.mode = (attr.mode & S_IFMT) | (in->mode & ALLPERMS);
    }
    attr.uid = in->valid & FATTR_UID ? in->uid : attr.uid;
    attr.gid = in->valid & FATTR_GID ? in->gid : attr.gid;
    ret = share_set_attr(s, node, &attr);
    /* The ctime changes, whatever else does */
    if (!ret && fchownat(node->fd, "", -1, -1, AT_EMPTY_PATH) &&
        errno != EPERM) {
        return -errno;
    }
    return ret;
}

int share_truncate(Share *s, ShareNode *node, uint64_t size)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    do {
        ret = truncate(SHARE_FD_PATH(node->fd), size);
    } while (ret < 0 && share_borrow(s, &loan, node));
    if (ret < 0) {
        return -errno;
    }
    share_twins_clear(s, node, size, UINT64_MAX);
    share_seeded_touch(node, false);
    return 0;
}

static struct timespec new_time(bool given, bool now, uint64_t sec,
                                uint32_t nsec)
{
    return (struct timespec) {
        .tv_sec = sec,
        .tv_nsec = !given ? UTIME_OMIT : now ? UTIME_NOW : nsec,
    };
}

static int set_times(ShareNode *node, const struct fuse_setattr_in *in)
{
    struct timespec times[] = {
        new_time(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW,
                 in->atime, in->atimensec),
        new_time(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW,
                 in->mtime, in->mtimensec),
    };

    if (utimensat(AT_FDCWD, SHARE_FD_PATH(node->fd), times, 0)) {
        return -errno;
    }
    share_seeded_set_mtime(node, &times[1]);
    return 0;
}

int share_setattr(Share *s, ShareRequest *req)
{
    const struct fuse_setattr_in *in = req->arg;
    int ret = 0;

    /* With nothing valid, it is chown(-1, -1) */
    if (!in->valid || in->valid & (FATTR_MODE | FATTR_UID | FATTR_GID)) {
        ret = set_owner_and_mode(s, req->node, in);
    }
    if (!ret && in->valid & FATTR_SIZE) {
        ret = share_truncate(s, req->node, in->size);
    }
    if (!ret && in->valid & (FATTR_ATIME | FATTR_MTIME)) {
        ret = set_times(req->node, in);
    }
    return ret ?: reply_attr(s, req);
}
