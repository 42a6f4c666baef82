/*
 * digest.c
 *		Compute a cryptographic hash in one call.
 */
#include "postgres.h"

#include "base/digest.h"

void
dt_digest(pg_cryptohash_type type, const void *data, size_t length, void *result, size_t size)
{
	pg_cryptohash_ctx *context = pg_cryptohash_create(type);

	if (context == NULL || pg_cryptohash_init(context) < 0 ||
		pg_cryptohash_update(context, data, length) < 0 ||
		pg_cryptohash_final(context, result, size) < 0)
		elog(ERROR, "could not compute a digest: %s", pg_cryptohash_error(context));
	pg_cryptohash_free(context);
}
