/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the properties through which QMP watches and injects faults
 */

#ifndef HW_RDMA_RXE_FLUSH_MONITOR_H
#define HW_RDMA_RXE_FLUSH_MONITOR_H

#include "hw/rdma/rxe-flush.h"

void rxf_monitor_class_init(ObjectClass *klass);
bool rxf_check_realized(Object *obj, Error **errp);
void rxf_add_result(ObjectClass *klass, const char *name,
                    ObjectPropertyAccessor *get, const char *help);
/* Takes the reference to @result */
void rxf_visit_result(Visitor *v, const char *name, QObject *result,
                      Error **errp);

#endif
