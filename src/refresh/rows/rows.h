/*
 * rows.h
 *		Rows on their way through a refresh.
 *
 * Changes are rows whose last column is a weight: how many copies came, or if
 * negative, went.
 */
#ifndef DT_ROWS_ROWS_H
#define DT_ROWS_ROWS_H

#include "access/tupdesc.h"
#include "utils/queryenvironment.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "compiler/queries/builder.h"

/* Takes a row, which lasts only for the call, in a memory context that does too. */
typedef struct DtSink
{
	void (*put)(Datum *values, bool *nulls, void *arg);
	void *arg;
} DtSink;

/* What the planner may like to know of a column whose values are passed by value. */
typedef struct DtSummary
{
	int64 nrepeats; /* values that are the same as in the row before */
	int64 latest;	/* these three take the values for integers */
	int64 least;
	int64 greatest;
	double nkeys; /* of the table that they come from, if they are its key; or 0 */
} DtSummary;

/* Stored rows, which spill to disk past work_mem. */
typedef struct DtRows
{
	TupleDesc desc;
	Tuplestorestate *store;
	int64 count;

	/* For each column. */
	bool *has_null;
	DtSummary *summaries;
} DtRows;

/* They belong to the current memory context and resource owner, and keep "desc". */
extern DtRows *dt_rows_create(TupleDesc desc);
extern void dt_rows_add(DtRows *rows, Datum *values, bool *nulls);
extern DtSink dt_rows_sink(DtRows *rows);
extern void dt_rows_clear(DtRows *rows);

/* Gives each row to a sink, in the present memory context. */
extern void dt_rows_read(DtRows *rows, DtSink sink);

/*
 * Or one at a time, deformed in a slot for minimal tuples; false after the last.  A row that has
 * spilled is read into the current memory context.
 */
extern void dt_rows_rewind(DtRows *rows);
extern bool dt_rows_next(DtRows *rows, TupleTableSlot *slot);

/* At least as many as the distinct values of a column, from 1. */
#define dt_rows_count_distinct(rows, attnum)                                                       \
	((rows)->count - (rows)->summaries[(attnum) -1].nrepeats)

/* A Const with a copy of a column's value. */
extern Const *dt_rows_constant(Form_pg_attribute column, Datum value, bool isnull);

/* Consts for the columns of the changes that have this weight. */
extern List *dt_rows_constants(DtRows *rows, int64 weight);

/* The rest take NULL for no rows. */
extern int64 dt_rows_count(DtRows *rows);
extern void dt_rows_end(DtRows *rows);

/* Lets queries in "env" read the rows under a name.  Returns NULL if there are none. */
extern DtNamedRows *dt_rows_name(QueryEnvironment *env, const char *name, DtRows *rows);

/* The rows that an entry names in "env", which may be NULL; or NULL. */
extern DtRows *dt_rows_find(QueryEnvironment *env, RangeTblEntry *rte);

/* Rows in the order of their first columns, which spill to disk past work_mem. */
typedef struct DtSorter
{
	Tuplesortstate *state;
	TupleTableSlot *input;	/* for the caller to fill */
	TupleTableSlot *output; /* the row that dt_sorter_next() gave */
	bool is_sorted;
} DtSorter;

/* A row has "nkeys" keys, all bigint or all text and never NULL, and then the "columns". */
extern DtSorter *dt_sorter_begin(int nkeys, Oid key_type, TupleDesc columns);

/* Takes the row in the input slot's arrays. */
extern void dt_sorter_put(DtSorter *sorter);

/* Once all are put: moves the output slot to the next row, or returns false. */
extern bool dt_sorter_next(DtSorter *sorter);
extern void dt_sorter_end(DtSorter *sorter);

/* Internal: the refresh catches it and rebuilds the table. */
#define DT_ERRCODE_CHECK_FAILED MAKE_SQLSTATE('X', 'X', 'D', 'T', '1')

/* "failure" is a sentence. */
#define dt_check(condition, failure)                                                               \
	do                                                                                             \
	{                                                                                              \
		if (unlikely(!(condition)))                                                                \
			ereport(ERROR, errcode(DT_ERRCODE_CHECK_FAILED), errmsg_internal("%s", failure));      \
	} while (0)

#endif
