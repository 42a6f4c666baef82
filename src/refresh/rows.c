/*
 * rows.c
 *		Rows on their way through a refresh.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "refresh/rows.h"

DtRows *
dt_rows_create(TupleDesc desc)
{
	DtRows *rows = palloc0(sizeof(DtRows));

	rows->desc = desc;
	rows->store = tuplestore_begin_heap(false, false, work_mem);
	return rows;
}

void
dt_rows_add(DtRows *rows, Datum *values, bool *nulls)
{
	tuplestore_putvalues(rows->store, rows->desc, values, nulls);
	rows->count++;
}

int64
dt_rows_count(DtRows *rows)
{
	return rows != NULL ? rows->count : 0;
}

void
dt_rows_end(DtRows *rows)
{
	if (rows != NULL)
		tuplestore_end(rows->store);
}

QueryEnvironment *
dt_rows_register(QueryEnvironment *env, const char *name, DtRows *rows)
{
	EphemeralNamedRelation relation;

	if (env == NULL)
		env = create_queryEnv();
	if (rows == NULL)
		return env;

	relation = palloc0(sizeof(EphemeralNamedRelationData));
	relation->md.name = pstrdup(name);
	relation->md.tupdesc = rows->desc;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = rows->count;
	relation->reldata = rows->store;
	register_ENR(env, relation);
	return env;
}
