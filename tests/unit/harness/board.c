/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A persistence domain with no transport
 */

#include <errno.h>

#include "board.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/state/pmem.h"

static int persist(void *opaque, const PmemExtent *extent)
{
    return 0;
}

static void submit(void *b, bool may_block, int64_t delay_ns)
{
    ((Board *)b)->syncing = true;
}

static void halt(void *b, bool cpus)
{
    ((Board *)b)->halts++;
}

static void store(void *b, PmemRegion *region, uint64_t offset, const void *buf,
                  size_t len)
{
    memcpy(((Board *)b)->memory + offset, buf, len);
}

static void complain(void *b, const char *trouble)
{
    ((Board *)b)->complaints++;
}

static bool dma_write(void *b, uint64_t addr, const void *buf, size_t len,
                      const RxfOrigin *origin)
{
    store(b, NULL, addr, buf, len);
    return true;
}

static PmemRegion *find_pmem(void *b, uint64_t addr, uint64_t *len,
                             uint64_t *offset, bool to_write)
{
    *offset = addr;
    return ((Board *)b)->region;
}

static void persisted(PmemListener *listener, uint64_t ticket, bool durable)
{
}

static void start(Board *b)
{
    static const PmemHostOps ops = { persist, submit, halt, store, complain };

    b->domain = (PmemDomain) {
        .ops = &ops, .opaque = b, .eadr = b->client.platform == PMEM_EADR,
    };
    b->region = domain_start(&b->domain, b->memory, b->size, PMEM_FILE);
    b->syncing = false;
    pmem_unread_init(&b->client.unread, &b->domain);
}

static void stop(Board *b)
{
    pmem_unread_cleanup(&b->client.unread);
    domain_stop(&b->domain);
}

Board *board_new(uint64_t size, PmemPlatform platform)
{
    static const RxfHostOps ops = {
        .dma_write = dma_write, .find_pmem = find_pmem,
    };
    Board *b = g_new0(Board, 1);

    b->memory = g_malloc0(size);
    b->size = size;
    b->host = (RxfHost) { .ops = &ops, .opaque = b };
    b->client = (PmemClient) {
        .listener.persisted = persisted, .domain = &b->domain, .host = &b->host,
        .platform = platform,
    };
    start(b);
    return b;
}

void board_free(Board *b)
{
    stop(b);
    g_clear_pointer(&b->stream, g_byte_array_unref);
    g_free(b->memory);
    g_free(b);
}

void board_write(Board *b, uint32_t qpn, uint64_t offset, const void *buf,
                 size_t len)
{
    g_assert_true(pmem_client_write(&b->client, offset, buf, len,
                                    &(RxfOrigin) { qpn, 100 + qpn, true }));
}

static void commit(Board *b)
{
    pmem_client_commit(&b->client, 1, 0);
    pmem_commit_start(&b->domain);
}

void board_flush(Board *b, uint64_t offset, uint64_t len)
{
    g_assert_true(pmem_client_flush(&b->client, offset, len));
    commit(b);
}

void board_read(Board *b, uint32_t qpn)
{
    g_assert_true(pmem_client_flush_qp(&b->client, qpn));
    commit(b);
}

void board_end_sync(Board *b, bool durable)
{
    g_assert_true(b->syncing);
    b->syncing = false;
    pmem_commit_done(&b->domain, durable ? 0 : -EIO);
}

bool board_store(Board *b, PmemCpu cpu, uint64_t offset, const void *buf,
                 size_t len, bool non_temporal)
{
    if (!pmem_cpu_store(&b->domain, cpu,
                        (PmemExtent) { b->region, offset, offset + len },
                        non_temporal)) {
        return false;
    }
    store(b, NULL, offset, buf, len);
    return true;
}

PmemExtent board_line(Board *b, uint64_t offset)
{
    offset -= offset % PMEM_LINE;
    return (PmemExtent) { b->region, offset, offset + PMEM_LINE };
}

bool board_write_back(Board *b, PmemCpu cpu, uint64_t offset)
{
    return pmem_cpu_write_back(&b->domain, cpu, board_line(b, offset));
}

static bool save_piece(void *domain, RxfStream *stream)
{
    return rxf_state_pmem_save(domain, stream, false);
}

static void save(Board *b, MigrateFunc *part, void *object)
{
    g_autoptr(GByteArray) bytes = NULL;

    if (!b->stream) {
        b->stream = g_byte_array_new();
        rxf_state_pmem_set_saving(&b->domain, true);
    }
    bytes = stream_save(part, object);
    g_byte_array_append(b->stream, (void *)&bytes->len, sizeof(bytes->len));
    g_byte_array_append(b->stream, bytes->data, bytes->len);
}

void board_save_some(Board *b)
{
    save(b, save_piece, &b->domain);
}

static bool save_last(void *domain, RxfStream *stream)
{
    return rxf_state_pmem_save(domain, stream, true);
}

static bool load_piece(void *domain, RxfStream *stream)
{
    return rxf_state_pmem_load(domain, stream);
}

static bool migrate_unread(void *unread, RxfStream *stream)
{
    rxf_state_unread(unread, stream);
    return !stream->error;
}

void board_migrate(Board *b)
{
    g_autoptr(GByteArray) unread = stream_save(migrate_unread,
                                               &b->client.unread);
    unsigned len;

    save(b, save_last, &b->domain);
    stop(b);
    start(b);
    for (size_t at = 0; at < b->stream->len; at += sizeof(len) + len) {
        memcpy(&len, b->stream->data + at, sizeof(len));
        g_assert_cmpstr(stream_load(load_piece, &b->domain,
                                    b->stream->data + at + sizeof(len), len),
                        ==, NULL);
    }
    g_assert_cmpstr(stream_load(migrate_unread, &b->client.unread, unread->data,
                                unread->len), ==, NULL);
    g_clear_pointer(&b->stream, g_byte_array_unref);
}

const PmemReport *board_cut_power(Board *b, uint64_t seed)
{
    return domain_cut_power(&b->domain, seed);
}
