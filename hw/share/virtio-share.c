/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: the device and its queues
 *
 * A request is served in the thread of the CPU that made it, so it wakes no
 * other thread, and ends at a point that does not depend on the host.
 */

#include "qemu/osdep.h"
#include "hw/virtio/virtio-pci.h"
#include "migration/qemu-file-types.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "standard-headers/linux/virtio_fs.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "share.h"

#define TYPE_VIRTIO_SHARE "virtio-share-device"
OBJECT_DECLARE_SIMPLE_TYPE(VirtIOShare, VIRTIO_SHARE)

#define TYPE_VIRTIO_SHARE_PCI "virtio-share-pci-base"
OBJECT_DECLARE_SIMPLE_TYPE(VirtIOSharePCI, VIRTIO_SHARE_PCI)

struct VirtIOShare {
    VirtIODevice parent_obj;
    char *path;
    VirtQueue *hiprio, *requests;
    QEMUBH *retry;
    Share share;
};

struct VirtIOSharePCI {
    VirtIOPCIProxy parent_obj;
    VirtIOShare vdev;
};

static void virtio_share_free(Share *s, ShareRequest *req)
{
    if (QTAILQ_IN_USE(req, next)) {
        QTAILQ_REMOVE(&s->waiting, req, next);
    }
    share_sync_abandon(req);
    g_free(req);
}

static bool virtio_share_serve(VirtIOShare *v, VirtQueue *vq, ShareRequest *req)
{
    size_t len = 0;

    if (!share_serve(&v->share, req, &len) && vq == v->requests) {
        return false;
    }
    virtqueue_push(vq, &req->elem, len);
    virtio_share_free(&v->share, req);
    return true;
}

/* QEMU fills in the element, and leaves the rest as it was allocated */
static ShareRequest *virtio_share_prepare(ShareRequest *req)
{
    memset(&req->elem + 1, 0, sizeof(*req) - sizeof(req->elem));
    return req;
}

static void virtio_share_kick(VirtIODevice *vdev, VirtQueue *vq)
{
    VirtIOShare *v = VIRTIO_SHARE(vdev);
    bool served = false;

    /* What is added meanwhile has a kick of its own */
    for (int i = 0; i < SHARE_QUEUE_SIZE; i++) {
        ShareRequest *req = virtqueue_pop(vq, sizeof(*req));

        if (!req) {
            break;
        }
        if (virtio_share_serve(v, vq, virtio_share_prepare(req))) {
            served = true;
        } else {
            QTAILQ_INSERT_TAIL(&v->share.waiting, req, next);
        }
    }
    if (served) {
        virtio_notify(vdev, vq);
    }
}

static void virtio_share_retry(void *opaque)
{
    VirtIOShare *v = opaque;
    ShareRequest *req, *after;
    bool served = false;

    if (!VIRTIO_DEVICE(v)->vm_running) {
        timer_mod(v->share.retry, 0);
        return;
    }
    QTAILQ_FOREACH_SAFE(req, &v->share.waiting, next, after) {
        served |= virtio_share_serve(v, v->requests, req);
    }
    if (served) {
        virtio_notify(VIRTIO_DEVICE(v), v->requests);
    }
}

/* Unlike a timer, a bottom half is guarded against DMA to our own registers */
static void virtio_share_timer(void *opaque)
{
    qemu_bh_schedule(VIRTIO_SHARE(opaque)->retry);
}

static void virtio_share_reset(VirtIODevice *vdev)
{
    VirtIOShare *v = VIRTIO_SHARE(vdev);
    ShareRequest *req, *after;

    QTAILQ_FOREACH_SAFE(req, &v->share.waiting, next, after) {
        virtqueue_detach_element(v->requests, &req->elem, 0);
        virtio_share_free(&v->share, req);
    }
    timer_del(v->share.retry);
    share_reset(&v->share);
}

static void virtio_share_get_config(VirtIODevice *vdev, uint8_t *data)
{
    VirtIOShare *v = VIRTIO_SHARE(vdev);
    struct virtio_fs_config config = { 0 };

    memcpy(config.tag, v->share.tag, strlen(v->share.tag));
    config.num_request_queues = cpu_to_le32(1);
    memcpy(data, &config, sizeof(config));
}

static uint64_t virtio_share_get_features(VirtIODevice *vdev, uint64_t features,
                                          Error **errp)
{
    /* Resetting one queue would leave its waiting requests behind */
    return features & ~BIT_ULL(VIRTIO_F_RING_RESET);
}

static int virtio_share_pre_save(void *opaque)
{
    Error *err = NULL;

    if (!share_can_save(&VIRTIO_SHARE(opaque)->share, &err)) {
        error_report_err(err);
        return -EBUSY;
    }
    return 0;
}

/* A waiting request has done nothing yet, so it is simply served again */
static void virtio_share_save(VirtIODevice *vdev, QEMUFile *f)
{
    VirtIOShare *v = VIRTIO_SHARE(vdev);
    ShareRequest *req;

    share_save(&v->share, f);
    QTAILQ_FOREACH(req, &v->share.waiting, next) {
        qemu_put_byte(f, true);
        qemu_put_virtqueue_element(vdev, f, &req->elem);
    }
    qemu_put_byte(f, false);
}

static int virtio_share_load(VirtIODevice *vdev, QEMUFile *f, int version_id)
{
    VirtIOShare *v = VIRTIO_SHARE(vdev);

    virtio_share_reset(vdev);
    if (!share_load(&v->share, f)) {
        return -EINVAL;
    }
    for (int count = 0; qemu_get_byte(f); count++) {
        ShareRequest *req;

        if (count == SHARE_QUEUE_SIZE) {
            return -EINVAL;
        }
        req = virtio_share_prepare(qemu_get_virtqueue_element(vdev, f,
                                                              sizeof(*req)));
        QTAILQ_INSERT_TAIL(&v->share.waiting, req, next);
    }
    timer_mod(v->share.retry, 0);
    return 0;
}

static void virtio_share_realize(DeviceState *dev, Error **errp)
{
    VirtIODevice *vdev = VIRTIO_DEVICE(dev);
    VirtIOShare *v = VIRTIO_SHARE(dev);
    const size_t max_tag = sizeof_field(struct virtio_fs_config, tag);

    if (!v->path || !v->share.tag || !*v->share.tag ||
        strlen(v->share.tag) > max_tag) {
        error_setg(errp, "a path and a tag of up to %zu bytes are needed",
                   max_tag);
        return;
    }
    if (!share_init(&v->share, v->path, errp)) {
        return;
    }
    v->retry = virtio_bh_new_guarded(dev, virtio_share_retry, v);
    v->share.retry = timer_new_ms(QEMU_CLOCK_VIRTUAL, virtio_share_timer, v);
    virtio_init(vdev, VIRTIO_ID_FS, sizeof(struct virtio_fs_config));
    v->hiprio = virtio_add_queue(vdev, SHARE_QUEUE_SIZE, virtio_share_kick);
    v->requests = virtio_add_queue(vdev, SHARE_QUEUE_SIZE, virtio_share_kick);
}

static void virtio_share_unrealize(DeviceState *dev)
{
    VirtIODevice *vdev = VIRTIO_DEVICE(dev);
    VirtIOShare *v = VIRTIO_SHARE(dev);

    virtio_share_reset(vdev);
    virtio_delete_queue(v->requests);
    virtio_delete_queue(v->hiprio);
    virtio_cleanup(vdev);
    timer_free(v->share.retry);
    qemu_bh_delete(v->retry);
    share_cleanup(&v->share);
}

static const VMStateDescription vmstate_virtio_share = {
    .name = "virtio-share",
    .version_id = 1,
    .minimum_version_id = 1,
    .pre_save = virtio_share_pre_save,
    .fields = (const VMStateField[]) {
        VMSTATE_VIRTIO_DEVICE,
        VMSTATE_END_OF_LIST()
    },
};

static const Property virtio_share_properties[] = {
    DEFINE_PROP_STRING("tag", VirtIOShare, share.tag),
    DEFINE_PROP_STRING("path", VirtIOShare, path),
    DEFINE_PROP_BOOL("readonly", VirtIOShare, share.readonly, false),
    DEFINE_PROP_BOOL("frozen", VirtIOShare, share.frozen, false),
};

static void virtio_share_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    VirtioDeviceClass *vdc = VIRTIO_DEVICE_CLASS(klass);

    dc->vmsd = &vmstate_virtio_share;
    set_bit(DEVICE_CATEGORY_STORAGE, dc->categories);
    device_class_set_props(dc, virtio_share_properties);
    vdc->realize = virtio_share_realize;
    vdc->unrealize = virtio_share_unrealize;
    vdc->reset = virtio_share_reset;
    vdc->get_config = virtio_share_get_config;
    vdc->get_features = virtio_share_get_features;
    vdc->save = virtio_share_save;
    vdc->load = virtio_share_load;
}

static const TypeInfo virtio_share_info = {
    .name = TYPE_VIRTIO_SHARE,
    .parent = TYPE_VIRTIO_DEVICE,
    .instance_size = sizeof(VirtIOShare),
    .class_init = virtio_share_class_init,
};

static void virtio_share_pci_realize(VirtIOPCIProxy *proxy, Error **errp)
{
    proxy->nvectors = 3;        /* the queues, and the configuration */
    virtio_pci_force_virtio_1(proxy);
    qdev_realize(DEVICE(&VIRTIO_SHARE_PCI(proxy)->vdev), BUS(&proxy->bus),
                 errp);
}

static void virtio_share_pci_init(Object *obj)
{
    VirtIOSharePCI *pci = VIRTIO_SHARE_PCI(obj);

    virtio_instance_init_common(obj, &pci->vdev, sizeof(pci->vdev),
                                TYPE_VIRTIO_SHARE);
}

static void virtio_share_pci_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "A folder of the host's, for a guest to mount as virtiofs";
    set_bit(DEVICE_CATEGORY_STORAGE, dc->categories);
    VIRTIO_PCI_CLASS(klass)->realize = virtio_share_pci_realize;
    PCI_DEVICE_CLASS(klass)->vendor_id = PCI_VENDOR_ID_REDHAT_QUMRANET;
    PCI_DEVICE_CLASS(klass)->class_id = PCI_CLASS_STORAGE_OTHER;
}

static const VirtioPCIDeviceTypeInfo virtio_share_pci_info = {
    .base_name = TYPE_VIRTIO_SHARE_PCI,
    .generic_name = "virtio-share-pci",
    .instance_size = sizeof(VirtIOSharePCI),
    .instance_init = virtio_share_pci_init,
    .class_init = virtio_share_pci_class_init,
};

static void virtio_share_register_types(void)
{
    type_register_static(&virtio_share_info);
    virtio_pci_types_register(&virtio_share_pci_info);
}

type_init(virtio_share_register_types)
