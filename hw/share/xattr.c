/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: extended attributes
 *
 * Only the user namespace is passed on, as the others grant rights on the host.
 * Asking costs an overlay a request for each name, so a read-only share has
 * none.
 */

#include "qemu/osdep.h"
#include <linux/limits.h>
#include <sys/xattr.h>
#include "share.h"

static bool is_visible(const char *name)
{
    return g_str_has_prefix(name, "user.") &&
           !g_str_equal(name, SHARE_OVERRIDE_XATTR);
}

/* A size of zero asks for the length */
static int reply_sized(ShareRequest *req, const void *data, size_t len)
{
    const struct fuse_getxattr_in *in = req->arg;
    struct fuse_getxattr_out out = { .size = len };

    if (!in->size) {
        return share_reply(req, &out, sizeof(out));
    }
    return len > in->size ? -ERANGE : share_reply(req, data, len);
}

int share_getxattr(Share *s, ShareRequest *req)
{
    g_auto(ShareLoan) loan = { 0 };
    g_autofree char *value = NULL;
    ssize_t len;

    if (s->readonly) {
        return -ENOSYS;
    }
    if (!is_visible(req->name)) {
        return -ENODATA;
    }
    value = g_malloc(XATTR_SIZE_MAX);
    do {
        len = getxattr(SHARE_FD_PATH(req->node->fd), req->name, value,
                       XATTR_SIZE_MAX);
    } while (len < 0 && share_borrow(s, &loan, req->node));
    return len < 0 ? -errno : reply_sized(req, value, len);
}

int share_listxattr(Share *s, ShareRequest *req)
{
    g_autofree char *names = g_malloc(XATTR_LIST_MAX);
    g_autoptr(GString) visible = g_string_new(NULL);
    ssize_t len = s->readonly ? 0 : listxattr(SHARE_FD_PATH(req->node->fd),
                                              names, XATTR_LIST_MAX);

    if (len < 0) {
        return -errno;
    }
    for (char *name = names; name < names + len; name += strlen(name) + 1) {
        if (is_visible(name)) {
            g_string_append_len(visible, name, strlen(name) + 1);
        }
    }
    return reply_sized(req, visible->str, visible->len);
}

int share_setxattr(Share *s, ShareRequest *req)
{
    const struct fuse_setxattr_in *in = req->arg;
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    if (!is_visible(req->name)) {
        return -ENOTSUP;
    }
    if (in->size > req->rest_len) {
        return -EINVAL;
    }
    do {
        ret = setxattr(SHARE_FD_PATH(req->node->fd), req->name, req->rest,
                       in->size, in->flags);
    } while (ret < 0 && share_borrow(s, &loan, req->node));
    return share_result(ret);
}

int share_removexattr(Share *s, ShareRequest *req)
{
    g_auto(ShareLoan) loan = { 0 };
    int ret;

    if (!is_visible(req->name)) {
        return -ENODATA;
    }
    do {
        ret = removexattr(SHARE_FD_PATH(req->node->fd), req->name);
    } while (ret < 0 && share_borrow(s, &loan, req->node));
    return share_result(ret);
}
