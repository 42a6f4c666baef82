/*
 * dependencies.h
 *		What a query rests on, and the two ways to tell that any of it has changed.
 *
 * A digest of the definitions can be stored, and tells whether a table must be rebuilt.
 * Invalidations tell a process, at no cost, that the digest and the plan may have changed.
 */
#ifndef DT_PASSES_DEPENDENCIES_H
#define DT_PASSES_DEPENDENCIES_H

#include "nodes/parsenodes.h"

#include "compiler/passes/references.h"

typedef struct DtDependencies
{
	List
		*relations; /* OIDs: views and tables, their children, and the relations behind row types */
	List *locked;	/* those that compiling has locked, parents first */

	/* Functions and types of users can come to mean others, as when a name is created. */
	bool uses_names;

	/* Neither of these sends an invalidation. */
	bool reads_settings;
	bool reads_rows;  /* a function does, and compiling may have replaced it by its result */
	bool misses_rows; /* some of those rows are not captured */
} DtDependencies;

/*
 * Of a rewritten query, whose relations are locked.  "followed" is what the fingerprint
 * covers, which can include the views and policies of tables that functions read.
 * This locks their partitions too, except those of the tables that are "rechecked" by a feed.
 */
extern DtDependencies *dt_dependencies_collect(Query *query, const DtReferences *followed,
											   List *rechecked);

/* Has this process follow invalidations from now on.  More stamps mean fewer false alarms. */
extern void dt_dependencies_listen(int nstamps);

/* Counts the invalidations that this process has taken in. */
extern uint64 dt_dependencies_clock(void);

/*
 * Has this process taken in an invalidation since "clock" that may concern these relations,
 * or a query over them?  Read the clock before reading the catalogs.  It errs towards true.
 */
extern bool dt_dependencies_changed(const Oid *relids, int count, bool uses_names, uint64 clock);

/* Each of these returns "digest" with more added to it. */
extern uint64 dt_digest_string(uint64 digest, const char *string);

/* Covers neither the functions' OIDs nor their names. */
extern uint64 dt_digest_functions(uint64 digest, List *functions);

/* Covers all but the relations, whose rows matter too. */
extern uint64 dt_digest_references(uint64 digest, const DtReferences *references);

#endif
