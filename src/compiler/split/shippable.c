/*
 * shippable.c
 *		Tell what a shard computes just as the coordinator would.
 *
 * Whatever is not known to be so stays on the coordinator, which costs only rows fetched.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/errors/fallible.h"
#include "compiler/split/shippable.h"
#include "compiler/tree/expr.h"

/* clang-format off */

/* Built-in functions that give the same under all deterministic collations, in any encoding. */
static const char *const ignore_collation[] = {
	"bool", "bpchar", "bpchareq", "bpcharlike", "bpcharne", "bpcharnlike", "btrim", "char_length",
	"count", "date_part", "date_trunc", "extract", "float8", "int4", "int8", "jsonb_array_element",
	"jsonb_array_element_text", "jsonb_array_length", "jsonb_contained", "jsonb_contains",
	"jsonb_eq", "jsonb_exists", "jsonb_extract_path", "jsonb_extract_path_text", "jsonb_ne",
	"jsonb_object_field", "jsonb_object_field_text", "jsonb_typeof", "left", "length", "ltrim",
	"numeric", "replace", "right", "rtrim", "split_part", "starts_with", "strpos", "substr",
	"substring", "text", "textcat", "texteq", "textlike", "textne", "textnlike", "timezone",
	"varchar", NULL};

/* Those that are stable only because they read the time zone, besides comparisons. */
static const char *const read_time_zone[] = {
	"date", "date_part", "date_trunc", "extract", "timestamp", "timestamptz",
	"timestamptz_mi_interval", "timestamptz_pl_interval", NULL};

/* clang-format on */

typedef struct Walk
{
	const DtShardLayout *layout;
	Bitmapset *items;
	bool has_test_value; /* a CaseTestExpr here belongs to a node within the expression */
} Walk;

/* Our own functions include markers, which mean something only to this server's compiler. */
static bool
is_shared(const DtShardLayout *layout, Oid catalog, Oid object)
{
	return layout->kind->shares(layout, catalog, object) &&
		   (object < FirstNormalObjectId ||
			getExtensionOfObject(catalog, object) != get_extension_oid("dynamic_table", false));
}

bool
dt_shippable_type(Oid type, const DtShardLayout *layout)
{
	Oid element = get_element_type(type);

	switch (OidIsValid(element) ? element : type)
	{
		/* Their text is read by the server's catalogs or its locale. */
		case ACLITEMOID:
		case MONEYOID:
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
		case RECORDOID:
			return false;
		default:
			return get_typtype(type) != TYPTYPE_PSEUDO && is_shared(layout, TypeRelationId, type);
	}
}

static bool
is_shared_collation(Oid collation, const DtShardLayout *layout)
{
	return !OidIsValid(collation) || is_shared(layout, CollationRelationId, collation);
}

static bool
is_jsonb(Node *node, void *context)
{
	Oid type;

	if (node == NULL)
		return false;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, SortGroupClause))
		return expression_tree_walker(node, is_jsonb, context);
	type = getBaseType(exprType(node));
	return type == JSONBOID || type == JSONBARRAYOID;
}

/* jsonb has no collation, yet its strings are ordered and matched by the database's. */
static Oid
input_collation(Node *call)
{
	if (!OidIsValid(exprInputCollation(call)) && expression_tree_walker(call, is_jsonb, NULL))
		return DEFAULT_COLLATION_OID;
	return exprInputCollation(call);
}

/* Two forms of substring() match a regular expression, whose classes follow the collation. */
static bool
ignores_collation(Oid function, Oid collation)
{
	return get_collation_isdeterministic(collation) && function != F_SUBSTRING_TEXT_TEXT &&
		   function != F_SUBSTRING_TEXT_TEXT_TEXT &&
		   dt_expr_is_builtin_among(function, ignore_collation);
}

static bool
is_shippable_call(Oid function, Oid opno, Oid collation, const DtShardLayout *layout)
{
	char volatility = func_volatile(function);

	if (!is_shared(layout, ProcedureRelationId, function) || get_func_retset(function) ||
		(OidIsValid(opno) && !is_shared(layout, OperatorRelationId, opno)))
		return false;
	if (!is_shared_collation(collation, layout) && !ignores_collation(function, collation))
		return false;
	if (volatility != PROVOLATILE_STABLE)
		return volatility == PROVOLATILE_IMMUTABLE;
	return dt_expr_is_builtin_among(function, read_time_zone) ||
		   (OidIsValid(opno) && opno < FirstGenbkiObjectId &&
			dt_op_index_interpretation(opno) != NIL);
}

/* Whose text depends on no setting.  That of a float or a bytea does, whatever pg_proc says. */
static bool
has_fixed_text(Oid type)
{
	return type == BOOLOID || type == INT2OID || type == INT4OID || type == INT8OID ||
		   type == JSONBOID || type == NUMERICOID || type == TEXTOID || type == UUIDOID ||
		   type == VARCHAROID;
}

/* What an abbreviation such as IST stands for depends on the server's settings. */
static bool
may_read_abbreviation(FuncExpr *call)
{
	Const *zone;
	char *name;

	if (call->funcid == F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT)
		zone = (Const *) dt_expr_bare(llast(call->args));
	else if (call->funcid == F_TIMEZONE_TEXT_TIMESTAMP ||
			 call->funcid == F_TIMEZONE_TEXT_TIMESTAMPTZ || call->funcid == F_TIMEZONE_TEXT_TIMETZ)
		zone = (Const *) dt_expr_bare(linitial(call->args));
	else
		return false;
	if (!IsA(zone, Const) || zone->constisnull)
		return true;
	name = TextDatumGetCString(zone->constvalue);
	return strchr(name, '/') == NULL && pg_strcasecmp(name, "UTC") != 0;
}

/* SQL has no place for the schema of these operators, and a shard searches only pg_catalog. */
static bool
implies_operator(OpExpr *expr)
{
	return !IsA(expr, OpExpr) || IsA(strip_implicit_coercions(linitial(expr->args)), CaseTestExpr);
}

/* Leaves its arguments and its type to the caller. */
static bool
is_shippable_node(Node *node, Walk *walk)
{
	const DtShardLayout *layout = walk->layout;
	Oid opno;

	switch (nodeTag(node))
	{
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_NullTest:
		case T_RelabelType:
		case T_SubscriptingRef:
			return true;
		case T_Aggref:
			return is_shippable_call(((Aggref *) node)->aggfnoid,
									 InvalidOid,
									 input_collation(node),
									 layout);
		case T_CaseTestExpr:
			return walk->has_test_value;
		case T_CoerceViaIO:
			return has_fixed_text(exprType(node)) &&
				   has_fixed_text(exprType((Node *) ((CoerceViaIO *) node)->arg));
		case T_CollateExpr:
			return is_shared_collation(((CollateExpr *) node)->collOid, layout);
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			opno = ((OpExpr *) node)->opno;
			if (opno >= FirstGenbkiObjectId && implies_operator((OpExpr *) node))
				return false;
			return is_shippable_call(get_opcode(opno), opno, input_collation(node), layout);
		case T_FuncExpr:
			return !may_read_abbreviation((FuncExpr *) node) &&
				   is_shippable_call(((FuncExpr *) node)->funcid,
									 InvalidOid,
									 input_collation(node),
									 layout);
		case T_MinMaxExpr:
			return is_shared_collation(input_collation(node), layout);
		case T_ScalarArrayOpExpr:
			opno = ((ScalarArrayOpExpr *) node)->opno;
			return is_shippable_call(get_opcode(opno), opno, input_collation(node), layout);
		case T_Var:
			return ((Var *) node)->varlevelsup == 0 &&
				   bms_is_member(((Var *) node)->varno, walk->items);
		default:
			return false;
	}
}

static bool
is_unshippable(Node *node, Walk *walk)
{
	Walk within = *walk;

	if (node == NULL)
		return false;
	if (IsA(node, List) || IsA(node, TargetEntry))
		return expression_tree_walker(node, is_unshippable, walk);

	/* A column of a domain is read as its base type. */
	if (!is_shippable_node(node, walk) || dt_expr_lacks_collation(node) ||
		!dt_shippable_type(IsA(node, Var) ? getBaseType(exprType(node)) : exprType(node),
						   walk->layout))
		return true;
	within.has_test_value |= IsA(node, ArrayCoerceExpr) ||
							 (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL);
	return expression_tree_walker(node, is_unshippable, &within);
}

bool
dt_shippable(Node *expr, const DtShardLayout *layout, Bitmapset *items)
{
	return !is_unshippable(expr, &(Walk){layout, items});
}

static bool
has_one_image(Oid type, int32 typmod, Oid collation)
{
	switch (type)
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
			return true;
		case NUMERICOID:
			return typmod >= 0;
		case BPCHAROID:
			return typmod >= 0 && get_collation_isdeterministic(collation);
		case TEXTOID:
		case VARCHAROID:
			return get_collation_isdeterministic(collation);
		default:
			return type_is_enum(type);
	}
}

bool
dt_shippable_key(Node *value, const DtShardLayout *layout, bool exactly)
{
	int32 typmod = exprTypmod(value);
	Oid type = getBaseTypeAndTypmod(exprType(value), &typmod);
	Oid collation = exprCollation(value);

	if (type_is_collatable(type) && !OidIsValid(collation))
		return false;
	if (has_one_image(type, typmod, collation))
		return true;
	return !exactly && dt_shippable_type(type, layout) && is_shared_collation(collation, layout) &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc);
}

/* These fail only beyond 131,072 digits, or for a constant that makes them fail for any row. */
static bool
is_as_good_as_total(Oid function, List *args)
{
	switch (function)
	{
		case F_NUMERIC_ADD:
		case F_NUMERIC_MUL:
		case F_NUMERIC_SUB:
		case F_NUMERIC_UMINUS:
			return true;
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return IsA(linitial(args), Const);
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
			return IsA(lsecond(args), Const);
		default:
			return false;
	}
}

/* Collects such calls whose arguments cannot fail, innermost first. */
static bool
collect_total(Node *node, List **total)
{
	Oid function;
	List *args;

	if (node == NULL)
		return false;
	(void) expression_tree_walker(node, collect_total, total);
	if (!IsA(node, OpExpr) && !IsA(node, FuncExpr))
		return false;
	function = IsA(node, OpExpr) ? get_opcode(((OpExpr *) node)->opno) :
								   ((FuncExpr *) node)->funcid;
	args = IsA(node, OpExpr) ? ((OpExpr *) node)->args : ((FuncExpr *) node)->args;
	if (is_as_good_as_total(function, args) && !dt_fallible((Node *) args, *total))
		*total = lappend(*total, node);
	return false;
}

bool
dt_shippable_can_fail(Node *expr)
{
	List *total = NIL;

	(void) collect_total(expr, &total);
	return dt_fallible(expr, total);
}
