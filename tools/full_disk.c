/*
 * full_disk.c
 *		Preloaded into a test server, fills its disk without any privilege.
 *
 * While a file named "disk_is_full" is in the data directory, no table, index or
 * temporary file can grow.  The WAL is on another disk, as it were.
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

static bool
lacks_space(int fd, off_t offset)
{
	int saved_errno = errno;
	char link[64];
	char path[PATH_MAX] = "";
	struct stat status;
	bool lacks;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	lacks = access("disk_is_full", F_OK) == 0 && fstat(fd, &status) == 0 &&
			offset >= status.st_size && readlink(link, path, sizeof(path) - 1) > 0 &&
			strstr(path, "/data/base/") != NULL;
	errno = lacks ? ENOSPC : saved_errno;
	return lacks;
}

ssize_t
pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
	return lacks_space(fd, offset) ? -1 : NEXT(pwrite)(fd, buffer, size, offset);
}

ssize_t
pwritev(int fd, const struct iovec *vector, int count, off_t offset)
{
	return lacks_space(fd, offset) ? -1 : NEXT(pwritev)(fd, vector, count, offset);
}

int
posix_fallocate(int fd, off_t offset, off_t size)
{
	return lacks_space(fd, offset) ? ENOSPC : NEXT(posix_fallocate)(fd, offset, size);
}
