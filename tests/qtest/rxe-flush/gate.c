/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test's end of msync-shim.c
 */

#include "qemu/osdep.h"

#include "gate.h"
#include "msync-shim.h"
#include "msync-shim-path.h"

static void set_or_unset(const char *variable, const char *value)
{
    if (value) {
        g_setenv(variable, value, true);
    } else {
        g_unsetenv(variable);
    }
}

static void start_with_shim(RxfVm *vm, int fd)
{
    g_autofree char *shim = g_test_build_filename(G_TEST_BUILT, RXF_SHIM_PATH,
                                                  NULL);
    g_autofree char *preload = g_strdup(g_getenv("LD_PRELOAD"));
    g_autofree char *asan = g_strdup(g_getenv("ASAN_OPTIONS"));
    /* ASan's runtime refuses to come second, unless it is told */
    g_autofree char *lenient = g_strconcat("verify_asan_link_order=0:", asan,
                                           NULL);
    g_autofree char *number = g_strdup_printf("%d", fd);

    g_assert_no_errno(access(shim, R_OK));
    g_setenv(RXF_SHIM_FD_VARIABLE, number, true);
    g_setenv("LD_PRELOAD", shim, true);
    g_setenv("ASAN_OPTIONS", lenient, true);
    rxf_vm_start(vm);
    set_or_unset("LD_PRELOAD", preload);
    set_or_unset("ASAN_OPTIONS", asan);
}

/* A failed test waits for QEMU to exit, and QEMU waits for its sync */
static void hang_up(void *gate)
{
    shutdown(((RxfGate *)gate)->fd, SHUT_RDWR);
}

RxfGate *rxf_vm_start_gated(RxfVm *vm)
{
    RxfGate *gate = g_new(RxfGate, 1);
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
    qemu_set_cloexec(fds[0]);
    start_with_shim(vm, fds[1]);
    close(fds[1]);
    *gate = (RxfGate) { vm, fds[0] };
    qtest_add_abrt_handler(hang_up, gate);
    return gate;
}

void rxf_gate_free(RxfGate *gate)
{
    qtest_remove_abrt_handler(gate);
    close(gate->fd);
    g_free(gate);
}

bool rxf_gate_has_call(RxfGate *gate)
{
    RxfSyncCall call;

    return recv(gate->fd, &call, sizeof(call), MSG_PEEK | MSG_DONTWAIT) > 0;
}

/* Where in the NVDIMM's file an address of QEMU's lies */
static uint64_t file_offset(RxfVm *vm, uint64_t addr)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps",
                                            qtest_pid(vm->qts));
    g_autofree char *maps = NULL;
    g_auto(GStrv) lines = NULL;

    g_assert_true(g_file_get_contents(path, &maps, NULL, NULL));
    lines = g_strsplit(maps, "\n", -1);
    for (char **line = lines; *line; line++) {
        uint64_t start, end, offset;

        if (g_str_has_suffix(*line, "/pmem") &&
            sscanf(*line, "%" SCNx64 "-%" SCNx64 " rw-s %" SCNx64, &start,
                   &end, &offset) == 3 && start <= addr && addr < end) {
            return offset + addr - start;
        }
    }
    g_error("0x%" PRIx64 " is in no shared mapping of the NVDIMM's file", addr);
}

void rxf_gate_expect(RxfGate *gate, uint64_t offset, uint64_t len)
{
    uint64_t first = ROUND_DOWN(offset, qemu_real_host_page_size());
    uint64_t end = ROUND_UP(offset + len, qemu_real_host_page_size());
    RxfSyncCall call;

    RXF_WAIT_FOR(rxf_gate_has_call(gate));
    g_assert_cmpint(recv(gate->fd, &call, sizeof(call), 0), ==, sizeof(call));
    g_assert_cmphex(call.flags, ==, MS_SYNC);
    g_assert_cmphex(file_offset(gate->vm, call.addr), ==, first);
    g_assert_cmphex(call.len, ==, end - first);
}

void rxf_gate_release(RxfGate *gate, int error)
{
    g_assert_cmpint(send(gate->fd, &error, sizeof(error), 0), ==,
                    sizeof(error));
}
