/*
 * show.c
 *		Describe our objects: SHOW, DESCRIBE and Snowflake's monitoring queries.
 *
 * SHOW and DESCRIBE become queries.  Those run as the user and under the user's
 * search_path, so every function, operator and type in them is qualified.  The columns
 * are Snowflake's, up to immutable_where.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "lib/stringinfo.h"
#include "parser/parse_node.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "compat.h"
#include "ddl/commands/commands.h"
#include "ddl/grammar/classify.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/policy.h"
#include "ddl/grammar/script.h"
#include "policy/attachments.h"
#include "snowflake/snowflake.h"
#include "stream/definition.h"

/* Rows and bytes are the planner's estimates: measuring would wait for each table's lock. */
static const char show_select[] =
	"SELECT t.created_on, t.name, pg_catalog.current_database() AS database_name,"
	" t.schema_name, t.cluster_by,"
	" CASE WHEN c.reltuples OPERATOR(pg_catalog.>=) 0 THEN c.reltuples::pg_catalog.int8 END AS rows,"
	" pg_catalog.int8mul(CASE WHEN t.partition_by IS NULL THEN c.relpages ELSE"
	"  (SELECT coalesce(pg_catalog.sum(p.relpages), 0) FROM pg_catalog.pg_inherits i"
	"   JOIN pg_catalog.pg_class p ON p.oid OPERATOR(pg_catalog.=) i.inhrelid"
	"   WHERE i.inhparent OPERATOR(pg_catalog.=) c.oid) END,"
	"  pg_catalog.current_setting('block_size')::pg_catalog.int8) AS bytes,"
	" t.owner, t.target_lag, t.scheduler, t.refresh_mode, t.refresh_mode_reason, t.warehouse,"
	" pg_catalog.obj_description(c.oid, 'pg_class') AS comment, t.definition AS text,"
	" t.scheduling_state, t.data_timestamp, t.immutable_where, e.expectations, t.max_staleness,"
	" t.dialect, t.watermark, t.on_error, t.catalog IS NOT NULL AS is_iceberg, t.partition_by"
	" FROM dynamic_table.tables t"
	" JOIN pg_catalog.pg_class c ON c.oid OPERATOR(pg_catalog.=) t.relid"
	" LEFT JOIN (SELECT relid, pg_catalog.string_agg(pg_catalog.format("
	"   '%I CHECK (%s) ON VIOLATION %s', expectation, predicate, on_violation),"
	"   ', ' ORDER BY expectation) AS expectations"
	"  FROM dynamic_table.violations WHERE predicate IS NOT NULL GROUP BY relid) e"
	"  ON c.oid OPERATOR(pg_catalog.=) e.relid"
	" WHERE true";

static const char describe_select[] =
	"SELECT a.attname AS name, pg_catalog.format_type(a.atttypid, a.atttypmod) AS type,"
	" 'COLUMN' AS kind, CASE WHEN a.attnotnull THEN 'N' ELSE 'Y' END AS \"null?\","
	" pg_catalog.pg_get_expr(d.adbin, d.adrelid) AS \"default\","
	" CASE WHEN k.is_primary THEN 'Y' ELSE 'N' END AS \"primary key\","
	" CASE WHEN k.is_unique THEN 'Y' ELSE 'N' END AS \"unique key\","
	" k.checks AS \"check\", NULL AS expression,"
	" pg_catalog.col_description(a.attrelid, a.attnum) AS comment,"
	" (SELECT m.policy_name FROM dynamic_table.policy_references m"
	"  WHERE m.relid OPERATOR(pg_catalog.=) a.attrelid"
	"   AND m.column_name OPERATOR(pg_catalog.=) a.attname) AS \"policy name\""
	" FROM pg_catalog.pg_attribute a"
	" LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid OPERATOR(pg_catalog.=) a.attrelid"
	"  AND d.adnum OPERATOR(pg_catalog.=) a.attnum,"
	" LATERAL (SELECT pg_catalog.bool_or(contype OPERATOR(pg_catalog.=) 'p') AS is_primary,"
	"  pg_catalog.bool_or(contype OPERATOR(pg_catalog.=) 'u') AS is_unique,"
	"  pg_catalog.string_agg(pg_catalog.pg_get_expr(conbin, conrelid), ' AND ' ORDER BY conname)"
	"   AS checks"
	"  FROM pg_catalog.pg_constraint WHERE conrelid OPERATOR(pg_catalog.=) a.attrelid"
	"   AND NOT pg_catalog.starts_with(conname, '" DT_MASK_PREFIX "')"
	"   AND conname OPERATOR(pg_catalog.<>) '" DT_ROW_ACCESS_NAME "'"
	"   AND a.attnum OPERATOR(pg_catalog.=) ANY (conkey)) k"
	" WHERE a.attnum OPERATOR(pg_catalog.>) 0 AND NOT a.attisdropped";

static const char streams_select[] =
	"SELECT t.created_on, t.name, pg_catalog.current_database() AS database_name, t.schema_name,"
	" t.owner, t.comment, t.table_name, t.source_type, t.table_name AS base_tables,"
	" 'DELTA' AS type, t.stale, t.mode, NULL::pg_catalog.timestamptz AS stale_after,"
	" t.stale_reason AS invalid_reason"
	" FROM dynamic_table.streams t WHERE true";

static char *
show_query(const char *select, const DtShowFilter *filter)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, select);

	/* A name's own collation, "C", would ignore the case of ASCII letters only. */
	if (filter->like != NULL)
		appendStringInfo(&sql,
						 " AND t.name COLLATE pg_catalog.\"default\" OPERATOR(pg_catalog.~~*) %s",
						 quote_literal_cstr(filter->like));
	if (filter->schema != NULL)
		appendStringInfo(&sql,
						 " AND t.schema_name OPERATOR(pg_catalog.=) %s",
						 quote_literal_cstr(filter->schema));
	if (filter->starts_with != NULL)
		appendStringInfo(&sql,
						 " AND pg_catalog.starts_with(t.name, %s)",
						 quote_literal_cstr(filter->starts_with));
	appendStringInfoString(&sql, " ORDER BY t.name, t.schema_name");
	if (filter->limit >= 0)
		appendStringInfo(&sql, " LIMIT " INT64_FORMAT, filter->limit);
	return sql.data;
}

static Oid
find_dynamic_table(const RangeVar *name, const char *source)
{
	ParseState *pstate = make_parsestate(NULL);
	ParseCallbackState position;
	Relation rel;
	Oid relid;

	pstate->p_sourcetext = source;
	setup_parser_errposition_callback(&position, pstate, name->location);
	rel = relation_openrv(name, AccessShareLock);
	if (!dt_definition_exists(rel))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a dynamic table", RelationGetRelationName(rel)));
	cancel_parser_errposition_callback(&position);

	relid = RelationGetRelid(rel);
	relation_close(rel, NoLock);
	free_parsestate(pstate);
	return relid;
}

/* A regclass constant has a prepared statement analyzed again when the table changes. */
static char *
describe_query(Oid relid)
{
	return psprintf(
		"%s AND a.attrelid OPERATOR(pg_catalog.=) '%u'::pg_catalog.regclass ORDER BY a.attnum",
		describe_select,
		relid);
}

static char *
streams_query(const DtCommand *command)
{
	Oid relid;

	if (command->kind == DT_COMMAND_SHOW)
		return show_query(streams_select, &command->filter);
	relid = RangeVarGetRelid(linitial_node(RangeVar, command->names), NoLock, false);
	dt_stream_check(relid);
	return psprintf("%s AND t.relid OPERATOR(pg_catalog.=) '%u'::pg_catalog.regclass",
					streams_select,
					relid);
}

static char *
policies_select(const DtCommand *command)
{
	DtPolicyKind kind = dt_command_policy_kind(command);

	if (command->kind == DT_COMMAND_DESCRIBE)
		return psprintf("SELECT name, signature, return_type, body FROM dynamic_table.policies t"
						" WHERE policy::pg_catalog.oid OPERATOR(pg_catalog.=) '%u'",
						dt_policy_find(linitial(command->names), kind, NoLock, false)->oid);
	return psprintf("SELECT name, pg_catalog.current_database() AS database_name, schema_name,"
					" kind, owner, comment FROM dynamic_table.policies t"
					" WHERE kind OPERATOR(pg_catalog.=) '%s'",
					kind == DT_POLICY_MASKING ? "MASKING_POLICY" : "ROW_ACCESS_POLICY");
}

static char *
translated_query(const DtStatement *statement)
{
	DtSnowflakeQuery *query = dt_snowflake_parse(statement->source,
												 dt_lexer_token(statement, 0)->start,
												 statement->terminator.start);

	/* A driver means a parameter by $1, where the dialect would read the first column. */
	foreach_ptr(DtToken, token, query->statement->tokens)
		if (token->kind == DT_TOKEN_WORD && token->value[0] == '$')
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a query of Snowflake's monitoring functions cannot have parameters"),
					errhint("Write the value as a constant."),
					dt_lexer_errposition(statement->source, token->start));

	/* Here an error points into the text as typed. */
	(void) dt_snowflake_analyze(query, dt_snowflake_translate(query));
	return query->sql;
}

char *
dt_show_query(const DtStatement *statement)
{
	DtCommand *command;

	if (dt_classify_is_on_history(statement))
	{
		dt_script_check_strings(statement);
		return translated_query(statement);
	}
	command = dt_parser_parse(statement);
	if (command->object == DT_OBJECT_STREAM)
		return streams_query(command);
	if (command->policy != NULL)
		return show_query(policies_select(command), &command->filter);
	if (command->object == DT_OBJECT_WAREHOUSE)
		return psprintf("SELECT * FROM dynamic_table.warehouses"
						" WHERE name OPERATOR(pg_catalog.~~*) %s ORDER BY name",
						quote_literal_cstr(command->filter.like ? command->filter.like : "%"));
	if (command->kind == DT_COMMAND_SHOW)
		return show_query(show_select, &command->filter);
	return describe_query(find_dynamic_table(linitial(command->names), command->source));
}
