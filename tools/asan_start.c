/*
 * asan_start.c
 *		Preloaded beside AddressSanitizer, keeps a server from hanging as it starts.
 *
 * The sanitizer starts at the first allocation, which a library can make while it holds the
 * locale lock.  It then looks for this symbol, and glibc translates the error about its absence,
 * which breaks that lock.
 */
#include <stddef.h>

char *swift_demangle(void);

char *
swift_demangle(void)
{
	return NULL;
}
