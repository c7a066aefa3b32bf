/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: writing back only what a mapping has changed
 *
 * A guest writes a mapped page back whole, which would undo whatever others
 * have written to it since it was read. So a copy is kept of each page as the
 * guest got it, its twin, and only the bytes that differ from it are written.
 */

#include "qemu/osdep.h"
#include "share.h"

#define MAX_RUNS        (SHARE_PAGE / 2)
#define FEW_RUNS        16

typedef struct Run {
    uint16_t start, len;
} Run;

static ShareTwin *twin_find(ShareNode *node, uint64_t offset)
{
    return node->twins ? g_hash_table_lookup(node->twins, &offset) : NULL;
}

static void twin_free(Share *s, ShareTwin *twin)
{
    ShareNode *node = twin->node;

    QTAILQ_REMOVE(&s->twins, twin, next);
    s->num_twins--;
    g_hash_table_remove(node->twins, &twin->offset);
    if (!g_hash_table_size(node->twins)) {
        g_clear_pointer(&node->twins, g_hash_table_destroy);
    }
    g_free(twin);
}

ShareTwin *share_twin_new(Share *s, ShareNode *node, uint64_t offset)
{
    ShareTwin *twin = twin_find(node, offset);

    if (twin || s->num_twins == SHARE_MAX_TWINS) {
        twin_free(s, twin ?: QTAILQ_FIRST(&s->twins));
    }
    if (!node->twins) {
        node->twins = g_hash_table_new(g_int64_hash, g_int64_equal);
    }
    twin = g_new0(ShareTwin, 1);
    twin->offset = offset;
    twin->node = node;
    g_hash_table_insert(node->twins, &twin->offset, twin);
    QTAILQ_INSERT_TAIL(&s->twins, twin, next);
    s->num_twins++;
    return twin;
}

/* The guest fills what lies past @len with zeros */
void share_twins_keep(Share *s, ShareNode *node, uint64_t offset,
                      const struct iovec *iov, unsigned count, size_t len)
{
    size_t size = offset % SHARE_PAGE || offset > INT64_MAX ? 0 :
                  iov_size(iov, count);

    for (size_t at = 0; at < size; at += SHARE_PAGE) {
        ShareTwin *twin = share_twin_new(s, node, offset + at);

        if (at < len) {
            iov_to_buf(iov, count, at, twin->data, MIN(len - at, SHARE_PAGE));
        }
    }
}

/* As the guest does with its cached pages, when a range has become zeros */
void share_twins_clear(Share *s, ShareNode *node, uint64_t start, uint64_t end)
{
    g_autoptr(GList) twins = node->twins ? g_hash_table_get_values(node->twins)
                                         : NULL;

    for (GList *item = twins; item; item = item->next) {
        ShareTwin *twin = item->data;
        uint64_t from = MAX(start, twin->offset);
        uint64_t to = MIN(end, twin->offset + SHARE_PAGE);

        if (to - from == SHARE_PAGE) {
            twin_free(s, twin);
        } else if (from < to) {
            memset(twin->data + (from - twin->offset), 0, to - from);
        }
    }
}

static unsigned find_runs(const uint8_t *old, const uint8_t *new, size_t len,
                          Run *runs)
{
    unsigned count = 0;

    for (size_t i = 0; i < len; i++) {
        if (old[i] != new[i]) {
            if (!i || old[i - 1] == new[i - 1]) {
                runs[count++] = (Run) { .start = i };
            }
            runs[count - 1].len++;
        }
    }
    return count;
}

/*
 * Many runs in few system calls. The kernel does the stores, as ours would
 * raise SIGBUS if the file had shrunk or the disk were full.
 */
static bool scatter(Share *s, int fd, uint64_t offset, const uint8_t *page,
                    const Run *runs, unsigned count)
{
    uint8_t *map = mmap(NULL, SHARE_PAGE, PROT_WRITE, MAP_SHARED, fd, offset);
    bool ok = map != MAP_FAILED;

    for (unsigned first = 0; ok && first < count; first += IOV_MAX) {
        unsigned n = MIN(count - first, IOV_MAX);
        struct iovec iov[IOV_MAX];
        uint8_t packed[SHARE_PAGE];
        ssize_t len = 0;

        for (unsigned i = 0; i < n; i++) {
            Run run = runs[first + i];

            iov[i] = (struct iovec) { map + run.start, run.len };
            memcpy(packed + len, page + run.start, run.len);
            len += run.len;
        }
        ok = pwrite(s->scratch_fd, packed, len, 0) == len &&
             preadv(s->scratch_fd, iov, n, 0) == len;
    }
    if (map != MAP_FAILED) {
        munmap(map, SHARE_PAGE);
    }
    return ok;
}

static int write_page(Share *s, ShareHandle *handle, uint64_t offset,
                      const uint8_t *page, size_t len)
{
    ShareTwin *twin = twin_find(handle->node, offset);
    Run runs[MAX_RUNS] = { { 0, len } };
    unsigned count = twin ? find_runs(twin->data, page, len, runs) : 1;

    if (count <= FEW_RUNS ||
        !scatter(s, handle->fd, offset, page, runs, count)) {
        for (Run *run = runs; run < runs + count; run++) {
            ssize_t done = pwrite(handle->fd, page + run->start, run->len,
                                  offset + run->start);

            if (done != run->len) {
                return done < 0 ? -errno : -ENOSPC;
            }
        }
    }
    if (twin) {
        memcpy(twin->data, page, len);
    }
    return 0;
}

ssize_t share_twins_write(Share *s, ShareHandle *handle, uint64_t offset,
                          const struct iovec *iov, unsigned count)
{
    size_t size = iov_size(iov, count);

    for (size_t at = 0; at < size; at += SHARE_PAGE) {
        uint8_t page[SHARE_PAGE];
        int ret = write_page(s, handle, offset + at, page,
                             iov_to_buf(iov, count, at, page, sizeof(page)));

        if (ret < 0) {
            return ret;
        }
    }
    return size;
}
