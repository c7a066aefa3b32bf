/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * pmem-steps STEP[:OFFSET[:LENGTH]]...: act on /dev/dax0.0, by the CPU or by
 * a QP that is connected to itself. The NIC writes 'N' and the CPU 'C'.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <infiniband/verbs.h>

#define SIZE (2 << 20)
#define LINE 64
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
                IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | \
                IBV_ACCESS_FLUSH_GLOBAL)

static char ram[1 << 16], *pmem;
static struct ibv_mr *ram_mr, *pmem_mr;
static struct ibv_qp *qp;
static atomic_bool fence_wanted;

static void need(bool ok, const char *what)
{
    if (!ok) {
        err(1, "cannot %s", what);
    }
}

static void connect_to_self(void)
{
    struct ibv_qp_attr attr = {
        .port_num = 1,
        .qp_access_flags = RIGHTS | IBV_ACCESS_FLUSH_PERSISTENT,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp->qp_num,
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .timeout = 14,
        .retry_cnt = 6,
        .ah_attr = {
            .is_global = 1,
            .port_num = 1,
            .grh = { .sgid_index = atoi(getenv("RXF_GID")), .hop_limit = 1 },
        },
    };

    need(!ibv_query_gid(qp->context, 1, attr.ah_attr.grh.sgid_index,
                        &attr.ah_attr.grh.dgid), "read the GID");
    attr.qp_state = IBV_QPS_INIT;
    need(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
                        IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), "reach INIT");
    attr.qp_state = IBV_QPS_RTR;
    need(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                        IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
                        IBV_QP_MAX_DEST_RD_ATOMIC), "reach RTR");
    attr.qp_state = IBV_QPS_RTS;
    need(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN |
                        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC), "reach RTS");
}

static void set_up(void)
{
    struct ibv_context *context = ibv_open_device(*ibv_get_device_list(NULL));
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .pd = ibv_alloc_pd(context),
        .send_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
        .recv_cq = ibv_create_cq(context, 64, NULL, NULL, 0),
        .cap = { 1, 64, 1, 1, 0 },    /* its receives are never polled */
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND |
                          IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_FLUSH |
                          IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
                          IBV_QP_EX_WITH_ATOMIC_WRITE,
    };

    /* Only SIZE is registered, and the device may end before this does */
    pmem = mmap(NULL, 128 * SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                open("/dev/dax0.0", O_RDWR), 0);
    need(pmem != MAP_FAILED, "map /dev/dax0.0");
    ram_mr = ibv_reg_mr(attr.pd, ram, sizeof(ram), RIGHTS);
    pmem_mr = ibv_reg_mr(attr.pd, pmem, SIZE,
                         RIGHTS | IBV_ACCESS_FLUSH_PERSISTENT);
    qp = ibv_create_qp_ex(context, &attr);
    need(ram_mr && pmem_mr && qp, "make the MRs and the QP");
    connect_to_self();
}

/* Repeats an instruction over the range, with 'C's in its sources */
#define EACH(name, size, code)                                              \
    if (!strcmp(step, name)) {                                              \
        for (char *at = start; at < start + length; at += size) {           \
            asm volatile("vmovdqu (%1), %%ymm0; movq (%1), %%mm0;"          \
                         "pcmpeqb %%xmm1, %%xmm1; pcmpeqb %%mm1, %%mm1;"    \
                         "mov (%1), %%rax;" code "; emms"                   \
                         : : "D"(at), "S"(source)                           \
                         : "rax", "rbx", "rcx", "rdx", "xmm0", "xmm1",      \
                           "mm0", "mm1", "memory");                         \
        }                                                                   \
        return true;                                                        \
    }

static bool cpu_step(const char *step, char *start, size_t length)
{
    static const char source[] = "CCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCC";

    EACH("store", 8, "mov %%rax, (%0)");
    EACH("movdqa", 16, "movdqa %%xmm0, (%0)");
    EACH("same", 16, "movdqa (%0), %%xmm0; movntdq %%xmm0, (%0)");
    EACH("movnti", 8, "movnti %%rax, (%0)");
    EACH("movnti32", 4, "movnti %%eax, (%0)");
    EACH("movntq", 8, "movntq %%mm0, (%0)");
    EACH("movntdq", 16, "movntdq %%xmm0, (%0)");
    EACH("movntps", 16, "movntps %%xmm0, (%0)");
    EACH("movntpd", 16, "movntpd %%xmm0, (%0)");
    EACH("movntss", 4, "movntss %%xmm0, (%0)");
    EACH("movntsd", 8, "movntsd %%xmm0, (%0)");
    EACH("vmovntdq128", 16, "vmovntdq %%xmm0, (%0)");
    EACH("vmovntdq", 32, "vmovntdq %%ymm0, (%0)");
    EACH("vmovntps", 32, "vmovntps %%ymm0, (%0)");
    EACH("vmovntpd", 32, "vmovntpd %%ymm0, (%0)");
    EACH("maskmovq", 8, "maskmovq %%mm1, %%mm0");
    EACH("maskmovdqu", 16, "maskmovdqu %%xmm1, %%xmm0");
    EACH("vmaskmovdqu", 16, "vmaskmovdqu %%xmm1, %%xmm0");
    EACH("clwb", LINE, "clwb (%0)");
    EACH("clflushopt", LINE, "clflushopt (%0)");
    EACH("clflush", LINE, "clflush (%0)");
    EACH("sfence", 1, "sfence");
    EACH("mfence", 1, "mfence");
    EACH("lfence", 1, "lfence");
    EACH("lock", 1, "lock orl $0, (%%rsp)");
    EACH("xchg", 1, "mov (%%rsp), %%rax; xchg %%rax, (%%rsp)");
    EACH("cpuid", 1, "xor %%eax, %%eax; cpuid");
    return false;
}

static void *fence_when_asked(void *unused)
{
    while (!atomic_load(&fence_wanted)) {
        continue;
    }
    asm volatile("sfence" : : : "memory");
    atomic_store_explicit(&fence_wanted, false, memory_order_relaxed);
    return unused;
}

static void pin(pthread_t thread, int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    need(!pthread_setaffinity_np(thread, sizeof(set), &set), "pin a thread");
}

/* System calls count as fences, so the last two of these make none */
static bool system_step(const char *step, char *start, size_t length)
{
    pthread_t other;

    if (!strcmp(step, "disk")) {
        need(read(open("/dev/vda", O_RDONLY | O_DIRECT), start, length) ==
             (ssize_t)length, "read the disk");
    } else if (!strcmp(step, "start-other-cpu")) {
        need(!pthread_create(&other, NULL, fence_when_asked, NULL), "start");
        pin(pthread_self(), 0);
        pin(other, 1);
    } else if (!strcmp(step, "fence-on-other-cpu")) {
        atomic_store_explicit(&fence_wanted, true, memory_order_relaxed);
        while (atomic_load(&fence_wanted)) {
            continue;
        }
    } else if (!strcmp(step, "hang")) {
        /* Shows the host that it has come this far */
        asm volatile("movb $'H', %0; clflush %0; jmp ." : "+m"(*start));
    } else {
        return false;
    }
    return true;
}

static void build_request(struct ibv_qp_ex *q, const char *step, uint64_t at,
                          size_t length)
{
    struct ibv_sge in_ram = { (uintptr_t)ram, length, ram_mr->lkey };
    struct ibv_sge in_pmem = { at, length, pmem_mr->lkey }, *local = &in_ram;
    struct ibv_recv_wr receive = { .sg_list = &in_pmem, .num_sge = 1 }, *bad;

    if (!strcmp(step, "write")) {
        ibv_wr_rdma_write(q, pmem_mr->rkey, at);
    } else if (!strcmp(step, "send")) {
        need(!ibv_post_recv(qp, &receive, &bad), "post a receive");
        ibv_wr_send(q);
    } else if (!strcmp(step, "read")) {
        ibv_wr_rdma_read(q, pmem_mr->rkey, at);
    } else if (!strcmp(step, "read-into")) {
        ibv_wr_rdma_read(q, ram_mr->rkey, in_ram.addr);
        local = &in_pmem;
    } else if (!strcmp(step, "fetch-add")) {
        ibv_wr_atomic_fetch_add(q, pmem_mr->rkey, at, 0x4e4e4e4e4e4e4e4e);
    } else if (!strcmp(step, "atomic-write")) {
        ibv_wr_atomic_write(q, pmem_mr->rkey, at, ram);
        return;
    } else if (!strcmp(step, "flush") || !strcmp(step, "global-flush")) {
        ibv_wr_flush(q, pmem_mr->rkey, at, length,
                     *step == 'f' ? IBV_FLUSH_PERSISTENT : IBV_FLUSH_GLOBAL,
                     IBV_FLUSH_RANGE);
        return;
    } else {
        errx(2, "there is no step called %s", step);
    }
    ibv_wr_set_sge(q, local->lkey, local->addr, local->length);
}

static void nic_step(const char *step, char *start, size_t length)
{
    struct ibv_qp_ex *q = ibv_qp_to_qp_ex(qp);
    struct ibv_wc wc;
    int count;

    memset(ram, 'N', sizeof(ram));
    ibv_wr_start(q);
    build_request(q, step, (uintptr_t)start, length);
    need(!ibv_wr_complete(q), "post");
    do {
        count = ibv_poll_cq(qp->send_cq, 1, &wc);
    } while (!count);
    need(count == 1, "poll");
    if (wc.status != IBV_WC_SUCCESS) {
        errx(1, "%s: %s", step, ibv_wc_status_str(wc.status));
    }
}

int main(int argc, char **argv)
{
    set_up();
    printf("%u 0x%x\n", qp->qp_num, pmem_mr->rkey);
    fflush(stdout);
    for (int i = 1; i < argc; i++) {
        size_t offset = 0, length = 1;
        char step[32];

        if (sscanf(argv[i], "%31[^:]:%zu:%zu", step, &offset, &length) < 1) {
            errx(2, "%s is not STEP[:OFFSET[:LENGTH]]", argv[i]);
        }
        if (!cpu_step(step, pmem + offset, length) &&
            !system_step(step, pmem + offset, length)) {
            nic_step(step, pmem + offset, length);
        }
    }
    return 0;
}
