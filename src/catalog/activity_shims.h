/*
 * activity_shims.h
 *		Differences between releases that concern shared memory.
 */
#ifndef DT_CATALOG_ACTIVITY_SHIMS_H
#define DT_CATALOG_ACTIVITY_SHIMS_H

/* 17 added a function that copies keys to dshash_parameters. */
#if PG_VERSION_NUM >= 170000
#define DT_DSHASH_BINARY_KEYS dshash_memcmp, dshash_memhash, dshash_memcpy
#else
#define DT_DSHASH_BINARY_KEYS dshash_memcmp, dshash_memhash
#endif

#endif
