/*
 * once_digest.c
 *		Sum up how the values that are computed once are computed.
 *
 * Stored values are kept for as long as this digest stays.  So unlike the
 * fingerprint, it says nothing of where the inputs come from or what types they
 * have, and knows a user's function only by its definition.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/settings.h"
#include "compiler/passes/digest.h"
#include "compiler/passes/once_digest.h"
#include "compiler/passes/passes.h"
#include "compiler/stages/kinds.h"

static void
add_string(DtOnceDigest *digest, const char *string)
{
	digest->by_oid = dt_digest_string(digest->by_oid, string);
	digest->by_name = dt_digest_string(digest->by_name, string);
}

static void
add_number(DtOnceDigest *digest, uint64 number)
{
	digest->by_oid = hash_combine64(digest->by_oid, number);
	digest->by_name = hash_combine64(digest->by_name, number);
}

static bool
has_parsed_body(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	return tuple != NULL && !heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL);
}

static char *
print_function(Oid function)
{
	DtSavedUser user;
	Datum definition;

	dt_settings_enter_canonical(&user);
	definition = OidFunctionCall1(F_PG_GET_FUNCTIONDEF, ObjectIdGetDatum(function));
	dt_settings_leave(&user);
	return TextDatumGetCString(definition);
}

static void
add_definitions(DtOnceDigest *digest, Oid function)
{
	DtReferences references = {0};
	ListCell *cell;

	digest->by_oid = hash_combine64(digest->by_oid, dt_inspect_function_digest(function));
	dt_references_add_function(&references, function);
	foreach(cell, references.functions)
	{
		Oid callee = lfirst_oid(cell);

		digest->by_name = has_parsed_body(callee) ?
							  dt_digest_string(digest->by_name, print_function(callee)) :
							  dt_digest_functions(digest->by_name, list_make1_oid(callee));
	}
}

/* A built-in one goes by its name, because a wider input takes another of that name. */
static void
add_function(DtOnceDigest *digest, Oid function, const char *name)
{
	if (function < FirstNormalObjectId)
		add_string(digest, name);
	else
		add_definitions(digest, function);
}

static void
add_operator(DtOnceDigest *digest, Oid operator)
{
	add_function(digest, get_opcode(operator), get_opname(operator));
}

static void
add_constant(DtOnceDigest *digest, Const *constant)
{
	DtSavedUser user;
	Oid output;
	bool is_varlena;

	if (constant->constisnull)
		return;
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	dt_settings_enter_canonical(&user);
	add_string(digest, OidOutputFunctionCall(output, constant->constvalue));
	dt_settings_leave(&user);
}

/* A stored query spells such a cast out, so how it was written does not tell. */
static bool
is_implicit_cast(FuncExpr *call)
{
	Oid from;

	if (call->funcformat != COERCE_IMPLICIT_CAST && call->funcformat != COERCE_EXPLICIT_CAST)
		return false;
	from = exprType(linitial(call->args));
	return call->funcid < FirstNormalObjectId && list_length(call->args) == 1 &&
		   can_coerce_type(1, &from, &call->funcresulttype, COERCION_IMPLICIT);
}

/* Does the node come and go as an input is retyped, and leave its argument's value as it is? */
static bool
is_transparent(Node *node)
{
	if (IsA(node, FuncExpr))
		return is_implicit_cast((FuncExpr *) node);
	if (IsA(node, CoerceViaIO))
		return TypeCategory(exprType(node)) == TYPCATEGORY_STRING;
	return IsA(node, RelabelType) || IsA(node, CoerceToDomain) || IsA(node, ArrayCoerceExpr) ||
		   IsA(node, CaseTestExpr) || IsA(node, List);
}

/* Adds what tells the node from others of its kind, but for its arguments. */
static void
add_details(DtOnceDigest *digest, Node *node)
{
	switch (nodeTag(node))
	{
		case T_Const:
			add_constant(digest, (Const *) node);
			break;
		case T_FuncExpr:
			add_function(digest,
						 ((FuncExpr *) node)->funcid,
						 get_func_name(((FuncExpr *) node)->funcid));
			break;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			add_operator(digest, ((OpExpr *) node)->opno);
			break;
		case T_ScalarArrayOpExpr:
			add_operator(digest, ((ScalarArrayOpExpr *) node)->opno);
			add_number(digest, ((ScalarArrayOpExpr *) node)->useOr);
			break;
		case T_BoolExpr:
			add_number(digest, ((BoolExpr *) node)->boolop);
			break;
		case T_NullTest:
			add_number(digest, ((NullTest *) node)->nulltesttype);
			break;
		case T_BooleanTest:
			add_number(digest, ((BooleanTest *) node)->booltesttype);
			break;
		case T_MinMaxExpr:
			add_number(digest, ((MinMaxExpr *) node)->op);
			break;
		case T_SQLValueFunction:
			add_number(digest, ((SQLValueFunction *) node)->op);
			break;
		case T_FieldSelect:
			add_number(digest, ((FieldSelect *) node)->fieldnum);
			break;
		default:
			break;
	}
}

static bool
add_node(Node *node, DtOnceDigest *digest)
{
	if (node == NULL)
		return false;
	if (is_transparent(node))
		return expression_tree_walker(node, add_node, digest);

	add_number(digest, nodeTag(node));
	add_details(digest, node);
	expression_tree_walker(node, add_node, digest);
	add_number(digest, T_Invalid);
	return false;
}

DtOnceDigest
dt_once_digest(DtStage *stage)
{
	DtOnceDigest digest = {0};

	add_node((Node *) ((DtOnceStage *) stage)->computed, &digest);
	return digest;
}
