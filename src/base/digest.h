/*
 * digest.h
 *		Compute a cryptographic hash in one call.
 */
#ifndef DT_BASE_DIGEST_H
#define DT_BASE_DIGEST_H

#include "common/cryptohash.h"

/* "size" is that of "result", which must have room for the whole hash. */
extern void dt_digest(pg_cryptohash_type type, const void *data, size_t length, void *result,
					  size_t size);

#endif
