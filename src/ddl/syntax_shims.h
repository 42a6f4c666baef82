/*
 * syntax_shims.h
 *		Differences between PostgreSQL releases that the statement syntax meets.
 */
#ifndef DT_DDL_SYNTAX_SHIMS_H
#define DT_DDL_SYNTAX_SHIMS_H

/* The keyword adapter is off by default on a release that it has not been tested with. */
#define DT_KEYWORDS_TESTED (PG_VERSION_NUM < 190000)

/* 17 added flags to a memory context's allocator. */
#if PG_VERSION_NUM >= 170000
#define DT_ALLOC_PARAMETERS MemoryContext context, Size size, int flags
#define DT_ALLOC_ARGUMENTS context, size, flags
#else
#define DT_ALLOC_PARAMETERS MemoryContext context, Size size
#define DT_ALLOC_ARGUMENTS context, size
#endif

#endif
