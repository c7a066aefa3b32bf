// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What libibverbs loads in the provider's place
 *
 * libibverbs chooses a provider by the number in "rdmav34", but releases with
 * one number lay out their private structures differently. So this finds the
 * release in the name of the process's libibverbs, and loads the build that has
 * that name. If there is none, libibverbs goes on to the stock provider.
 */

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whoever creates it tells the user, so that one process of a boot does */
#define TOLD		"/dev/shm/.rxe-flush-stock-provider"
/* Where Debian's package has put the stock provider, to come before it */
#define STOCK_PREFIX	"librxe-rdmav"
#define STOCK_SUFFIX	".distrib"

/* @path has room for PATH_MAX bytes. Returns its last part, or NULL. */
static char *real_file(const void *symbol, char *path)
{
	Dl_info info;

	if (!symbol || !dladdr(symbol, &info) || !realpath(info.dli_fname, path))
		return NULL;
	return strrchr(path, '/') + 1;
}

static void tell_of_fallback(const char *library, const char *reason)
{
	const char *known = getenv("RXF_PROVIDER_FALLBACK");
	int fd;

	/* The launcher has told of this one */
	if (known && !strcmp(known, library))
		return;

	fd = open(TOLD, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return;
	close(fd);
	fprintf(stderr, "rxe-flush: %s gets the stock rxe provider, as %s\n",
		library, reason);
}

static void load_build(void)
{
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
	char library[PATH_MAX], path[PATH_MAX];
	char *name, *own_name = real_file(load_build, path);

	name = real_file(verbs ? dlsym(verbs, "ibv_alloc_pd") : NULL, library);
	if (!name || !own_name) {
		tell_of_fallback("a libibverbs", "its release is unknown");
		return;
	}

	/* The last number counts a release's fixes, which keep its layout */
	snprintf(own_name, path + sizeof(path) - own_name, "for-%.*s",
		 (int)((strrchr(name, '.') ?: name) - name), name);
	if (access(path, F_OK))
		tell_of_fallback(name, "ours has no build for that release");
	else if (!dlopen(path, RTLD_NOW))
		tell_of_fallback(name, dlerror());
}

static void load_displaced_stock(void)
{
	char path[PATH_MAX];
	Dl_info info;

	if (dladdr(load_build, &info) && strstr(info.dli_fname, STOCK_PREFIX)) {
		snprintf(path, sizeof(path), "%s" STOCK_SUFFIX, info.dli_fname);
		dlopen(path, RTLD_NOW);
	}
}

/* The first provider that registers, and accepts a device, gets it */
static __attribute__((constructor)) void load(void)
{
	const char *choice = getenv("RXF_PROVIDER");

	if (!choice || strcmp(choice, "stock"))
		load_build();
	load_displaced_stock();
}
