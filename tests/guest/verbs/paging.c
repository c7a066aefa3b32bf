/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging
 */

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "cases.h"

#define PAGED       (MR_RIGHTS | IBV_ACCESS_ON_DEMAND)
#define READ_WRITE  (PROT_READ | PROT_WRITE)

/* Not in rdma-core 56 */
#define ODP_FLUSH_AND_ATOMIC_WRITE 0xc0

#define AT(mr, address) .rkey = (mr)->rkey, .remote = (uintptr_t)(address)
#define FROM(mr, address) .lkey = (mr)->lkey, .local = (address)

static struct ibv_mr *implicit_region(unsigned rights)
{
    return region(NULL, SIZE_MAX, PAGED | rights);
}

/* Linux answers from a cache for 10 ms, which is up to four of its ticks */
static uint64_t fresh_counter(const char *name)
{
    usleep(25000);
    return counter(name);
}

static void map_at(void *address, size_t length, int fd)
{
    MADE(mmap(address, length, READ_WRITE, MAP_FIXED |
              (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), fd, 0));
}

static uint8_t *map_aligned(size_t length)
{
    uintptr_t start = (uintptr_t)map_memory(length + HUGE_PAGE);

    return (uint8_t *)roundup(start, HUGE_PAGE);
}

static int new_file(const char *path, size_t length)
{
    int fd = path ? open(path, O_RDWR | O_CREAT | O_TRUNC, 0600)
                  : memfd_create("paging", 0);

    CHECK(fd >= 0);
    OK(ftruncate(fd, length));
    if (path) {
        OK(unlink(path));
    }
    return fd;
}

CASE(paging_capabilities)
{
    unsigned ud = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                  IBV_ODP_SUPPORT_SRQ_RECV;
    unsigned uc = ud | IBV_ODP_SUPPORT_WRITE;

    EQUAL(device.odp_caps.general_caps,
          IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
    EQUAL(device.odp_caps.per_transport_caps.ud_odp_caps, ud);
    EQUAL(device.odp_caps.per_transport_caps.uc_odp_caps, uc);
    EQUAL(device.odp_caps.per_transport_caps.rc_odp_caps,
          uc | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
          ODP_FLUSH_AND_ATOMIC_WRITE);
}

/* Each finds its pages absent, at both ends */
static void check_operations(struct ibv_mr *mr, uint8_t *memory)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS), *b = a->peer;
    uint64_t faults = fresh_counter("page_faults");
    uint64_t *words = (uint64_t *)(memory + 40 * PAGE);
    size_t length = 3 * PAGE;

    memcpy(memory + 5, noise(), length);
    RUN(a, RDMA_WRITE, SUCCESS, FROM(mr, memory + 5), .length = length,
        AT(mr, memory + 8 * PAGE + 1));
    SAME(memory + 8 * PAGE + 1, noise(), length);

    memcpy(memory + 16 * PAGE, noise() + 1, length);
    RUN(a, RDMA_READ, SUCCESS, FROM(mr, memory + 24 * PAGE), .length = length,
        AT(mr, memory + 16 * PAGE));
    SAME(memory + 24 * PAGE, noise() + 1, length);

    RECEIVE(b, FROM(mr, memory + 32 * PAGE));
    RUN(a, SEND, SUCCESS, .length = length);
    EXPECT(b, 0, SUCCESS);
    SAME(memory + 32 * PAGE, noise(), length);

    words[0] = words[1024] = 40;
    RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, FROM(mr, words + 512), AT(mr, words),
        .operand = 2);
    RUN(a, ATOMIC_CMP_AND_SWP, SUCCESS, AT(mr, words + 1024), .operand = 40,
        .swap = 7);
    RUN(a, ATOMIC_WRITE, SUCCESS, AT(mr, words + 1536), .local = words);
    RUN(a, FLUSH, SUCCESS, AT(mr, words));
    CHECK(words[0] == 42 && words[512] == 40 && words[1024] == 7 &&
          words[1536] == 42);
    CHECK(fresh_counter("page_faults") - faults >= 9);
}

CASE(explicit_region_takes_every_rc_operation)
{
    uint8_t *memory = map_memory(64 * PAGE);

    check_operations(region(memory + 5, 63 * PAGE,
                            PAGED | IBV_ACCESS_FLUSH_GLOBAL), memory);
}

CASE(implicit_region_takes_every_rc_operation)
{
    struct ibv_mr *mr = implicit_region(IBV_ACCESS_FLUSH_GLOBAL);
    uint8_t on_stack[8] = "";
    End *a = PAIR();

    check_operations(mr, map_memory(64 * PAGE));
    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, on_stack));
    SAME(on_stack, noise(), 8);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, AT(mr, 0xffffffff81000000));
    join(a, a->peer);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, AT(mr, 0));
}

CASE(no_message_is_lost_to_a_page_fault)
{
    struct ibv_mr *mr = implicit_region(0);

    for (int i = 0; i < 6; i++) {
        enum ibv_qp_type type = IBV_QPT_RC + i / 2;
        End *a = PAIR(.type = type, .srq = i % 2 ? new_srq(15, 1) : NULL);
        uint8_t *from = map_memory(PAGE), *to = map_memory(8 * PAGE);

        memcpy(from, noise(), PAGE);
        for (int n = 0; n < 8; n++) {
            RECEIVE(a->peer, FROM(mr, to + n * PAGE), .length = PAGE, .id = n);
        }
        for (int n = 0; n < 8; n++) {
            POST(a, SEND, FROM(mr, from + n), .length = 900);
        }
        for (int n = 0; n < 8; n++) {
            EXPECT(a->peer, n, SUCCESS);
            SAME(to + n * PAGE + (a->ah ? GRH : 0), noise() + n, 900);
        }
    }
}

CASE(registration_takes_no_memory)
{
    size_t length = 32 * KIB * MIB;
    uint8_t *memory = MADE(mmap(NULL, length, READ_WRITE, MAP_PRIVATE |
                                MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    struct ibv_mr *mr = region(memory, length, PAGED);
    uint8_t *last = memory + length - PAGE, resident;
    End *a = PAIR();

    OK(mincore(last, PAGE, &resident));
    EQUAL(resident & 1, 0);
    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, last));
    SAME(last, noise(), 8);
    REFUSED(ibv_reg_mr(pd, memory, device.orig_attr.max_mr_size + 1, PAGED),
            EINVAL);
    REFUSED(ibv_reg_mr(pd, (void *)-PAGE, 8, PAGED), EFAULT);
}

CASE(region_follows_the_address_space)
{
    uint8_t *memory = map_memory(3 * PAGE), *page = memory + 2 * PAGE;
    struct ibv_mr *mr = region(memory, 3 * PAGE, PAGED);
    End *a = PAIR(), *b = a->peer;

    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, memory), .length = 3 * PAGE);
    OK(mprotect(page, PAGE, PROT_READ));
    RUN(a, RDMA_READ, SUCCESS, AT(mr, page), .local = a->buf + 3 * PAGE);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, AT(mr, page));
    join(a, b);
    RUN(a, RDMA_READ, LOC_PROT_ERR, FROM(mr, page));
    SAME(page, noise() + 2 * PAGE, PAGE);

    OK(munmap(page, PAGE));
    join(a, b);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, AT(mr, memory),
        .length = 3 * PAGE);
    join(a, b);
    RUN(a, RDMA_WRITE, LOC_PROT_ERR, FROM(mr, memory),
        .length = 3 * PAGE);
    CHECK(is_zero(b->buf, 3 * PAGE));

    map_at(page, PAGE, -1);
    join(a, b);
    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, page));
    SAME(page, noise(), 8);
}

CASE(write_never_reaches_the_zero_page)
{
    uint8_t *memory = map_memory(2 * PAGE);
    struct ibv_mr *mr = region(memory, 2 * PAGE, PAGED);
    End *a = PAIR();

    RUN(a, RDMA_READ, SUCCESS, AT(mr, memory), FROM(a->peer->mr, a->peer->buf),
        .length = 2 * PAGE);
    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, memory));
    SAME(memory, noise(), 8);
    CHECK(is_zero(memory + PAGE, PAGE));
}

CASE(paged_region_with_an_iova_a_window_and_huge_pages)
{
    uint8_t *memory = MADE(mmap(NULL, 2 * HUGE_PAGE, READ_WRITE, MAP_PRIVATE |
                                MAP_ANONYMOUS | MAP_HUGETLB, -1, 0));
    struct ibv_mr *mr = MADE(ibv_reg_mr_iova2(pd, memory + 9, HUGE_PAGE + PAGE,
                                              PAGE + 9,
                                              PAGED | IBV_ACCESS_HUGETLB));
    struct ibv_mw *mw = MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
    End *a = PAIR(), *b = a->peer;
    uint32_t rkey = post_bind(b, mw, (struct ibv_mw_bind_info) {
        mr, HUGE_PAGE, 2 * PAGE, IBV_ACCESS_REMOTE_WRITE });

    EXPECT(b, 0, SUCCESS);
    RUN(a, RDMA_WRITE, SUCCESS, .rkey = rkey, .remote = HUGE_PAGE,
        .length = 2 * PAGE);
    SAME(memory + HUGE_PAGE - PAGE, noise(), 2 * PAGE);
    EQUAL(ibv_dereg_mr(mr), EBUSY);
    OK(ibv_dealloc_mw(mw));
    OK(ibv_dereg_mr(mr));
}

CASE(region_outlives_its_process)
{
    uint32_t *rkey = (uint32_t *)map_memory(PAGE);
    uint8_t *memory = map_memory(PAGE);
    End *a = PAIR();
    pid_t child;
    int status;

    map_at(rkey, PAGE, new_file(NULL, PAGE));
    child = fork();
    if (!child) {
        *rkey = implicit_region(0)->rkey;
        pause();
    }
    UNTIL(__atomic_load_n(rkey, __ATOMIC_ACQUIRE));
    RUN(a, RDMA_WRITE, SUCCESS, .rkey = *rkey, .remote = (uintptr_t)memory);
    CHECK(is_zero(memory, PAGE));
    OK(kill(child, SIGKILL));
    CHECK(wait(&status) > 0);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = *rkey,
        .remote = (uintptr_t)memory);
}

static void check_flush(uint8_t *pmem)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS);
    struct ibv_mr *mr = implicit_region(FLUSH_RIGHTS);
    uint64_t written;

    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, pmem), .length = 2 * PAGE);
    /* The device has to find the pages again */
    OK(mprotect(pmem, 2 * HUGE_PAGE, PROT_READ));
    OK(mprotect(pmem, 2 * HUGE_PAGE, READ_WRITE));
    written = fresh_counter("unflushed_bytes");
    RUN(a, FLUSH, SUCCESS, AT(mr, pmem), .length = 2 * PAGE,
        .placement = IBV_FLUSH_PERSISTENT);
    CHECK(written - fresh_counter("unflushed_bytes") >= 2 * PAGE);
    SAME(pmem, noise(), 2 * PAGE);
    RUN(a, FLUSH, SUCCESS, AT(mr, pmem), .length = 2 * HUGE_PAGE,
        .placement = IBV_FLUSH_PERSISTENT);
    RUN(a, FLUSH, REM_OP_ERR, AT(mr, a->buf),
        .placement = IBV_FLUSH_PERSISTENT);
}

CASE(paged_pmem_is_flushed_and_ram_is_not)
{
    check_flush(map_file(DAX, 0, 2 * HUGE_PAGE));
}

/* ibv_advise_mr(), which the provider has only from rdma-core 59 on */
static int advise(struct ibv_mr *mr, int advice, void *address, uint32_t length)
{
    struct ibv_sge sge = { (uintptr_t)address, length, mr->lkey };
    struct {
        struct ib_uverbs_ioctl_hdr header;
        struct ib_uverbs_attr attrs[4];
    } call = { {
        .length = sizeof(call), .object_id = UVERBS_OBJECT_MR,
        .method_id = UVERBS_METHOD_ADVISE_MR, .num_attrs = 4,
        .driver_id = RDMA_DRIVER_RXE,
    }, {
        { UVERBS_ATTR_ADVISE_MR_PD_HANDLE, 0, .data = pd->handle },
        { UVERBS_ATTR_ADVISE_MR_ADVICE, 8, .data = advice },
        { UVERBS_ATTR_ADVISE_MR_FLAGS, 4, .data = IBV_ADVISE_MR_FLAG_FLUSH },
        { UVERBS_ATTR_ADVISE_MR_SGE_LIST, sizeof(sge),
          .data = (uintptr_t)&sge },
    } };

    return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0;
}

#define ADVISE(mr, advice, ...) \
    advise(mr, IBV_ADVISE_MR_ADVICE_##advice, __VA_ARGS__)

CASE(prefetched_pages_do_not_fault)
{
    uint8_t *memory = map_memory(4 * PAGE), resident;
    struct ibv_mr *mr = region(memory, 4 * PAGE, PAGED);
    uint64_t faults = fresh_counter("page_faults");
    End *a = PAIR(.rnr_retry = 0);

    memory[2 * PAGE] = 1;
    OK(ADVISE(mr, PREFETCH, memory, PAGE));
    OK(ADVISE(mr, PREFETCH_WRITE, memory + PAGE, 1));
    OK(ADVISE(mr, PREFETCH_NO_FAULT, memory + 2 * PAGE, 2 * PAGE));
    OK(mincore(memory + 3 * PAGE, PAGE, &resident));
    EQUAL(resident & 1, 0);
    RUN(a, RDMA_WRITE, SUCCESS, AT(mr, memory + PAGE), .length = 2 * PAGE);
    RUN(a, RDMA_READ, SUCCESS, AT(mr, memory));
    EQUAL(fresh_counter("page_faults"), faults);
    RUN(a, RDMA_WRITE, RNR_RETRY_EXC_ERR, AT(mr, memory));
}

CASE(bad_advice_is_refused)
{
    uint8_t *memory = map_memory(2 * PAGE);
    struct ibv_mr *mr = region(memory, 2 * PAGE, PAGED);
    struct ibv_mr *foreign = MADE(ibv_reg_mr(MADE(ibv_alloc_pd(context)),
                                             memory, PAGE, PAGED));

    EQUAL(advise(mr, 3, memory, 1), EOPNOTSUPP);
    EQUAL(ADVISE(mr, PREFETCH, memory + 1, 2 * PAGE), EFAULT);
    EQUAL(ADVISE(foreign, PREFETCH, memory, 1), EPERM);
    EQUAL(ADVISE(region(memory, PAGE, IBV_ACCESS_ON_DEMAND), PREFETCH_WRITE,
                 memory, 1), EPERM);
    EQUAL(ADVISE(region(memory, PAGE, MR_RIGHTS), PREFETCH, memory, 1), ENOENT);
    OK(munmap(memory + PAGE, PAGE));
    EQUAL(ADVISE(mr, PREFETCH, memory, 2 * PAGE), EFAULT);
}

/* Taking pages away while WRITEs to them are in flight */

#define TARGET  HUGE_PAGE
#define PIECE   NOISE_SIZE
#define PIECES  (TARGET / PIECE)
#define WRITES  (4 * PIECES)
#define ROUNDS  3

typedef struct Target {
    uint8_t *memory;
    int fd;                     /* negative for anonymous memory */
    struct ibv_mr *mr;
    End *writer;
} Target;

/* With a larger MTU, each WRITE would be over within its doorbell */
static Target new_target(int fd)
{
    Target t = { map_aligned(TARGET), fd, implicit_region(0),
                 PAIR(.size = PIECE, .depth = WRITES, .mtu = IBV_MTU_256) };

    map_at(t.memory, TARGET, fd);
    OK(madvise(t.memory, TARGET, MADV_NOHUGEPAGE));
    return t;
}

static void start_writes(Target *t, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        POST(t->writer, RDMA_WRITE, .length = PIECE,
             AT(t->mr, t->memory + i % PIECES * PIECE));
    }
}

/* Returns whether all have succeeded */
static bool finish_writes(Target *t, unsigned count)
{
    bool ok = true;

    while (count--) {
        enum ibv_wc_status status = next_wc(HERE, t->writer->cq).status;

        CHECK(!status || status == (ok ? IBV_WC_REM_ACCESS_ERR
                                       : IBV_WC_WR_FLUSH_ERR));
        ok &= !status;
    }
    if (!ok) {
        join(t->writer, t->writer->peer);
    }
    return ok;
}

/* Tries until it sees most of them still in flight, and returns how many */
static unsigned catch_writes(Target *t)
{
    for (double start = now();;) {
        struct ibv_wc wc[WRITES];
        int done;

        start_writes(t, WRITES);
        done = ibv_poll_cq(t->writer->cq, WRITES, wc);
        CHECK(!done || (done > 0 && !wc[done - 1].status));
        if (done < (int)WRITES / 2) {
            return WRITES - done;
        }
        CHECK(finish_writes(t, WRITES - done));
        pause_at(HERE, "WRITEs in flight", start);
    }
}

static void write_all(Target *t)
{
    start_writes(t, PIECES);
    CHECK(finish_writes(t, PIECES));
}

static void check_written(Target *t)
{
    for (size_t i = 0; i < PIECES; i++) {
        SAME(t->memory + i * PIECE, t->writer->buf, PIECE);
    }
}

/*
 * Linux hands out first the pages that were freed last, so a stray WRITE lands
 * in the canary. With @may_fail the address has no memory for a moment.
 */
static void check_revoking(int fd, void (*revoke)(Target *), bool may_fail)
{
    uint64_t invalidated = fresh_counter("invalidated_pages");
    uint8_t *canary = map_memory(2 * TARGET);
    Target t = new_target(fd);

    OK(madvise(canary, 2 * TARGET, MADV_NOHUGEPAGE));
    for (int round = 0; round < ROUNDS; round++) {
        unsigned in_flight;

        write_all(&t);
        in_flight = catch_writes(&t);
        revoke(&t);
        OK(madvise(canary, 2 * TARGET, MADV_POPULATE_WRITE));
        CHECK(finish_writes(&t, in_flight) || may_fail);
        memcpy(t.writer->buf, noise() + round + 1, PAGE);
        write_all(&t);
        check_written(&t);
        CHECK(is_zero(canary, 2 * TARGET));
        OK(madvise(canary, 2 * TARGET, MADV_DONTNEED));
    }
    CHECK(fresh_counter("invalidated_pages") > invalidated);
}

static void unmap(Target *t)
{
    OK(munmap(t->memory, TARGET));
    map_at(t->memory, TARGET, t->fd);
}

static void discard(Target *t)
{
    OK(madvise(t->memory, TARGET, MADV_DONTNEED));
}

static void truncate_file(Target *t)
{
    OK(ftruncate(t->fd, 0));
    OK(ftruncate(t->fd, TARGET));
}

static void punch_hole(Target *t)
{
    OK(fallocate(t->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE,
                 TARGET / 2));
}

static void write_text(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);

    CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0);
    close(fd);
}

/* Collapsing always moves them, and compaction where it sees fit */
static void migrate(Target *t)
{
    write_text("/proc/sys/vm/compact_memory", "1");
    OK(madvise(t->memory, TARGET, MADV_HUGEPAGE));
    UNTIL(!madvise(t->memory, TARGET, MADV_COLLAPSE));
    OK(madvise(t->memory, TARGET, MADV_NOHUGEPAGE));
    /* Splits it again, for the next round */
    OK(madvise(t->memory, PAGE, MADV_COLD));
}

static void page_out(Target *t)
{
    OK(msync(t->memory, TARGET, MS_SYNC));
    OK(madvise(t->memory, TARGET, MADV_PAGEOUT));
}

CASE(munmap_under_traffic)
{
    check_revoking(-1, unmap, true);
    check_revoking(-1, discard, false);
}

CASE(truncation_under_traffic)
{
    check_revoking(new_file(NULL, TARGET), truncate_file, true);
}

CASE(hole_punching_under_traffic)
{
    check_revoking(new_file(NULL, TARGET), punch_hole, false);
}

CASE(page_migration_under_traffic)
{
    check_revoking(-1, migrate, false);
}

CASE(reclaim_under_traffic)
{
    check_revoking(new_file("/share/paged", TARGET), page_out, false);
}

CASE(fork_under_traffic)
{
    Target t = new_target(-1);
    int done[2], status;
    unsigned in_flight;
    char byte;

    OK(pipe(done));
    write_all(&t);
    in_flight = catch_writes(&t);
    if (!fork()) {
        EQUAL(read(done[0], &byte, 1), 1);
        check_written(&t);
        _exit(0);
    }
    CHECK(finish_writes(&t, in_flight));
    memset(t.writer->buf, 7, PIECE);
    write_all(&t);
    check_written(&t);
    EQUAL(write(done[1], "", 1), 1);
    CHECK(wait(&status) > 0 && !status);
}

CASE(deregistration_under_page_faults)
{
    Target t = new_target(-1);

    for (int round = 0; round < 2 * ROUNDS; round++) {
        discard(&t);
        start_writes(&t, WRITES);
        usleep(round * 200);
        OK(ibv_dereg_mr(t.mr));
        memset(t.memory, 0, TARGET);
        finish_writes(&t, WRITES);
        CHECK(is_zero(t.memory, TARGET));
        t.mr = implicit_region(0);
    }
    /* And so does the process go */
    start_writes(&t, WRITES);
}

/* A page that the CPU never wrote to must not be thought clean */
CASE(what_the_device_wrote_is_not_reclaimed)
{
    Target t = new_target(-1);

    memset(t.memory, 1, TARGET);
    OK(madvise(t.memory, TARGET, MADV_FREE));
    write_all(&t);
    OK(madvise(t.memory, TARGET, MADV_PAGEOUT));
    check_written(&t);
}

/* The last steps are small, or one could take more than can be reclaimed */
static size_t next_bite(void)
{
    struct sysinfo info;

    OK(sysinfo(&info));
    return MAX(info.freeram * info.mem_unit, 65 * MIB) - 64 * MIB;
}

/* Takes memory until the kernel has had to reclaim the target's */
PART(memory_pressure_under_traffic)
{
    Target t = new_target(new_file("/share/paged", TARGET));
    uint64_t invalidated;

    write_all(&t);
    OK(msync(t.memory, TARGET, MS_SYNC));
    OK(madvise(t.memory, TARGET, MADV_COLD));
    OK(ADVISE(t.mr, PREFETCH, t.memory, TARGET));
    invalidated = fresh_counter("invalidated_pages");
    while (counter("invalidated_pages") == invalidated) {
        size_t step = next_bite();
        uint8_t *hog = map_memory(step);

        for (size_t i = 0; i < PIECES; i++) {
            POST(t.writer, RDMA_READ, .length = PIECE,
                 AT(t.mr, t.memory + i * PIECE));
        }
        OK(madvise(hog, step, MADV_POPULATE_WRITE));
        CHECK(finish_writes(&t, PIECES));
    }
    for (size_t i = 0; i < PIECES; i++) {
        memset(t.writer->buf, 0, PIECE);
        RUN(t.writer, RDMA_READ, SUCCESS, .length = PIECE,
            AT(t.mr, t.memory + i * PIECE));
        SAME(t.writer->buf, noise(), PIECE);
    }
    memset(t.writer->buf, 7, PIECE);
    write_all(&t);
    check_written(&t);
}

/* With --pmem-mode fsdax */

#define DAX_FILE "/pmem/paged"

PART(fsdax_is_refused_unless_paged)
{
    uint8_t *memory = map_aligned(2 * HUGE_PAGE);

    /* All of it is a hole */
    map_at(memory, 2 * HUGE_PAGE, new_file(DAX_FILE, 2 * HUGE_PAGE));
    check_flush(memory);
    REFUSED(ibv_reg_mr(pd, memory, PAGE, MR_RIGHTS), EOPNOTSUPP);
}

PART(fsdax_blocks_go_under_traffic)
{
    check_revoking(new_file(DAX_FILE, TARGET), truncate_file, true);
    check_revoking(new_file(DAX_FILE, TARGET), punch_hole, false);
    check_revoking(new_file(DAX_FILE, TARGET), page_out, false);
}

/* A frozen file system makes a write fault wait */
PART(fsdax_fault_stalls_only_its_qp)
{
    Target t = new_target(new_file(DAX_FILE, TARGET));
    End *hasty = PAIR(.timeout = 8, .retry = 0), *other = PAIR();
    uint8_t *memory = map_memory(PAGE);
    uint64_t faults = fresh_counter("page_faults");
    struct ibv_wc wc;

    OK(ioctl(t.fd, FIFREEZE, 0));
    POST(hasty, RDMA_WRITE, AT(t.mr, t.memory));
    RUN(other, RDMA_WRITE, SUCCESS, AT(t.mr, memory));
    SAME(memory, noise(), 8);
    EQUAL(fresh_counter("page_faults") - faults, 2);
    EQUAL(ibv_poll_cq(hasty->cq, 1, &wc), 0);
    OK(ioctl(t.fd, FITHAW, 0));
    EXPECT(hasty, 0, SUCCESS);
    SAME(t.memory, noise(), 8);
}
