/*
 * implied.c
 *		Remove from a printed query what its author had left to the columns' types.
 *
 * s = 'ann' is printed as (s)::text = 'ann'::text, which means something else once
 * s is citext, and nothing once it is an enum.  Renames and "*" keep the two texts
 * from being matched place by place, so a cast stays if the author wrote one like it.
 */
#include "postgres.h"

#include <ctype.h>

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "binding/implied.h"
#include "binding/names.h"
#include "compat.h"

/* What the author wrote.  The first four are lists of Strings. */
typedef struct Typed
{
	List *bare_strings;
	List *cast_strings;
	List *constant_types; /* as from type_key() */
	List *expression_types;
	List *typed_strings; /* for each cast, a List of its type and its string */
	List *calls;		 /* FuncCalls */
	List *operators;	 /* A_Exprs */
} Typed;

#define USER_TYPE ""

bool
dt_implied_is_builtin(const TypeName *type)
{
	return SearchSysCacheExists2(TYPENAMENSP,
								 CStringGetDatum(strVal(llast(type->names))),
								 ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
}

/* The types that are not built in can be renamed, so they count as one. */
static String *
type_key(const TypeName *type)
{
	return dt_implied_is_builtin(type) ? llast(type->names) : makeString(USER_TYPE);
}

static List *
add_string(List *strings, Node *node)
{
	char *string = dt_names_string(node);

	return string != NULL ? lappend(strings, makeString(string)) : strings;
}

static Typed
survey(RawStmt *statement)
{
	Typed typed = {.calls = dt_names_find(statement, T_FuncCall),
				   .operators = dt_names_find(statement, T_A_Expr)};
	List *casts = dt_names_find(statement, T_TypeCast);
	List *arrays = dt_names_find(statement, T_A_ArrayExpr);
	List *constants = dt_names_find(statement, T_A_Const);
	List *fixed = NIL; /* expressions whose types do not come from their surroundings */
	ListCell *cell;

	foreach_ptr(TypeCast, cast, casts)
	{
		fixed = lappend(fixed, cast->arg);
		typed.typed_strings = lappend(typed.typed_strings,
									  add_string(list_make1(type_key(cast->typeName)), cast->arg));
		if (IsA(cast->arg, A_Const) || IsA(cast->arg, A_ArrayExpr))
			typed.constant_types = lappend(typed.constant_types, type_key(cast->typeName));
		if (!IsA(cast->arg, A_Const))
			typed.expression_types = lappend(typed.expression_types, type_key(cast->typeName));
	}
	foreach_node(A_ArrayExpr, array, arrays)
		fixed = list_concat(fixed, array->elements);
	foreach(cell, constants)
	{
		if (list_member_ptr(fixed, lfirst(cell)))
			typed.cast_strings = add_string(typed.cast_strings, lfirst(cell));
		else
			typed.bare_strings = add_string(typed.bare_strings, lfirst(cell));
	}

	/* text(x) is printed as a cast. */
	foreach_node(FuncCall, call, typed.calls)
		typed.expression_types = lappend(typed.expression_types, llast(call->funcname));
	return typed;
}

/* Constants of these are written without a cast, yet can be printed with one. */
static bool
has_own_syntax(const char *type)
{
	return strcmp(type, "int4") == 0 || strcmp(type, "int8") == 0 || strcmp(type, "numeric") == 0 ||
		   strcmp(type, "bit") == 0;
}

static bool
was_implied(const TypeCast *cast, const Typed *typed, bool any_label)
{
	String *type = type_key(cast->typeName);
	char *string = dt_names_string(cast->arg);

	if (!IsA(cast->arg, A_Const) || (string == NULL && !((A_Const *) cast->arg)->isnull))
		return !list_member(IsA(cast->arg, A_Const) ? typed->constant_types :
													  typed->expression_types,
							type) &&
			   !(IsA(cast->arg, A_ArrayExpr) && ((A_ArrayExpr *) cast->arg)->elements == NIL);
	if (any_label && (strcmp(strVal(type), USER_TYPE) == 0 || strcmp(strVal(type), "text") == 0))
		return true;

	/* It was printed in UTC, and another type would ignore the offset. */
	if (strcmp(strVal(type), "timestamptz") == 0)
		return false;
	if (string != NULL && list_member(typed->bare_strings, makeString(string)))
		return !list_member(typed->typed_strings, list_make2(type, makeString(string)));
	if (string != NULL && list_member(typed->cast_strings, makeString(string)))
		return false;
	return !list_member(typed->constant_types, type) &&
		   (string == NULL || !has_own_syntax(strVal(type)));
}

/* Overwrites "::type" with spaces.  Keywords are printed in upper case, and types are not. */
static void
blank_cast(char *cast)
{
	bool quoted = false;
	int depth = 0;
	char *end;

	if (strncmp(cast, "::", 2) != 0)
		return;
	for (end = cast + 2; *end != '\0'; end++)
	{
		quoted ^= *end == '"';
		if (quoted)
			continue;
		if (*end == '(' || *end == '[')
			depth++;
		else if (depth > 0)
			depth -= *end == ')' || *end == ']';
		else if (*end == ' ' ? !islower((unsigned char) end[1]) :
							   !isalnum((unsigned char) *end) && strchr("\"._", *end) == NULL)
			break;
	}
	memset(cast, ' ', end - cast);
}

/* A printed name has a schema unless it is built in. */
static List *
name_as_typed(List *printed, List *typed_names)
{
	foreach_ptr(List, name, typed_names)
	{
		if (list_length(name) == 2 && list_length(printed) == 1 &&
			equal(llast(name), llast(printed)) && strcmp(strVal(linitial(name)), "pg_catalog") == 0)
			return name;
	}
	if (list_length(printed) == 2 && !list_member(typed_names, printed) &&
		list_member_oid(fetch_search_path(true),
						get_namespace_oid(strVal(linitial(printed)), true)))
		return list_make1(llast(printed));
	return printed;
}

/* IN is printed as = ANY (ARRAY[...]), where strings would be text whatever they meet. */
static void
restore_in_list(A_Expr *test)
{
	const char *name = test->kind == AEXPR_OP_ANY ? "=" : test->kind == AEXPR_OP_ALL ? "<>" : "";
	List *elements;
	ListCell *cell;

	if (strcmp(NameListToString(test->name), name) != 0 || !IsA(test->rexpr, A_ArrayExpr))
		return;
	elements = ((A_ArrayExpr *) test->rexpr)->elements;
	foreach(cell, elements)
	{
		if (dt_names_string(lfirst(cell)) != NULL)
		{
			test->kind = AEXPR_IN;
			test->rexpr = (Node *) elements;
		}
	}
}

static void
restore_names(RawStmt *statement, const Typed *typed)
{
	List *calls = dt_names_find(statement, T_FuncCall);
	List *operators = dt_names_find(statement, T_A_Expr);
	List *typed_names = NIL;

	foreach_node(FuncCall, call, typed->calls)
		typed_names = lappend(typed_names, call->funcname);
	foreach_node(A_Expr, operator, typed->operators)
		typed_names = lappend(typed_names, operator->name);

	foreach_ptr(FuncCall, call, calls)
		call->funcname = name_as_typed(call->funcname, typed_names);
	foreach_ptr(A_Expr, test, operators)
	{
		test->name = name_as_typed(test->name, typed_names);
		restore_in_list(test);
	}
}

void
dt_implied_enter_settings(const DtDefinition *definition, DtSavedUser *saved)
{
	char *path;
	char *zone;

	dt_settings_enter(definition, saved);
	path = pstrdup(GetConfigOption("search_path", false, false));
	zone = pstrdup(GetConfigOption("TimeZone", false, false));
	dt_settings_leave(saved);

	dt_settings_enter_canonical(saved);
	dt_settings_apply("search_path", path);
	dt_settings_apply("TimeZone", zone);
}

RawStmt *
dt_implied_strip(const char *printed, const char *typed_text, bool any_label)
{
	Typed typed = survey(dt_names_parse(typed_text));
	List *casts = dt_names_find(dt_names_parse(printed), T_TypeCast);
	char *text = pstrdup(printed);
	RawStmt *statement;

	foreach_ptr(TypeCast, cast, casts)
	{
		if (cast->location >= 0 && was_implied(cast, &typed, any_label))
			blank_cast(text + cast->location);
	}
	statement = dt_names_parse(text);
	restore_names(statement, &typed);
	return statement;
}
