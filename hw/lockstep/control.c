/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the socket to the launcher, and the guest's port that it carries
 *
 * With a socket of its own, the port would get its input in pieces and at times
 * of the host's choosing, and its output could block.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/timer.h"
#include "qemu/units.h"

#include "hw/lockstep/compat.h"
#include "hw/lockstep/control.h"

#define FEED_NS     (100 * SCALE_US)
#define MAX_INPUT_LEN   (1 * GiB)

typedef struct LockstepChardev {
    Chardev parent_obj;
    LockstepControl *control;
} LockstepChardev;

DECLARE_INSTANCE_CHECKER(LockstepChardev, LOCKSTEP_CHARDEV,
                         TYPE_CHARDEV_LOCKSTEP)

static int lockstep_chr_write(Chardev *chr, const uint8_t *data, int len)
{
    LockstepControl *control = LOCKSTEP_CHARDEV(chr)->control;

    if (control) {
        control->output(data, len);
    }
    return len;
}

void lockstep_control_feed(LockstepControl *control)
{
    GByteArray *input = control->input;
    size_t done = 0, len;

    while ((len = MIN(input->len - done,
                      (size_t)qemu_chr_be_can_write(control->port)))) {
        qemu_chr_be_write(control->port, input->data + done, len);
        done += len;
    }
    g_byte_array_remove_range(input, 0, done);
    if (input->len) {
        timer_mod_ns(control->feeder,
                     qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + FEED_NS);
    }
}

static void lockstep_control_feed_again(void *control)
{
    lockstep_control_feed(control);
}

bool lockstep_control_init(LockstepControl *control, Error **errp)
{
    control->port = qemu_chr_find(control->port_id ?: "");
    if (!object_dynamic_cast(OBJECT(control->port), TYPE_CHARDEV_LOCKSTEP)) {
        error_setg(errp, "port must be the id of a -chardev lockstep");
        return false;
    }
    if (!g_unix_set_fd_nonblocking(control->fd, false, NULL)) {
        error_setg(errp, "control-fd must be an open socket");
        return false;
    }
    LOCKSTEP_CHARDEV(control->port)->control = control;
    qemu_chr_be_event(control->port, CHR_EVENT_OPENED);
    control->input = g_byte_array_new();
    control->records = g_byte_array_new();
    control->feeder = timer_new_ns(QEMU_CLOCK_VIRTUAL,
                                   lockstep_control_feed_again, control);
    return true;
}

void lockstep_control_reset(LockstepControl *control)
{
    timer_del(control->feeder);
    g_byte_array_set_size(control->input, 0);
    g_byte_array_set_size(control->records, 0);
}

static bool receive(int fd, uint8_t *data, size_t len)
{
    for (ssize_t got; len; data += got, len -= got) {
        got = RETRY_ON_EINTR(read(fd, data, len));
        if (got <= 0) {
            return false;
        }
    }
    return true;
}

bool lockstep_control_receive(LockstepControl *control, LockstepStep *step)
{
    GByteArray *input = control->input;
    size_t old_len = input->len;
    LockstepOrder order;

    if (!receive(control->fd, (uint8_t *)&order, sizeof(order)) ||
        old_len + order.input_len > MAX_INPUT_LEN) {
        return false;
    }
    *step = (LockstepStep) { order.members, order.until };
    g_byte_array_set_size(input, old_len + order.input_len);
    return receive(control->fd, input->data + old_len, order.input_len);
}

void lockstep_control_add(LockstepControl *control, LockstepRecord record,
                          const void *data)
{
    g_byte_array_append(control->records, (void *)&record, sizeof(record));
    g_byte_array_append(control->records, data, record.len);
}

/* A launcher that has gone is noticed by the next read */
void lockstep_control_send(LockstepControl *control)
{
    GByteArray *records = control->records;

    if (qemu_write_full(control->fd, records->data, records->len)) {
        g_byte_array_set_size(records, 0);
    }
}

static void lockstep_chr_class_init(ObjectClass *klass, RxfClassData *data)
{
    CHARDEV_CLASS(klass)->chr_write = lockstep_chr_write;
}

static const TypeInfo lockstep_chr_types[] = {
    {
        .name = TYPE_CHARDEV_LOCKSTEP,
        .parent = TYPE_CHARDEV,
        .instance_size = sizeof(LockstepChardev),
        .class_init = lockstep_chr_class_init,
    },
};

DEFINE_TYPES(lockstep_chr_types)
