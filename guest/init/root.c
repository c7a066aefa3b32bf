/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * From the initramfs to the real root. That is an overlay of, from the top:
 * RAM, the launcher's own files, the user's kernel's modules, any extra
 * packages, and the base image.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "init.h"

#define MAX_LAYERS 8

static void mount_at(const char *source, const char *target, const char *type,
                     unsigned long flags, const char *options)
{
    mkdir(target, 0755);
    if (mount(source, target, type, flags, options)) {
        err(1, "cannot mount %s", target);
    }
}

/* The files are named so that dependencies sort first. */
static void load_modules(void)
{
    glob_t modules;

    if (glob("/modules/?*", 0, NULL, &modules)) {
        return; /* they are built in */
    }
    for (char **path = modules.gl_pathv; *path; path++) {
        int fd = open(*path, O_RDONLY);

        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0)) {
            err(1, "cannot load %s", *path);
        }
        close(fd);
        unlink(*path);
    }
    globfree(&modules);
}

static void mount_overlay(void)
{
    /* The kernel passes unknown command-line settings as our environment. */
    const char *layers = getenv("rxf_layers") ?: "0";
    char options[128] = "upperdir=/ram/upper,workdir=/ram/work,"
                        "lowerdir=/overlay";

    for (int i = MIN(atoi(layers), MAX_LAYERS); i >= 0; i--) {
        char disk[] = "/dev/vda", folder[] = ":/a";

        disk[7] += i;
        folder[2] += i;
        mount_at(disk, folder + 1, "squashfs", MS_RDONLY, NULL);
        strcat(options, folder);
    }
    mount_at("tmpfs", "/ram", "tmpfs", 0, NULL);
    mkdir("/ram/upper", 0755);
    mkdir("/ram/work", 0755);
    mount_at("overlay", "/new", "overlay", 0, options);
}

/* What udev would provide, and containers need. Opening loads the module. */
static void make_device(const char *path, dev_t number)
{
    if ((mknod(path, S_IFCHR, number) && errno != EEXIST) ||
        chmod(path, 0666)) {
        err(1, "cannot make %s", path);
    }
}

void mount_root(void)
{
    mount_at("devtmpfs", "/dev", "devtmpfs", 0, NULL);
    load_modules();
    mount_overlay();
    mount_at("/dev", "/new/dev", NULL, MS_MOVE, NULL);
    if (chdir("/new") || mount(".", "/", NULL, MS_MOVE, NULL) || chroot(".")) {
        err(1, "cannot enter the new root");
    }
    mount_at("proc", "/proc", "proc", 0, NULL);
    mount_at("sysfs", "/sys", "sysfs", 0, NULL);
    /* A kernel of the user's own may have none. */
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, "nsdelegate");
    mkdir("/dev/net", 0755);
    make_device("/dev/net/tun", makedev(10, 200));
    make_device("/dev/fuse", makedev(10, 229));
    chmod("/dev/udmabuf", 0666);
    mount_at("devpts", "/dev/pts", "devpts", 0, "gid=5,mode=620");
    mount_at("tmpfs", "/dev/shm", "tmpfs", 0, NULL);
    mount_at("tmpfs", "/tmp", "tmpfs", 0, NULL);
    if (symlink("/proc/self/fd", "/dev/fd") ||
        symlink("fd/0", "/dev/stdin") || symlink("fd/1", "/dev/stdout") ||
        symlink("fd/2", "/dev/stderr")) {
        err(1, "cannot make the links in /dev");
    }
}
