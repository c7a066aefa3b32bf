/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The undo log behind a power failure
 *
 * For each word it keeps what was there before the oldest unpersisted write,
 * and what the newest left. A word that no longer holds the latter has been
 * stored to by a CPU, and is not ours to take back.
 *
 * The log has three layers, each lying on the one before. A flush moves bytes
 * from the top to the middle, and a sync takes the middle to the bottom. So a
 * write that races a flush is undone only as far as what was flushed.
 */

#include <endian.h>
#include <glib.h>
#include <string.h>

#include "hw/rdma/base/random.h"
#include "hw/rdma/pmem/tracker.h"

#define WORD    sizeof(uint64_t)
#define WORDS   (PMEM_TRACKER_CHUNK / WORD)

/* The images and the mask are in memory's byte order */
typedef struct Word {
    uint64_t before;
    uint64_t after;
    uint64_t mask;              /* 0xff for each byte that is tracked */
    uint32_t qpn;
    uint32_t key;
} Word;

typedef struct Chunk {
    uint64_t index;
    GList link;
    uint32_t bytes;
    Word words[WORDS];
} Chunk;

typedef struct Layer {
    GHashTable *chunks;
    GQueue order;               /* the least recently written first */
} Layer;

enum { SYNCING, CLAIMED, VOLATILE, NUM_LAYERS };

struct PmemTracker {
    const uint8_t *memory;
    uint64_t size;
    Layer layers[NUM_LAYERS];
    bool by_qp;                 /* some write has been */
    uint64_t unflushed;
    uint64_t evicted;
};

PmemTracker *pmem_tracker_new(const void *memory, uint64_t size)
{
    PmemTracker *t = g_new0(PmemTracker, 1);

    t->memory = memory;
    t->size = size;
    for (int i = 0; i < NUM_LAYERS; i++) {
        t->layers[i].chunks = g_hash_table_new(g_int64_hash, g_int64_equal);
    }
    return t;
}

static Chunk *find_chunk(Layer *layer, uint64_t index)
{
    return g_hash_table_lookup(layer->chunks, &index);
}

/* Finds or makes it, and counts it as the newest */
static Chunk *touch_chunk(Layer *layer, uint64_t index)
{
    Chunk *chunk = find_chunk(layer, index);

    if (chunk) {
        g_queue_unlink(&layer->order, &chunk->link);
    } else {
        chunk = g_new0(Chunk, 1);
        chunk->index = index;
        chunk->link.data = chunk;
        g_hash_table_insert(layer->chunks, &chunk->index, chunk);
    }
    g_queue_push_tail_link(&layer->order, &chunk->link);
    return chunk;
}

static void free_chunk(PmemTracker *t, Layer *layer, Chunk *chunk)
{
    t->unflushed -= chunk->bytes;
    g_hash_table_remove(layer->chunks, &chunk->index);
    g_queue_unlink(&layer->order, &chunk->link);
    g_free(chunk);
}

static void clear_layer(PmemTracker *t, Layer *layer)
{
    while (layer->order.head) {
        free_chunk(t, layer, layer->order.head->data);
    }
}

static void clear(PmemTracker *t)
{
    for (int i = 0; i < NUM_LAYERS; i++) {
        clear_layer(t, &t->layers[i]);
    }
}

void pmem_tracker_free(PmemTracker *t)
{
    clear(t);
    for (int i = 0; i < NUM_LAYERS; i++) {
        g_hash_table_unref(t->layers[i].chunks);
    }
    g_free(t);
}

static int count_bytes(uint64_t mask)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);

    return (mask & ones) * ones >> 56;
}

static void set_mask(PmemTracker *t, Chunk *chunk, Word *word, uint64_t mask)
{
    int change = count_bytes(mask) - count_bytes(word->mask);

    chunk->bytes += change;
    t->unflushed += change;
    word->mask = mask;
}

/* The bytes of the word at @at that lie from @start up to @end */
static uint64_t range_mask(uint64_t at, uint64_t start, uint64_t end)
{
    uint64_t mask = UINT64_MAX;

    if (end <= at || start >= at + WORD) {
        return 0;
    }
    if (start > at) {
        mask <<= 8 * (start - at);
    }
    if (end < at + WORD) {
        mask &= UINT64_MAX >> 8 * (at + WORD - end);
    }
    return htole64(mask);
}

static uint64_t word_offset(const Chunk *chunk, size_t i)
{
    return chunk->index * PMEM_TRACKER_CHUNK + i * WORD;
}

static uint64_t memory_word(const PmemTracker *t, uint64_t offset)
{
    uint64_t value;

    memcpy(&value, t->memory + offset, WORD);
    return value;
}

/* Lays @newer on word @i. Its before image is good in the @known bytes. */
static void overlay(PmemTracker *t, Chunk *chunk, size_t i, const Word *newer,
                    uint64_t known)
{
    Word *word = &chunk->words[i];
    bool changed = (word->after ^ newer->before) & word->mask & known;
    bool displaced = t->by_qp && word->qpn != newer->qpn;
    uint64_t older = changed || displaced ? 0 : word->mask;

    word->before = (word->before & older) | (newer->before & ~older);
    word->after = (word->after & ~newer->mask) | (newer->after & newer->mask);
    word->qpn = newer->qpn;
    word->key = newer->key;
    set_mask(t, chunk, word, older | newer->mask);
}

/* What is to be taken out of a layer */
typedef struct Selection {
    uint64_t start, end;
    uint32_t qpn;               /* zero: any */
    Layer *to;                  /* NULL: it is durable */
    uint64_t lowest, highest;   /* with a qpn, bounds of the words taken */
} Selection;

/* What most flushes come to: all of a chunk goes to a layer that lacks it */
static bool move_chunk(Layer *layer, Chunk *chunk, const Selection *sel)
{
    if (!sel->to || sel->qpn || sel->start > word_offset(chunk, 0) ||
        sel->end < word_offset(chunk, WORDS) ||
        find_chunk(sel->to, chunk->index)) {
        return false;
    }
    g_hash_table_remove(layer->chunks, &chunk->index);
    g_queue_unlink(&layer->order, &chunk->link);
    g_hash_table_insert(sel->to->chunks, &chunk->index, chunk);
    g_queue_push_tail_link(&sel->to->order, &chunk->link);
    return true;
}

static void take_from_chunk(PmemTracker *t, Layer *layer, Chunk *chunk,
                            Selection *sel)
{
    Chunk *to = NULL;

    if (move_chunk(layer, chunk, sel)) {
        return;
    }
    for (size_t i = 0; i < WORDS; i++) {
        Word part = chunk->words[i];
        uint64_t at = word_offset(chunk, i);

        part.mask &= range_mask(at, sel->start, sel->end);
        if (!part.mask || (sel->qpn && part.qpn != sel->qpn)) {
            continue;
        }
        set_mask(t, chunk, &chunk->words[i], chunk->words[i].mask & ~part.mask);
        if (sel->to) {
            to = to ?: touch_chunk(sel->to, chunk->index);
            overlay(t, to, i, &part, part.mask);
        }
        sel->lowest = MIN(sel->lowest, at);
        sel->highest = MAX(sel->highest, at + WORD);
    }
    if (!chunk->bytes) {
        free_chunk(t, layer, chunk);
    }
}

/* Walks the range or the layer, whichever is shorter */
static void take(PmemTracker *t, Layer *layer, Selection *sel)
{
    uint64_t first = sel->start / PMEM_TRACKER_CHUNK;
    uint64_t last = (sel->end - 1) / PMEM_TRACKER_CHUNK;
    GList *next;

    if (last - first < layer->order.length) {
        for (uint64_t index = first; index <= last; index++) {
            Chunk *chunk = find_chunk(layer, index);

            if (chunk) {
                take_from_chunk(t, layer, chunk, sel);
            }
        }
        return;
    }
    for (GList *link = layer->order.head; link; link = next) {
        Chunk *chunk = link->data;

        next = link->next;
        if (chunk->index >= first && chunk->index <= last) {
            take_from_chunk(t, layer, chunk, sel);
        }
    }
}

void pmem_tracker_write_back(PmemTracker *t, uint64_t offset, uint64_t len)
{
    Selection sel = { .start = offset, .end = offset + len };

    for (int i = 0; i < NUM_LAYERS; i++) {
        take(t, &t->layers[i], &sel);
    }
}

static uint64_t num_chunks(const PmemTracker *t)
{
    return t->layers[SYNCING].order.length + t->layers[CLAIMED].order.length +
           t->layers[VOLATILE].order.length;
}

/* As a cache does when it is full, this makes the oldest data durable */
static void evict(PmemTracker *t, uint64_t limit)
{
    for (int i = 0; i < NUM_LAYERS; i++) {
        GQueue *order = &t->layers[i].order;

        while (order->head && num_chunks(t) * PMEM_TRACKER_CHUNK > limit) {
            uint64_t unflushed = t->unflushed;

            pmem_tracker_write_back(t, word_offset(order->head->data, 0),
                                    PMEM_TRACKER_CHUNK);
            t->evicted += unflushed - t->unflushed;
        }
    }
}

static Word written_word(const PmemTracker *t, const PmemWrite *write,
                         uint64_t at)
{
    uint64_t start = MAX(at, write->offset);
    uint64_t end = MIN(at + WORD, write->offset + write->len);
    const uint8_t *before = (const uint8_t *)write->before +
                            (start - write->offset);
    const uint8_t *after = (const uint8_t *)write->after +
                           (start - write->offset);
    Word word = { .mask = UINT64_MAX, .qpn = write->qpn, .key = write->key };

    if (end - start == WORD) {
        memcpy(&word.before, before, WORD);
        memcpy(&word.after, after, WORD);
        return word;
    }
    word.mask = range_mask(at, start, end);
    word.before = memory_word(t, at);
    memcpy((uint8_t *)&word.before + (start - at), before, end - start);
    memcpy((uint8_t *)&word.after + (start - at), after, end - start);
    return word;
}

void pmem_tracker_write(PmemTracker *t, const PmemWrite *write)
{
    uint64_t end = write->offset + write->len;
    Chunk *chunk = NULL;

    t->by_qp |= write->by_qp;
    for (uint64_t at = write->offset & -WORD; write->len && at < end;
         at += WORD) {
        Word word = written_word(t, write, at);
        size_t i = at / WORD % WORDS;

        if (!chunk || !i) {
            chunk = touch_chunk(&t->layers[VOLATILE], at / PMEM_TRACKER_CHUNK);
        }
        overlay(t, chunk, i, &word, UINT64_MAX);
    }
    evict(t, write->limit);
}

void pmem_tracker_flush(PmemTracker *t, uint64_t offset, uint64_t len)
{
    Selection sel = { offset, offset + len, 0, &t->layers[CLAIMED], 0, 0 };

    take(t, &t->layers[VOLATILE], &sel);
}

bool pmem_tracker_flush_qp(PmemTracker *t, uint32_t qpn, uint64_t *offset,
                           uint64_t *len)
{
    Selection sel = { 0, t->size, qpn, &t->layers[CLAIMED], UINT64_MAX, 0 };

    take(t, &t->layers[VOLATILE], &sel);
    *offset = sel.lowest;
    *len = sel.highest - sel.lowest;
    return sel.highest;
}

bool pmem_tracker_has_writes_of(PmemTracker *t, uint32_t qpn)
{
    for (GList *link = t->layers[VOLATILE].order.head; link;
         link = link->next) {
        const Chunk *chunk = link->data;

        for (size_t i = 0; i < WORDS; i++) {
            if (chunk->words[i].mask && chunk->words[i].qpn == qpn) {
                return true;
            }
        }
    }
    return false;
}

static void swap_layers(PmemTracker *t, int a, int b)
{
    Layer layer = t->layers[a];

    t->layers[a] = t->layers[b];
    t->layers[b] = layer;
}

/* Lays all of layer @from on the bottom one */
static void sink(PmemTracker *t, int from)
{
    Selection sel = { .end = t->size, .to = &t->layers[SYNCING] };

    if (t->layers[SYNCING].order.head) {
        take(t, &t->layers[from], &sel);
    } else {
        swap_layers(t, SYNCING, from);
    }
}

void pmem_tracker_sync_start(PmemTracker *t)
{
    sink(t, CLAIMED);
}

void pmem_tracker_sync_done(PmemTracker *t, bool durable)
{
    if (durable) {
        clear_layer(t, &t->layers[SYNCING]);
        return;
    }
    sink(t, CLAIMED);
    sink(t, VOLATILE);
    swap_layers(t, SYNCING, VOLATILE);
}

static void lose_word(const Word *word, uint64_t at,
                      void (*lose)(void *opaque, const PmemLoss *loss),
                      void *opaque)
{
    const uint8_t *tracked = (const uint8_t *)&word->mask;

    for (size_t i = 0; i < WORD; i++) {
        PmemLoss loss = { at + i, 0, (const uint8_t *)&word->before + i,
                          word->qpn, word->key };

        for (; i < WORD && tracked[i]; i++) {
            loss.len++;
        }
        if (loss.len) {
            lose(opaque, &loss);
        }
    }
}

static int compare_chunks(const void *a, const void *b, void *unused)
{
    const Chunk *x = a, *y = b;

    return (x->index > y->index) - (x->index < y->index);
}

void pmem_tracker_cut(PmemTracker *t, uint64_t seed,
                      void (*lose)(void *opaque, const PmemLoss *loss),
                      void *opaque)
{
    GQueue *order = &t->layers[VOLATILE].order;

    pmem_tracker_sync_done(t, false);
    g_queue_sort(order, compare_chunks, NULL);
    for (GList *link = order->head; link; link = link->next) {
        const Chunk *chunk = link->data;

        for (size_t i = 0; i < WORDS; i++) {
            const Word *word = &chunk->words[i];
            uint64_t at = word_offset(chunk, i);

            if (word->mask &&
                !((memory_word(t, at) ^ word->after) & word->mask) &&
                !(seed && rxf_random(seed, at) & 1)) {
                lose_word(word, at, lose, opaque);
            }
        }
    }
    clear(t);
}

uint64_t pmem_tracker_unflushed(const PmemTracker *t)
{
    return t->unflushed;
}

uint64_t pmem_tracker_evicted(const PmemTracker *t)
{
    return t->evicted;
}

/* A byte says which bytes of a word are tracked; the rest follows if any is */
static void migrate_word(PmemTracker *t, Chunk *chunk, size_t i,
                         RxfStream *stream)
{
    Word *word = &chunk->words[i];
    uint64_t mask = 0;
    unsigned bits = 0;

    for (size_t b = 0; b < WORD; b++) {
        bits |= (le64toh(word->mask) >> 8 * b & 1) << b;
    }
    if (!RXF_STREAM(stream, 1, bits, UINT8_MAX) ||
        !rxf_stream_check(stream, word_offset(chunk, i) < t->size,
                          "an unflushed write is outside its memory")) {
        return;
    }
    for (size_t b = 0; b < WORD; b++) {
        mask |= (bits >> b & 1) * UINT64_C(0xff) << 8 * b;
    }
    set_mask(t, chunk, word, htole64(mask));
    rxf_stream_bytes(stream, &word->before, WORD);
    rxf_stream_bytes(stream, &word->after, WORD);
    RXF_STREAM_U32(stream, word->qpn);
    RXF_STREAM_U32(stream, word->key);
}

static void migrate_layer(PmemTracker *t, Layer *layer, RxfStream *stream)
{
    /* A flush can split each chunk between two layers */
    uint64_t count = rxf_stream_number(stream, 4, layer->order.length,
                                       2 * PMEM_TRACKER_MAX_LIMIT /
                                        PMEM_TRACKER_CHUNK);

    for (GList *link = layer->order.head; count-- && !stream->error;
         link = g_list_next(link)) {
        Chunk *chunk = stream->loading ? NULL : link->data;
        uint64_t index = rxf_stream_number(stream, 8, chunk ? chunk->index : 0,
                                           UINT64_MAX / PMEM_TRACKER_CHUNK);

        chunk = chunk ?: touch_chunk(layer, index);
        for (size_t i = 0; i < WORDS; i++) {
            migrate_word(t, chunk, i, stream);
        }
        rxf_stream_check(stream, chunk->bytes, "an unflushed write is empty");
    }
}

bool pmem_tracker_migrate(PmemTracker *t, RxfStream *stream)
{
    if (stream->loading) {
        clear(t);
    }
    RXF_STREAM_U64(stream, t->evicted);
    RXF_STREAM_BOOL(stream, t->by_qp);
    for (int i = 0; i < NUM_LAYERS; i++) {
        migrate_layer(t, &t->layers[i], stream);
    }
    if (stream->loading && stream->error) {
        clear(t);
    } else if (stream->loading) {
        pmem_tracker_sync_start(t);
    }
    return !stream->error;
}
