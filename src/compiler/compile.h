/*
 * compile.h
 *		Decide how a query is kept up to date.
 */
#ifndef DT_COMPILER_COMPILE_H
#define DT_COMPILER_COMPILE_H

#include "catalog/definition.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/plan.h"

/*
 * Compiles an analyzed query for the current user, whose privileges it checks.
 * Locks the relations read, and changes nothing in the database.
 */
extern DtPlan *dt_compile(Query *query, DtRefreshMode mode);

/* Likewise for a table's own query, to which its ON_ERROR and its WATERMARK apply. */
extern DtPlan *dt_compile_table(const DtDefinition *definition, Query *query, DtRefreshMode mode);

/*
 * Likewise in the table's mode, and over the copies that it has of shards' rows.  Passes over new
 * indexes if that spares the table a rebuild.
 */
extern DtPlan *dt_compile_as_built(const DtDefinition *definition, Query *query);

/* The DtDroppedRows of a table that drops rows, to be shown to the current user. */
extern List *dt_compile_dropped_rows(const DtDefinition *definition, Query *query);

/* The patterns, as in custom_settings.h, of the settings that the query is seen to read. */
extern List *dt_compile_settings(Query *query);

/* What a user can do about a plan's obstacle. */
typedef struct DtAdvice
{
	const char *hint;		 /* sentences, or NULL */
	bool could_compute_once; /* REFRESH_MODE = INCREMENTAL would remove it */
} DtAdvice;

/* Compiles the query again, so call it as for dt_compile(). */
extern DtAdvice dt_compile_advice(const DtPlan *plan);

/* Finds the result's key, as dt_op_derive_key() does, even if the plan is not incremental. */
extern bool dt_compile_key(const DtPlan *plan, DtScanKeyFunction of_scan, Bitmapset **key);

/*
 * Returns a CREATE INDEX statement for each index on a source without which a refresh would
 * scan it.  Or, with "ordered", for each without which it would read a group for its first rows.
 */
extern List *dt_compile_lookups(DtTree *tree, bool ordered);

/* Likewise, only those on one source. */
extern List *dt_compile_lookups_on(DtTree *tree, Oid source, bool ordered);

/* Describes the plan to a user.  "sizes" has a phrase for each stage, and then for the table. */
extern char *dt_compile_explain(const DtPlan *plan, List *sizes);

#endif
