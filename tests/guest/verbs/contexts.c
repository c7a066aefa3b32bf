/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Contexts: their doorbells, sharing one between processes, and its domains
 */

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "cases.h"
#include "hw/rdma/rxe-flush-abi.h"

static void write_and_read_back(End *a)
{
    RUN(a, RDMA_WRITE, SUCCESS, .length = PAGE);
    RUN(a, RDMA_READ, SUCCESS, .local = a->buf + PAGE + 1, .length = PAGE);
    SAME(a->buf + PAGE + 1, noise(), PAGE);
}

static void check_event(End *a)
{
    OK(ibv_req_notify_cq(a->cq, 0));
    RUN(a, RDMA_WRITE, SUCCESS);
    CHECK(readable(a->cq->channel->fd, PATIENCE));
}

static void spin(End *end)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(end->cq, 1, &wc)) {
        continue;
    }
    EQUAL(wc.status, IBV_WC_SUCCESS);
}

/* Strict seccomp allows write(), so the command file is closed too */
CASE(posting_polling_and_arming_make_no_system_call)
{
    End *a = pair_with_channel();

    if (!fork()) {
        OK(close(context->cmd_fd));
        OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
        for (int i = 0; i < 100; i++) {
            OK(ibv_req_notify_cq(a->cq, 0));
            RECEIVE(a->peer);
            POST(a, SEND);
            spin(a);
            spin(a->peer);
        }
        syscall(SYS_exit, 0);
    }
    reap();
    CHECK(readable(a->cq->channel->fd, PATIENCE));
    SAME(a->peer->buf, noise(), DEFAULT_LENGTH);
}

CASE(doorbells_outlast_a_child_that_closes_the_device)
{
    End *a = pair_with_channel();

    if (!fork()) {
        OK(ibv_close_device(context));
        _exit(0);
    }
    reap();
    write_and_read_back(a);
    check_event(a);
}

CASE(contexts_work_when_the_doorbell_pages_have_run_out)
{
    struct ibv_device *nic = context->device;
    struct ibv_context *first = MADE(ibv_open_device(nic));
    uint64_t before = device_clock();

    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 1024, 1024 }));
    for (int i = 0; i < RXF_NUM_CONTEXTS; i++) {
        MADE(ibv_open_device(nic));
    }
    use_context(ibv_open_device(nic));
    write_and_read_back(PAIR());
    check_event(pair_with_channel());
    CHECK(device_clock() > before);

    OK(ibv_close_device(first));
    use_context(ibv_open_device(nic));
    posting_polling_and_arming_make_no_system_call();
}

/* As a process does that was sent the command file */
CASE(imported_region_is_its_owners_memory)
{
    uint8_t *memory = map_memory(2 * PAGE);
    struct ibv_mr *mr = region(memory + 8, PAGE, MR_RIGHTS);

    if (!fork()) {
        struct ibv_mr *imported;
        End *a;

        import_context();
        imported = MADE(ibv_import_mr(pd, mr->handle));
        EQUAL(imported->length, PAGE);
        EQUAL(imported->lkey, mr->lkey);
        a = PAIR();
        RUN(a, RDMA_WRITE, SUCCESS, .remote = (uintptr_t)memory + 8,
            .rkey = imported->rkey, .length = PAGE);
        CHECK(is_zero(memory, 2 * PAGE));
        ibv_unimport_mr(imported);
        ibv_unimport_pd(pd);
        _exit(0);
    }
    reap();
    SAME(memory + 8, noise(), PAGE);
    write_and_read_back(PAIR());
    OK(ibv_dereg_mr(mr));
}

CASE(imported_device_memory_is_the_same_memory)
{
    struct ibv_dm *dm = new_dm(PAGE + 64);
    uint8_t copy[64];

    if (!fork()) {
        import_context();
        dm = MADE(ibv_import_dm(context, dm->handle));
        OK(ibv_memcpy_to_dm(dm, PAGE, noise(), 64));
        CHECK(ibv_memcpy_to_dm(dm, PAGE + 4, noise(), 64));
        ibv_unimport_dm(dm);
        _exit(0);
    }
    reap();
    OK(ibv_memcpy_from_dm(copy, dm, PAGE, 64));
    SAME(copy, noise(), 64);
}

CASE(only_objects_that_exist_can_be_imported)
{
    import_context();
    CHECK(!ibv_import_mr(pd, 12345));
    CHECK(!ibv_import_mr(pd, pd->handle));
    CHECK(!ibv_import_dm(context, pd->handle));
}

CASE(parent_domain_protects_as_its_pd_does)
{
    struct ibv_td *td = MADE(ibv_alloc_td(context,
                                          &(struct ibv_td_init_attr) { 0 }));
    struct ibv_pd *parent = MADE(ibv_alloc_parent_domain(context,
        &(struct ibv_parent_domain_init_attr) { .pd = pd, .td = td }));
    End *a = PAIR(.pd = parent);
    struct ibv_mr *plain = region(a->buf, PAGE, MR_RIGHTS);

    write_and_read_back(a);
    RUN(a, RDMA_WRITE, SUCCESS, .lkey = plain->lkey);
    EQUAL(ibv_dealloc_td(td), EBUSY);
    EQUAL(ibv_dealloc_pd(pd), EBUSY);
}
