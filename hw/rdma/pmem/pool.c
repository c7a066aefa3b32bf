/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Room for old contents
 */

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hw/rdma/pmem/pool.h"

#define CHUNK_SLOTS     1024
#define MEMORY_CHUNKS   8
#define RESIDENT_SLOTS  16384   /* of the file */

typedef struct Chunk {
    uint8_t *data;
    uint64_t resident[CHUNK_SLOTS / 64];
} Chunk;

struct PmemPool {
    size_t slot_size;
    GArray *chunks;
    GArray *given;              /* the last is the warmest */
    uint32_t fresh;             /* the first slot that was never taken */
    int fd;
    unsigned resident;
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
    Chunk chunk = { 0 };

    chunk.data = index < MEMORY_CHUNKS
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
static void unmap_file(PmemPool *pool)
{
    static const Chunk unused;

    for (unsigned i = MEMORY_CHUNKS; i < pool->chunks->len; i++) {
        Chunk *chunk = chunk_at(pool, i);

        if (memcmp(chunk->resident, unused.resident, sizeof(unused.resident))) {
            memset(chunk->resident, 0, sizeof(chunk->resident));
            madvise(chunk->data, chunk_size(pool), MADV_DONTNEED);
        }
    }
    pool->resident = 0;
}

void *pmem_pool_at(PmemPool *pool, uint32_t slot)
{
    Chunk *chunk = chunk_at(pool, slot / CHUNK_SLOTS);
    uint64_t *word = &chunk->resident[slot % CHUNK_SLOTS / 64];
    uint64_t bit = UINT64_C(1) << slot % 64;

    if (slot >= MEMORY_CHUNKS * CHUNK_SLOTS && !(*word & bit)) {
        if (pool->resident == RESIDENT_SLOTS) {
            unmap_file(pool);
        }
        pool->resident++;
        *word |= bit;
    }
    return chunk->data + slot % CHUNK_SLOTS * pool->slot_size;
}
