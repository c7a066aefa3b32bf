/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Room for old contents
 */

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hw/rdma/pmem/pool.h"

#define CHUNK_SLOTS     1024
#define MEMORY_CHUNKS   8
#define RESIDENT_CHUNKS 8       /* of the file */

typedef struct Chunk {
    uint8_t *data;
    bool resident;
} Chunk;

struct PmemPool {
    size_t slot_size;
    GArray *chunks;
    GArray *given;              /* the last is the warmest */
    uint32_t fresh;             /* the first slot that was never taken */
    int fd;
    GQueue resident;            /* indices of chunks, the oldest first */
};

static Chunk *chunk_at(PmemPool *pool, unsigned index)
{
    return &g_array_index(pool->chunks, Chunk, index);
}

static size_t chunk_size(const PmemPool *pool)
{
    return CHUNK_SLOTS * pool->slot_size;
}

PmemPool *pmem_pool_new(size_t slot_size)
{
    PmemPool *pool = g_new0(PmemPool, 1);

    pool->slot_size = slot_size;
    pool->chunks = g_array_new(false, false, sizeof(Chunk));
    pool->given = g_array_new(false, false, sizeof(uint32_t));
    pool->fd = -1;
    return pool;
}

void pmem_pool_free(PmemPool *pool)
{
    for (unsigned i = 0; i < pool->chunks->len; i++) {
        munmap(chunk_at(pool, i)->data, chunk_size(pool));
    }
    if (pool->fd >= 0) {
        close(pool->fd);
    }
    g_array_unref(pool->chunks);
    g_array_unref(pool->given);
    g_queue_clear(&pool->resident);
    g_free(pool);
}

/* Not /tmp, which is often memory */
static const char *folder(void)
{
    return g_getenv("TMPDIR") ?: "/var/tmp";
}

/* The space is reserved, so that a full disk is an error and not a SIGBUS */
static void *map_file(PmemPool *pool, off_t offset)
{
    if (pool->fd < 0) {
        g_autofree char *path = g_build_filename(folder(), "rxe-flush.XXXXXX",
                                                 NULL);

        pool->fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
        if (pool->fd < 0 || unlink(path)) {
            return MAP_FAILED;
        }
    }
    errno = posix_fallocate(pool->fd, offset, chunk_size(pool));
    return errno ? MAP_FAILED : mmap(NULL, chunk_size(pool),
                                     PROT_READ | PROT_WRITE, MAP_SHARED,
                                     pool->fd, offset);
}

static bool grow(PmemPool *pool, RxfError *err)
{
    unsigned index = pool->chunks->len;
    Chunk chunk = { .resident = index < MEMORY_CHUNKS };

    chunk.data = chunk.resident
                 ? mmap(NULL, chunk_size(pool), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                 : map_file(pool, (index - MEMORY_CHUNKS) * chunk_size(pool));
    if (chunk.data == MAP_FAILED) {
        return rxf_fail(err, "%s in %s (set TMPDIR)", g_strerror(errno),
                        folder());
    }
    g_array_append_val(pool->chunks, chunk);
    return true;
}

bool pmem_pool_take(PmemPool *pool, uint32_t *slot, RxfError *err)
{
    if (pool->given->len) {
        *slot = g_array_index(pool->given, uint32_t, pool->given->len - 1);
        g_array_set_size(pool->given, pool->given->len - 1);
        return true;
    }
    if (pool->fresh == pool->chunks->len * CHUNK_SLOTS && !grow(pool, err)) {
        return false;
    }
    *slot = pool->fresh++;
    return true;
}

void pmem_pool_give(PmemPool *pool, uint32_t slot)
{
    g_array_append_val(pool->given, slot);
}

/* What is unmapped stays in the page cache, and its address stays good */
static void make_resident(PmemPool *pool, unsigned index)
{
    chunk_at(pool, index)->resident = true;
    g_queue_push_tail(&pool->resident, GUINT_TO_POINTER(index));
    if (pool->resident.length > RESIDENT_CHUNKS) {
        Chunk *oldest =
            chunk_at(pool, GPOINTER_TO_UINT(g_queue_pop_head(&pool->resident)));

        oldest->resident = false;
        madvise(oldest->data, chunk_size(pool), MADV_DONTNEED);
    }
}

void *pmem_pool_at(PmemPool *pool, uint32_t slot)
{
    Chunk *chunk = chunk_at(pool, slot / CHUNK_SLOTS);

    if (!chunk->resident) {
        make_resident(pool, slot / CHUNK_SLOTS);
    }
    return chunk->data + slot % CHUNK_SLOTS * pool->slot_size;
}
