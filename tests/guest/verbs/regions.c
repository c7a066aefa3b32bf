/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Regions of dma-bufs and of device memory, and re-registration
 */

#include "cases.h"

#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS)
#define DM_RIGHTS (RIGHTS | IBV_ACCESS_ZERO_BASED)
#define IOVA 0x7000000

/* Tries on new QPs, since a failure ends them */
static enum ibv_wc_status write_to(struct ibv_pd *domain, uint32_t rkey,
                                   uint64_t address, uint32_t length)
{
    End *a = PAIR(.pd = domain);

    POST(a, RDMA_WRITE, .rkey = rkey, .remote = address, .length = length);
    return next_wc(HERE, a->cq).status;
}

#define WRITE(mr, address, length, status) \
    EQUAL(write_to(pd, (mr)->rkey, (uintptr_t)(address), length), \
          IBV_WC_##status)

CASE(dmabuf_region_is_its_range_of_the_buffer)
{
    size_t offset = PAGE + 24, length = 2 * PAGE + 5;
    uint8_t *memory;
    int fd = new_dmabuf(5 * PAGE, &memory);
    struct ibv_mr *mr = MADE(ibv_reg_dmabuf_mr(pd, offset, length, IOVA + 24,
                                               fd, RIGHTS));
    End *a = PAIR();

    OK(close(fd));
    WRITE(mr, IOVA + 24, length + 1, REM_ACCESS_ERR);
    WRITE(mr, IOVA + 23, 1, REM_ACCESS_ERR);
    WRITE(mr, IOVA + 24, length, SUCCESS);
    SAME(memory + offset, noise(), length);
    CHECK(is_zero(memory, offset) && is_zero(memory + offset + length, PAGE));

    /* The region alone holds the memory now */
    OK(munmap(memory, 5 * PAGE));
    RUN(a, RDMA_WRITE, SUCCESS, .lkey = mr->lkey, .local = (void *)(IOVA + 25),
        .length = PAGE);
    SAME(a->peer->buf, noise() + 1, PAGE);
    OK(ibv_dereg_mr(mr));
}

CASE(bad_dmabuf_regions_are_refused)
{
    uint8_t *memory;
    int fd = new_dmabuf(2 * PAGE, &memory);

    REFUSED(ibv_reg_dmabuf_mr(pd, PAGE, PAGE + 1, 0, fd, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dmabuf_mr(pd, -PAGE, 2 * PAGE, 0, fd, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dmabuf_mr(pd, 8, PAGE, 0, fd, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dmabuf_mr(pd, 0, 0, 0, fd, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, STDOUT_FILENO, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, 999, RIGHTS), EBADF);
}

CASE(device_memory_is_reached_by_copies_and_by_requests)
{
    struct ibv_dm *dm = new_dm(3 * PAGE);
    size_t offset = PAGE - 64, length = PAGE + 128;
    struct ibv_mr *mr = MADE(ibv_reg_dm_mr(pd, dm, offset, length, DM_RIGHTS));
    uint8_t *copy = map_memory(3 * PAGE);
    uint64_t word = 40;
    End *a = PAIR();

    WRITE(mr, 0, length + 1, REM_ACCESS_ERR);
    WRITE(mr, 0, length, SUCCESS);
    OK(ibv_memcpy_from_dm(copy, dm, 0, 3 * PAGE));
    SAME(copy + offset, noise(), length);
    CHECK(is_zero(copy, offset) && is_zero(copy + offset + length, PAGE - 64));

    OK(ibv_memcpy_to_dm(dm, offset + 8, &word, 8));
    RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, .rkey = mr->rkey, .remote = 8,
        .operand = 2);
    RUN(a, RDMA_WRITE, SUCCESS, .lkey = mr->lkey, .local = (void *)8);
    EQUAL(*(uint64_t *)a->peer->buf, 42);

    EQUAL(ibv_free_dm(dm), EBUSY);
    OK(ibv_dereg_mr(mr));
    OK(ibv_free_dm(dm));
}

static struct ibv_dm *try_dm(size_t length, uint32_t log_align)
{
    return ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr) {
        .length = length, .log_align_req = log_align });
}

CASE(device_memory_runs_out_and_comes_back_zeroed)
{
    struct ibv_dm *most = new_dm(device.max_dm_size - 64);
    uint8_t copy[64];

    EQUAL(device.max_dm_size, 256 * KIB);
    OK(ibv_memcpy_to_dm(most, 0, noise(), 64));
    new_dm(4);
    REFUSED(try_dm(4, 0), ENOMEM);
    OK(ibv_free_dm(most));
    REFUSED(try_dm(device.max_dm_size, 0), ENOMEM);
    REFUSED(try_dm(SIZE_MAX, 0), ENOMEM);
    OK(ibv_memcpy_from_dm(copy, new_dm(device.max_dm_size - 64), 0, 64));
    CHECK(is_zero(copy, 64));
}

CASE(bad_uses_of_device_memory_are_refused)
{
    struct ibv_dm *dm = new_dm(128);

    REFUSED(try_dm(0, 0), EINVAL);
    REFUSED(try_dm(64, 13), EINVAL);
    REFUSED(ibv_reg_dm_mr(pd, dm, 0, 128, RIGHTS), EINVAL);
    REFUSED(ibv_reg_dm_mr(pd, dm, 4, 128, DM_RIGHTS), EINVAL);
    REFUSED(ibv_reg_dm_mr(pd, dm, 0, 128, DM_RIGHTS | IBV_ACCESS_ON_DEMAND),
            EINVAL);
    CHECK(ibv_memcpy_to_dm(dm, 68, noise(), 64));
}

#define REREG(mr, what, ...) \
    ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_##what, __VA_ARGS__)
#define MOVE(mr, memory, length) REREG(mr, TRANSLATION, NULL, memory, length, 0)
#define ALLOW(mr, rights) REREG(mr, ACCESS, NULL, NULL, 0, rights)
#define NOT_CHANGED(call, error) \
    (EQUAL(call, IBV_REREG_MR_ERR_CMD), EQUAL(errno, error))

CASE(rereg_moves_a_region_and_keeps_its_key)
{
    uint8_t *old = map_memory(PAGE), *new = map_memory(3 * PAGE) + 8;
    struct ibv_mr *mr = region(old, PAGE, RIGHTS);
    uint32_t key = mr->rkey;

    OK(MOVE(mr, new, 2 * PAGE));
    EQUAL(mr->rkey, key);
    WRITE(mr, old, 8, REM_ACCESS_ERR);
    WRITE(mr, new, 2 * PAGE, SUCCESS);
    SAME(new, noise(), 2 * PAGE);
    CHECK(is_zero(old, PAGE));
}

CASE(rereg_changes_the_rights_and_the_pd)
{
    struct ibv_pd *other = MADE(ibv_alloc_pd(context));

    for (int paged = 0; paged < 2; paged++) {
        unsigned kind = paged ? IBV_ACCESS_ON_DEMAND : 0;
        uint8_t *memory = map_memory(PAGE);
        struct ibv_mr *mr = region(memory, PAGE, RIGHTS | kind);

        OK(ALLOW(mr, IBV_ACCESS_REMOTE_READ | kind));
        WRITE(mr, memory, 8, REM_ACCESS_ERR);
        OK(ALLOW(mr, RIGHTS | kind));
        WRITE(mr, memory, 8, SUCCESS);
        OK(REREG(mr, PD, pd, NULL, 0, 0));
        OK(REREG(mr, PD, other, NULL, 0, 0));
        WRITE(mr, memory, 16, REM_ACCESS_ERR);
        EQUAL(write_to(other, mr->rkey, (uintptr_t)memory, 16), IBV_WC_SUCCESS);
        SAME(memory, noise(), 16);
    }
}

CASE(rereg_goes_between_pinned_and_paged_memory)
{
    int both = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS;
    struct ibv_mr *mr = region(map_memory(PAGE), PAGE, RIGHTS), old;

    for (int round = 0; round < 3; round++) {
        uint8_t *memory = map_memory(PAGE);

        old = *mr;
        OK(ibv_rereg_mr(mr, both, NULL, memory, PAGE,
                        RIGHTS | (round < 2 ? IBV_ACCESS_ON_DEMAND : 0)));
        WRITE(&old, old.addr, 8, REM_ACCESS_ERR);
        WRITE(mr, memory, PAGE, SUCCESS);
        SAME(memory, noise(), PAGE);
    }
    OK(ibv_dereg_mr(mr));
}

/* Pages that were pinned for reading may be the zero page, or a file's */
CASE(rereg_gives_no_right_to_write_what_was_pinned_for_reading)
{
    uint8_t *memory = MADE(mmap(NULL, PAGE, PROT_READ,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    struct ibv_mr *mr = region(memory, PAGE, IBV_ACCESS_REMOTE_READ);

    NOT_CHANGED(ALLOW(mr, RIGHTS), EACCES);
    NOT_CHANGED(ALLOW(mr, IBV_ACCESS_MW_BIND), EACCES);
    WRITE(mr, memory, 8, REM_ACCESS_ERR);

    mr = region(memory, PAGE, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ON_DEMAND);
    OK(ALLOW(mr, RIGHTS | IBV_ACCESS_ON_DEMAND));
    WRITE(mr, memory, 8, REM_ACCESS_ERR);
    CHECK(is_zero(memory, PAGE));
}

CASE(failed_rereg_leaves_the_region_as_it_was)
{
    uint8_t *gone = map_memory(PAGE), *other = map_memory(PAGE);

    for (int paged = 0; paged < 2; paged++) {
        unsigned rights = MR_RIGHTS | (paged ? IBV_ACCESS_ON_DEMAND : 0);
        uint8_t *memory = map_memory(PAGE);
        struct ibv_mr *mr = region(memory, PAGE, rights);
        End *a = PAIR();

        if (!paged) {
            OK(mprotect(gone, PAGE, PROT_NONE));
            NOT_CHANGED(MOVE(mr, gone, PAGE), EFAULT);
            NOT_CHANGED(ALLOW(mr, rights | IBV_ACCESS_FLUSH_PERSISTENT),
                        EINVAL);
        }
        NOT_CHANGED(ALLOW(mr, rights ^ IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
        post_bind(a, MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_1)),
                  (struct ibv_mw_bind_info) { mr, (uintptr_t)memory, 8,
                                              REMOTE_RIGHTS });
        EXPECT(a, 0, SUCCESS);
        NOT_CHANGED(MOVE(mr, other, PAGE), EBUSY);
        WRITE(mr, memory, PAGE, SUCCESS);
        SAME(memory, noise(), PAGE);
    }
}

/* Linux has a page to pin for it, unless it is at the start of one */
CASE(empty_region_holds_no_byte)
{
    uint8_t *memory = map_memory(PAGE);
    struct ibv_mr *mr = region(memory + 8, 0, RIGHTS);

    WRITE(mr, memory + 8, 0, SUCCESS);
    WRITE(mr, memory + 8, 1, REM_ACCESS_ERR);
    OK(ibv_dereg_mr(mr));
    REFUSED(ibv_reg_mr(pd, memory, 0, RIGHTS), EINVAL);

    mr = MADE(ibv_reg_dm_mr(pd, new_dm(64), 8, 0, DM_RIGHTS));
    WRITE(mr, 0, 1, REM_ACCESS_ERR);
}
