/*
 * definition.c
 *		The foreign table that is a stream: its options.
 *
 * As a foreign table a stream has grants, a comment and a place in dumps, refuses writes, and
 * loads the library when it is read.  It does not depend on its table, so it blocks no DDL there.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "catalog/indexing.h"
#include "catalog/pg_foreign_table.h"
#include "commands/comment.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/relation.h"
#include "catalog/state.h"
#include "catalog/streams.h"
#include "compat.h"
#include "stream/definition.h"

PG_FUNCTION_INFO_V1(dt_sql_validate_stream);

static DtStreamOptions
parse_options(List *list)
{
	DtStreamOptions options = {0};

	foreach_node(DefElem, option, list)
	{
		if (strcmp(option->defname, "table") == 0)
			options.table = defGetString(option);
		else if (strcmp(option->defname, "append_only") == 0)
			options.append_only = defGetBoolean(option);
		else if (strcmp(option->defname, "show_initial_rows") == 0)
			options.show_initial_rows = defGetBoolean(option);
		else
			ereport(ERROR,
					errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("unrecognized option \"%s\" for a stream", option->defname));
	}
	return options;
}

Datum
dt_sql_validate_stream(PG_FUNCTION_ARGS)
{
	(void) parse_options(untransformRelOptions(PG_GETARG_DATUM(0)));
	PG_RETURN_VOID();
}

DtStreamOptions
dt_stream_options(Oid relid)
{
	return parse_options(GetForeignTable(relid)->options);
}

List *
dt_stream_list_options(DtStreamOptions options)
{
	List *list = list_make1(makeDefElem("table", (Node *) makeString(options.table), -1));

	if (options.append_only)
		list = lappend(list, makeDefElem("append_only", (Node *) makeString("true"), -1));
	if (options.show_initial_rows)
		list = lappend(list, makeDefElem("show_initial_rows", (Node *) makeString("true"), -1));
	return list;
}

/* ALTER FOREIGN TABLE would make the renaming of a table wait for the readers of its streams. */
void
dt_stream_store_options(Oid relid, DtStreamOptions options)
{
	Datum value = transformGenericOptions(ForeignTableRelationId,
										  (Datum) 0,
										  dt_stream_list_options(options),
										  InvalidOid);
	int column = Anum_pg_foreign_table_ftoptions;
	bool isnull = false;
	Relation catalog;
	HeapTuple tuple;

	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return;
	catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* The stream's owner can put any text in the option, and another role may run the statement. */
static char *
quoted_table(const char *option)
{
	List *parts = NIL;

	if (option == NULL || !SplitIdentifierString(pstrdup(option), '.', &parts) ||
		list_length(parts) != 2)
		return NULL;
	return quote_qualified_identifier(linitial(parts), lsecond(parts));
}

char *
dt_stream_statement(Oid relid)
{
	DtStreamOptions options = dt_stream_options(relid);
	DtStreamState *state = dt_streams_load(relid);
	char *comment = GetComment(relid, RelationRelationId, 0);
	char *table = quoted_table(options.table);

	if (table == NULL)
		return NULL;
	return psprintf("CREATE OR REPLACE STREAM %s ON %s %s%s%s%s%s",
					dt_relation_qualified_name(relid),
					state != NULL && dt_state_load(state->source) != NULL ? "DYNAMIC TABLE" :
																			"TABLE",
					table,
					options.append_only ? " APPEND_ONLY = TRUE" : "",
					options.show_initial_rows ? " SHOW_INITIAL_ROWS = TRUE" : "",
					comment != NULL ? " COMMENT = " : "",
					comment != NULL ? quote_literal_cstr(comment) : "");
}

void
dt_stream_check(Oid relid)
{
	char *name = dt_relation_check_exists(relid);

	if (!dt_streams_is_stream(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a stream", name));
}
