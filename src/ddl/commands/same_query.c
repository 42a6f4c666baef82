/*
 * same_query.c
 *		Tell whether a query is the one that a dynamic table has.
 */
#include "postgres.h"

#include "fmgr.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "base/attempt.h"
#include "binding/binding.h"
#include "binding/fit.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "ddl/commands/same_query.h"

PG_FUNCTION_INFO_V1(dt_sql_has_query);

static Query *
analyze(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a query must be one SELECT, TABLE or VALUES statement"));
	return parse_analyze_fixedparams(linitial(statements), text, NULL, 0, NULL);
}

static void
print_again(void *arg)
{
	char **text = arg;
	DtSavedUser saved;

	dt_settings_enter_canonical(&saved);
	*text = dt_binding_deparse(analyze(*text));
	dt_settings_leave(&saved);
}

/*
 * A query that was bound again from its text may print differently than it first
 * did: the cast of an IN list's array moves to the elements, for one.
 */
bool
dt_same_query(const char *stored, char *given)
{
	return strcmp(stored, given) == 0 ||
		   (dt_attempt_unless_transient(print_again, &given) == NULL && strcmp(stored, given) == 0);
}

typedef struct Comparison
{
	Oid relid;
	char *text;
	bool same;
} Comparison;

static void
compare(void *arg)
{
	Comparison *comparison = arg;
	Query *given = analyze(comparison->text);
	DtDefinition *definition = dt_definition_load(comparison->relid);
	DtSavedUser saved;
	char *stored;

	dt_binding_check(given);
	if (definition == NULL)
		return;
	dt_settings_enter(definition, &saved);
	stored = dt_binding_deparse(dt_binding_resolve(definition));
	dt_settings_leave(&saved);
	comparison->same = dt_same_query(stored, dt_binding_deparse(given)) &&
					   dt_fit_misfits(definition, given) == NIL;
}

/* A lock that was kept could deadlock with the statement that the caller goes on to. */
static void
compare_and_unlock(void *comparison)
{
	dt_attempt_and_undo(compare, comparison);
}

/* A query that is not valid, be it the table's or the caller's, equals none. */
Datum
dt_sql_has_query(PG_FUNCTION_ARGS)
{
	Comparison comparison = {PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1))};

	dt_privilege_check(comparison.relid, DT_PRIVILEGE_OWNERSHIP);
	(void) dt_attempt_unless_transient(compare_and_unlock, &comparison);
	PG_RETURN_BOOL(comparison.same);
}
