/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which code last stored to some bytes of pmem
 *
 * A store is often in memcpy(), so its own address tells little. Like perf,
 * this keeps the top of the stack too, for whoever has the program's files to
 * unwind. The guest notices nothing.
 */

#include "qemu/osdep.h"
#include "exec/gdbstub.h"
#include "hw/core/cpu.h"
#include "qapi/error.h"
#include "qapi/qapi-builtin-visit.h"
#include "qemu/units.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnum.h"
#include "system/runstate.h"
#include "system/tcg.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-monitor.h"
#include "hw/rdma/rxe-flush-stores.h"

#define MAX_FOLLOWED    256
#define PAGE            (4 * KiB)
#define STACK_PAGES     2
/* x86-64's, as gdb numbers them */
#define REG_BP          6
#define REG_SP          7

typedef struct RxfStore {
    uint64_t offset;
    uint64_t pc, sp, bp;        /* all zero until there has been one */
    size_t stack_len;
    uint8_t stack[STACK_PAGES * PAGE];
} RxfStore;

/* They change only in a stopped VM. The lock is among CPUs. */
static RxfStore *stores;
static size_t num_stores;
static GMutex lock;

static uint64_t rxf_read_register(CPUState *cpu, int number)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    return gdb_read_register(cpu, bytes, number) == sizeof(uint64_t)
           ? ldq_le_p(bytes->data) : 0;
}

/* The CPU's own counter is only known to be on the instruction's page */
static uint64_t rxf_store_pc(CPUState *cpu)
{
    uint64_t data[3];

    return tcg_enabled() && cpu_unwind_state_data(cpu, cpu->mem_io_pc, data)
           ? (cpu->cc->get_pc(cpu) & -PAGE) | (data[0] & (PAGE - 1)) : 0;
}

static void rxf_capture(CPUState *cpu, RxfStore *store)
{
    store->pc = rxf_store_pc(cpu);
    store->sp = rxf_read_register(cpu, REG_SP);
    store->bp = rxf_read_register(cpu, REG_BP);
    store->stack_len = 0;
    for (int i = 0; i < STACK_PAGES; i++) {
        uint64_t at = store->sp + store->stack_len;
        size_t len = PAGE - at % PAGE;

        if (cpu_memory_rw_debug(cpu, at, store->stack + store->stack_len, len,
                                false)) {
            break;
        }
        store->stack_len += len;
    }
}

void rxf_stores_note(CPUState *cpu, uint64_t offset, uint64_t len)
{
    for (size_t i = 0; i < num_stores; i++) {
        if (stores[i].offset - offset < len) {
            g_mutex_lock(&lock);
            rxf_capture(cpu, &stores[i]);
            g_mutex_unlock(&lock);
        }
    }
}

static bool rxf_stores_stand(Error **errp)
{
    if (runstate_is_running()) {
        error_setg(errp, "the VM must be stopped");
    }
    return !runstate_is_running();
}

static void rxf_set_follow(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    g_autoptr(uint64List) offsets = NULL;
    uint64List *it;
    size_t count;

    if (!rxf_stores_stand(errp) ||
        !visit_type_uint64List(v, name, &offsets, errp)) {
        return;
    }
    count = QAPI_LIST_LENGTH(offsets);
    if (count > MAX_FOLLOWED) {
        error_setg(errp, "%s takes up to %d offsets", name, MAX_FOLLOWED);
        return;
    }
    g_free(stores);
    stores = g_new0(RxfStore, count);
    num_stores = 0;
    for (it = offsets; it; it = it->next) {
        stores[num_stores++].offset = it->value;
    }
}

static QDict *rxf_describe_store(const RxfStore *store)
{
    g_autofree char *stack = g_base64_encode(store->stack, store->stack_len);
    QDict *dict = qdict_new();

    qdict_put(dict, "offset", qnum_from_uint(store->offset));
    qdict_put(dict, "pc", qnum_from_uint(store->pc));
    qdict_put(dict, "sp", qnum_from_uint(store->sp));
    qdict_put(dict, "bp", qnum_from_uint(store->bp));
    qdict_put_str(dict, "stack", stack);
    return dict;
}

static void rxf_get_stores(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    QList *list;

    if (!rxf_stores_stand(errp)) {
        return;
    }
    list = qlist_new();
    for (size_t i = 0; i < num_stores; i++) {
        if (stores[i].pc) {
            qlist_append(list, rxf_describe_store(&stores[i]));
        }
    }
    rxf_visit_result(v, name, QOBJECT(list), errp);
}

void rxf_stores_class_init(ObjectClass *klass)
{
    object_class_property_add(klass, "power-fail-follow", "uint64List", NULL,
                              rxf_set_follow, NULL, NULL);
    object_class_property_set_description(klass, "power-fail-follow",
        "Note the stores of CPUs to these offsets in any NVDIMM (QMP only)");
    rxf_add_result(klass, "power-fail-stores", rxf_get_stores,
                   "The last store to each, with the top of its stack");
}
