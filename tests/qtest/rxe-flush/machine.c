/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Starting QEMU, its memory and its clock
 */

#include "qemu/osdep.h"
#include "libqos/pci-pc.h"

#include "machine.h"

#define FIRST_SLOT  4
#define PATIENCE_S  90

static int64_t deadline;

static void nic_free(void *opaque)
{
    RxfNic *nic = opaque;

    drv_cleanup(&nic->drv);
    g_free(nic->pdev);
    g_free(nic);
}

RxfVm *rxf_vm_new(void)
{
    RxfVm *vm = g_new0(RxfVm, 1);

    vm->machine = "pc";
    vm->args = g_string_new("");
    vm->nics = g_ptr_array_new_with_free_func(nic_free);
    vm->dir = g_dir_make_tmp("rxe-flush-test-XXXXXX", NULL);
    vm->next_free = 1 * MiB;
    g_assert_nonnull(vm->dir);
    deadline = g_get_monotonic_time() + PATIENCE_S * G_USEC_PER_SEC;
    return vm;
}

void rxf_vm_add_args(RxfVm *vm, const char *fmt, ...)
{
    va_list ap;

    g_string_append_c(vm->args, ' ');
    va_start(ap, fmt);
    g_string_append_vprintf(vm->args, fmt, ap);
    va_end(ap);
}

RxfNic *rxf_vm_add_nic(RxfVm *vm, const char *props)
{
    RxfNic *nic = g_new0(RxfNic, 1);

    nic->vm = vm;
    nic->slot = FIRST_SLOT + vm->nics->len;
    snprintf(nic->id, sizeof(nic->id), "nic%u", vm->nics->len);
    g_ptr_array_add(vm->nics, nic);
    rxf_vm_add_args(vm, "-device rxe-flush-pci,id=%s,addr=%x%s%s", nic->id,
                    nic->slot, *props ? "," : "", props);
    return nic;
}

void rxf_vm_add_hub(RxfVm *vm, RxfNic **a, RxfNic **b)
{
    rxf_vm_add_args(vm, "-netdev hubport,id=a,hubid=0 "
                    "-netdev hubport,id=b,hubid=0");
    *a = rxf_vm_add_nic(vm, "netdev=a");
    *b = rxf_vm_add_nic(vm, "netdev=b");
}

uint64_t rxf_vm_add_nvdimm(RxfVm *vm, const char *backend)
{
    unsigned n = vm->num_nvdimms++;
    uint64_t addr = RXF_PMEM_BASE + n * RXF_PMEM_SIZE;

    rxf_vm_add_args(vm, "-object %s,id=mem%u,size=%" PRId64 " -device nvdimm,"
                    "memdev=mem%u,addr=%" PRIu64, backend, n, RXF_PMEM_SIZE, n,
                    addr);
    return addr;
}

uint64_t rxf_vm_add_pmem(RxfVm *vm)
{
    g_autofree char *backend = g_strdup_printf(
        "memory-backend-file,share=on,mem-path=%s/pmem", vm->dir);

    return rxf_vm_add_nvdimm(vm, backend);
}

static bool is_connecting(RxfVm *vm)
{
    g_autofree char *network = qtest_hmp(vm->qts, "info network");

    return strstr(network, "connecting");
}

static void launch(RxfVm *vm, const char *extra)
{
    g_clear_pointer(&vm->qts, qtest_quit);
    vm->qts = qtest_initf("-machine %s,nvdimm=on -m %" PRId64 "B,slots=8,"
                          "maxmem=1G -nodefaults -d guest_errors -D %s/log%s%s",
                          vm->machine, RXF_RAM_SIZE, vm->dir, vm->args->str,
                          extra);
    if (!vm->bus) {
        vm->bus = qpci_new_pc(vm->qts, NULL);
    }
    vm->bus->qts = vm->qts;
    RXF_WAIT_FOR(!is_connecting(vm));
}

void rxf_vm_start(RxfVm *vm)
{
    launch(vm, "");
    for (unsigned i = 0; i < vm->nics->len; i++) {
        rxf_nic_open(g_ptr_array_index(vm->nics, i));
    }
}

static bool migration_is(RxfVm *vm, const char *status)
{
    g_autoptr(QDict) info = qtest_qmp_assert_success_ref(vm->qts,
        "{'execute': 'query-migrate'}");

    return !g_strcmp0(qdict_get_try_str(info, "status"), status);
}

static bool wait_for_migration(RxfVm *vm)
{
    RXF_WAIT_FOR(migration_is(vm, "completed") || migration_is(vm, "failed"));
    return migration_is(vm, "completed");
}

void rxf_vm_save(RxfVm *vm)
{
    g_autofree char *uri = g_strdup_printf("file:%s/stream", vm->dir);

    qtest_qmp_assert_success(vm->qts, "{'execute': 'migrate', "
                             "'arguments': {'uri': %s}}", uri);
    g_assert_true(wait_for_migration(vm));
}

bool rxf_vm_load(RxfVm *vm)
{
    g_autofree char *uri = g_strdup_printf("file:%s/stream", vm->dir);

    launch(vm, " -incoming defer");
    qtest_qmp_assert_success(vm->qts, "{'execute': 'migrate-incoming', "
                             "'arguments': {'uri': %s, "
                             "'exit-on-error': false}}", uri);
    return wait_for_migration(vm);
}

RxfVm *rxf_vm_start_simple(const char *props, RxfNic **nic)
{
    RxfVm *vm = rxf_vm_new();

    *nic = rxf_vm_add_nic(vm, props);
    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
    return vm;
}

void rxf_vm_free(RxfVm *vm)
{
    g_autoptr(GDir) dir = g_dir_open(vm->dir, 0, NULL);
    const char *name;

    g_clear_pointer(&vm->qts, qtest_quit);
    while ((name = g_dir_read_name(dir))) {
        g_autofree char *path = rxf_vm_path(vm, name);

        unlink(path);
    }
    rmdir(vm->dir);
    qpci_free_pc(vm->bus);
    g_ptr_array_unref(vm->nics);
    g_string_free(vm->args, true);
    g_free(vm->dir);
    g_free(vm);
}

char *rxf_vm_path(RxfVm *vm, const char *name)
{
    return g_build_filename(vm->dir, name, NULL);
}

uint64_t rxf_alloc(RxfVm *vm, size_t len)
{
    uint64_t addr = vm->next_free;

    vm->next_free += ROUND_UP(len, DRV_PAGE_SIZE);
    g_assert_cmpuint(vm->next_free, <=, RXF_RAM_SIZE);
    return addr;
}

static uint8_t *pattern(size_t len, uint8_t seed)
{
    uint8_t *bytes = g_malloc0(len);

    /* The period is a prime, so that no two pages or packets are alike */
    for (size_t i = 0; seed && i < len; i++) {
        bytes[i] = 1 + (seed + i) % 251;
    }
    return bytes;
}

void rxf_fill(RxfVm *vm, uint64_t addr, size_t len, uint8_t seed)
{
    g_autofree uint8_t *bytes = pattern(len, seed);

    qtest_bufwrite(vm->qts, addr, bytes, len);
}

bool rxf_holds(RxfVm *vm, uint64_t addr, size_t len, uint8_t seed)
{
    g_autofree uint8_t *expected = pattern(len, seed);
    g_autofree uint8_t *actual = g_malloc(len);

    qtest_bufread(vm->qts, addr, actual, len);
    return !memcmp(actual, expected, len);
}

void rxf_assert_logged(RxfVm *vm, const char *fmt, ...)
{
    g_autofree char *path = rxf_vm_path(vm, "log");
    g_autofree char *glob = NULL, *log = NULL;
    g_auto(GStrv) lines = NULL;
    va_list ap;

    va_start(ap, fmt);
    glob = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    g_assert_true(g_file_get_contents(path, &log, NULL, NULL));
    lines = g_strsplit(log, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (g_pattern_match_simple(glob, *line)) {
            return;
        }
    }
    g_error("no line matches '%s' in:\n%s", glob, log);
}

/* Each command takes a turn of the main loop; one half may schedule another */
void rxf_settle(RxfVm *vm)
{
    for (int i = 0; i < 3; i++) {
        qtest_qmp_assert_success(vm->qts, "{'execute': 'query-status'}");
    }
}

void rxf_advance(RxfVm *vm, int64_t ns)
{
    rxf_settle(vm);
    qtest_clock_step(vm->qts, ns);
    rxf_settle(vm);
}

bool rxf_keep_waiting(void)
{
    g_usleep(500);
    return g_get_monotonic_time() < deadline;
}
