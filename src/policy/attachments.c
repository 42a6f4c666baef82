/*
 * attachments.c
 *		The policies that a table has, and how PostgreSQL's catalogs hold that.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "rewrite/rowsecurity.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/statement.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "policy/attachments.h"

#define GUARD_CALL DT_SCHEMA "." DT_POLICY_GUARD "()"

PG_FUNCTION_INFO_V1(dt_sql_policy_guard);

/* The planner calls it to fold a constant, and so loads the library. */
Datum
dt_sql_policy_guard(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(false);
}

static bool
is_guard_call(Node *node)
{
	return IsA(node, FuncExpr) &&
		   ((FuncExpr *) node)->funcid == dt_catalog_function(DT_SCHEMA, DT_POLICY_GUARD);
}

/* Reading */

bool
dt_attachments_is_name(const char *name)
{
	return strncmp(name, DT_MASK_PREFIX, strlen(DT_MASK_PREFIX)) == 0 ||
		   strcmp(name, DT_ROW_ACCESS_NAME) == 0;
}

bool
dt_policies_exist(Relation rel)
{
	TupleConstr *constraints = RelationGetDescr(rel)->constr;

	if (!rel->rd_rel->relrowsecurity)
		return false;
	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		if (dt_attachments_is_name(constraints->check[i].ccname))
			return true;
	}
	foreach_ptr(RowSecurityPolicy, policy, rel->rd_rsdesc != NULL ? rel->rd_rsdesc->policies : NIL)
		if (dt_attachments_is_name(policy->policy_name))
			return true;
	return false;
}

/* A catalog with a name and an expression for each of a table's objects. */
typedef struct Catalog
{
	Oid relid;
	Oid index;
	AttrNumber table;
	AttrNumber name;
	AttrNumber expression;
} Catalog;

static const Catalog policies = {PolicyRelationId,
								 PolicyPolrelidPolnameIndexId,
								 Anum_pg_policy_polrelid,
								 Anum_pg_policy_polname,
								 Anum_pg_policy_polqual};
static const Catalog constraints = {ConstraintRelationId,
									ConstraintRelidTypidNameIndexId,
									Anum_pg_constraint_conrelid,
									Anum_pg_constraint_conname,
									Anum_pg_constraint_conbin};

/* DefElems, each with an object's name and expression. */
static List *
read_catalog(const Catalog *catalog, Oid relid)
{
	Relation rel = table_open(catalog->relid, AccessShareLock);
	List *objects = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, catalog->table, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(rel, catalog->index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool isnull;
		Datum name = heap_getattr(tuple, catalog->name, RelationGetDescr(rel), &isnull);
		Datum tree = heap_getattr(tuple, catalog->expression, RelationGetDescr(rel), &isnull);

		if (!isnull)
			objects = lappend(objects,
							  makeDefElem(pstrdup(NameStr(*DatumGetName(name))),
										  stringToNode(TextDatumGetCString(tree)),
										  -1));
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return objects;
}

/* The call in "guard() AND policy(...) IS NULL", or NULL. */
static Node *
call_of_mask(Node *qual)
{
	List *terms = IsA(qual, BoolExpr) ? ((BoolExpr *) qual)->args : NIL;

	if (list_length(terms) != 2 || !is_guard_call(linitial(terms)) ||
		!IsA(lsecond(terms), NullTest))
		return NULL;
	return (Node *) lsecond_node(NullTest, terms)->arg;
}

/* One that was written by hand, and has another form, counts as having lost its policy. */
static DtAttachment *
make_attachment(Oid relid, const DefElem *object, bool is_policy)
{
	DtAttachment *attachment = palloc0(sizeof(DtAttachment));
	bool is_mask = strcmp(object->defname, DT_ROW_ACCESS_NAME) != 0;
	Node *call = is_mask ? call_of_mask(object->arg) : object->arg;
	List *vars = pull_var_clause(object->arg, 0);

	attachment->kind = is_mask ? DT_POLICY_MASKING : DT_POLICY_ROW_ACCESS;
	attachment->name = object->defname;
	foreach_node(Var, var, vars)
	{
		char *column = var->varattno > 0 ? get_attname(relid, var->varattno, true) : NULL;

		if (column == NULL)
			continue;
		attachment->attnums = lappend_int(attachment->attnums, var->varattno);
		attachment->columns = lappend(attachment->columns, makeString(column));
	}
	if (is_policy && call != NULL && IsA(call, FuncExpr) &&
		list_length(((FuncExpr *) call)->args) == list_length(attachment->attnums) + 1)
		attachment->policy = dt_policy_load(((FuncExpr *) call)->funcid, attachment->kind);
	attachment->qual = is_policy ? (Expr *) object->arg : NULL;
	return attachment;
}

static int
position_of(const DtAttachment *attachment)
{
	return attachment->kind == DT_POLICY_MASKING ? linitial_int(attachment->attnums) : 0;
}

static int
compare_positions(const ListCell *a, const ListCell *b)
{
	return position_of(lfirst(a)) - position_of(lfirst(b));
}

static List *
add_attachment(List *attachments, DtAttachment *attachment)
{
	return attachment->columns != NIL ? lappend(attachments, attachment) : attachments;
}

List *
dt_attachments_load(Oid relid)
{
	List *quals = read_catalog(&policies, relid);
	List *markers = read_catalog(&constraints, relid);
	List *attachments = NIL;

	foreach_node(DefElem, qual, quals)
		if (dt_attachments_is_name(qual->defname))
			attachments = add_attachment(attachments, make_attachment(relid, qual, true));
	foreach_node(DefElem, marker, markers)
		if (dt_attachments_is_name(marker->defname) &&
			dt_statement_option(quals, marker->defname) == NULL)
			attachments = add_attachment(attachments, make_attachment(relid, marker, false));
	list_sort(attachments, compare_positions);
	return attachments;
}

DtAttachment *
dt_attachments_find(List *attachments, const char *column)
{
	foreach_ptr(DtAttachment, attachment, attachments)
	{
		if (attachment->kind == DT_POLICY_ROW_ACCESS ?
				column == NULL :
				column != NULL && strcmp(dt_attachment_column(attachment), column) == 0)
			return attachment;
	}
	return NULL;
}

void
dt_attachments_check_present(Oid relid, const DtAttachment *attachment)
{
	if (attachment->policy == NULL && OidIsValid(dt_partitions_parent(relid)))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(relid)),
				errdetail("It is a partition of dynamic table \"%s\", which has policies.",
						  get_rel_name(dt_partitions_parent(relid))),
				errhint("Read the dynamic table."));
	if (attachment->policy == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				attachment->kind == DT_POLICY_MASKING ?
					errmsg("the masking policy of column \"%s\" of table \"%s\" is missing",
						   dt_attachment_column(attachment),
						   get_rel_name(relid)) :
					errmsg("the row access policy of table \"%s\" is missing", get_rel_name(relid)),
				errdetail("It was dropped by a cascade, or has not been restored yet."),
				errhint("The table's owner can set it again, or take it off."));
}

/*
 * Sharing row security with the user
 *
 * Row security shows nothing without a permissive policy.  Ours passes all rows until the user
 * asks for row security too, then none, and goes if the user also forces it.  So it tells what
 * to switch off in the end.
 */

static char *
table_name(Oid relid)
{
	RangeVar *name = dt_statement_name(relid);

	return quote_qualified_identifier(name->schemaname, name->relname);
}

static DefElem *
permissive_policy(Oid relid)
{
	return dt_statement_option(read_catalog(&policies, relid), DT_ALL_ROWS_NAME);
}

bool
dt_attachments_own_forcing(Oid relid)
{
	return permissive_policy(relid) != NULL;
}

bool
dt_attachments_own_row_security(Oid relid)
{
	DefElem *policy = permissive_policy(relid);

	return policy != NULL && IsA(policy->arg, BoolExpr);
}

void
dt_attachments_share_row_security(Oid relid, bool forced)
{
	if (dt_attachments_own_forcing(relid))
		dt_statement_run_text(psprintf(forced ? "DROP POLICY " DT_ALL_ROWS_NAME " ON %s" :
												"ALTER POLICY " DT_ALL_ROWS_NAME
												" ON %s USING (" GUARD_CALL ")",
									   table_name(relid)));
}

static void
alter_table(Oid relid, AlterTableType type)
{
	dt_statement_alter_table(relid, list_make1(dt_statement_command(type, NULL, NULL)));
}

static void
begin_row_security(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool enabled = rel->rd_rel->relrowsecurity;
	bool forced = rel->rd_rel->relforcerowsecurity;

	table_close(rel, NoLock);
	if (!(enabled && forced) && permissive_policy(relid) == NULL)
		dt_statement_run_text(psprintf("CREATE POLICY " DT_ALL_ROWS_NAME " ON %s USING (%s)",
									   table_name(relid),
									   enabled ? GUARD_CALL : "NOT " GUARD_CALL));
	alter_table(relid, AT_EnableRowSecurity);
	alter_table(relid, AT_ForceRowSecurity);
}

static void
end_row_security(Oid relid)
{
	if (!dt_attachments_own_forcing(relid))
		return;
	if (dt_attachments_own_row_security(relid))
		alter_table(relid, AT_DisableRowSecurity);
	alter_table(relid, AT_NoForceRowSecurity);
	dt_statement_run_text(psprintf("DROP POLICY " DT_ALL_ROWS_NAME " ON %s", table_name(relid)));
}

/*
 * The guard index
 *
 * Row security does not apply within a superuser's view.  But the planner always folds the
 * predicate of an index, and this one loads the library just before the hook that checks for
 * policies is called.  The index stays empty.
 */

Oid
dt_attachments_guard_index(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, NoLock);
	foreach_oid(index, indexes)
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
		bool isnull = true;
		Datum predicate = tuple != NULL ?
							  SysCacheGetAttr(INDEXRELID, tuple, Anum_pg_index_indpred, &isnull) :
							  0;

		if (!isnull && is_guard_call(stringToNode(TextDatumGetCString(predicate))))
			return index;
	}
	return InvalidOid;
}

/* After recent updates, the planner would pass over it for as long as an older transaction runs. */
static void
make_usable_at_once(Oid index)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for index %u", index);
	((Form_pg_index) GETSTRUCT(tuple))->indcheckxmin = false;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
dt_attachments_create_guard_index(Oid relid, const char *label)
{
	char *name =
		ChooseRelationName(get_rel_name(relid), NULL, label, get_rel_namespace(relid), false);
	char *sql = psprintf("CREATE INDEX %s ON %s ((true)) WHERE " GUARD_CALL,
						 quote_identifier(name),
						 table_name(relid));

	dt_statement_run_text(sql);
	foreach_oid(index,
				find_all_inheritors(get_relname_relid(name, get_rel_namespace(relid)),
									NoLock,
									NULL))
		make_usable_at_once(index);
}

void
dt_attachments_drop_guard_index(Oid relid)
{
	Oid index = dt_attachments_guard_index(relid);

	/* A partition's goes with its table's. */
	if (OidIsValid(index) && !get_rel_relispartition(index))
		performDeletion(&(ObjectAddress){RelationRelationId, index, 0},
						DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* Writing */

Oid
dt_attachments_column_type(Oid relid, const char *column)
{
	AttrNumber attnum = get_attnum(relid, column);

	if (attnum <= 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of dynamic table \"%s\" does not exist",
					   column,
					   get_rel_name(relid)));
	return get_atttype(relid, attnum);
}

/* A value that the policy lets through must come back as it was. */
static bool
fits(Oid column, Oid parameter, bool comes_back)
{
	Oid base = getBaseType(column);
	bool rounds = (parameter == FLOAT4OID || parameter == FLOAT8OID) && base != FLOAT4OID &&
				  base != parameter;

	if (!can_coerce_type(1, &column, &parameter, COERCION_IMPLICIT))
		return !comes_back && TypeCategory(parameter) == TYPCATEGORY_STRING && type_is_enum(base);
	return !comes_back || (!rounds && can_coerce_type(1, &parameter, &column, COERCION_ASSIGNMENT));
}

void
dt_attachments_check_arguments(Oid relid, const DtAttachment *attachment)
{
	const DtPolicy *policy = attachment->policy;
	const char *kind = dt_policy_kind_name(attachment->kind);
	int count = policy != NULL ? list_length(policy->parameter_types) : 0;

	if (policy != NULL && list_length(attachment->columns) != count)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg_plural("%s \"%s\" takes %d column",
							  "%s \"%s\" takes %d columns",
							  count,
							  kind,
							  policy->name,
							  count),
				policy->kind == DT_POLICY_MASKING ? errhint("List them in USING.") : 0);
	for (int i = 0; i < count; i++)
	{
		char *column = strVal(list_nth(attachment->columns, i));
		Oid type = dt_attachments_column_type(relid, column);
		Oid parameter = list_nth_oid(policy->parameter_types, i);

		if (!fits(type, parameter, i == 0 && policy->kind == DT_POLICY_MASKING))
			ereport(ERROR,
					errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" is of type %s, but %s \"%s\" takes type %s",
						   column,
						   format_type_be(type),
						   kind,
						   policy->name,
						   format_type_be(parameter)));
	}
}

static char *
type_name(Oid type)
{
	return format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

/* Each argument has its parameter's type, so that no other function can be meant. */
static char *
print_call(const DtAttachment *attachment)
{
	const DtPolicy *policy = attachment->policy;
	StringInfo sql = makeStringInfo();

	appendStringInfo(sql, "%s(", dt_policy_qualified_name(policy));
	foreach_node(String, column, attachment->columns)
		appendStringInfo(sql,
						 "%s::%s, ",
						 quote_identifier(strVal(column)),
						 type_name(
							 list_nth_oid(policy->parameter_types, foreach_current_index(column))));
	appendStringInfo(sql, "NULL::%s)", type_name(dt_policy_marker(policy->kind)));
	return sql->data;
}

/*
 * A dump has a check constraint before the table's rows, and a row security policy after them.
 * The constraint also outlasts a cascade from the policy's function.
 */
static void
add_marker(Oid relid, char *name, char *column)
{
	char *sql = psprintf("ALTER TABLE %s ADD CONSTRAINT %s CHECK (true OR %s IS NULL)",
						 table_name(relid),
						 name,
						 quote_identifier(column));
	AlterTableStmt *stmt =
		castNode(AlterTableStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);

	/* It is valid, though no row is checked. */
	castNode(Constraint, linitial_node(AlterTableCmd, stmt->cmds)->def)->skip_validation = true;
	dt_statement_run_subcommand((Node *) stmt);
}

static void
store_attachment(Oid relid, const DtAttachment *attachment, char *name)
{
	add_marker(relid, name, dt_attachment_column(attachment));
	if (attachment->policy == NULL)
		return;
	dt_statement_run_text(psprintf(attachment->kind == DT_POLICY_MASKING ?
									   "CREATE POLICY %s ON %s AS RESTRICTIVE USING (" GUARD_CALL
									   " AND %s IS NULL)" :
									   "CREATE POLICY %s ON %s AS RESTRICTIVE USING (%s)",
								   name,
								   table_name(relid),
								   print_call(attachment)));
}

static void
remove_all(Oid relid)
{
	List *quals = read_catalog(&policies, relid);
	List *markers = read_catalog(&constraints, relid);

	foreach_node(DefElem, qual, quals)
		if (dt_attachments_is_name(qual->defname))
			dt_statement_run_text(psprintf("DROP POLICY %s ON %s",
										   quote_identifier(qual->defname),
										   table_name(relid)));
	foreach_node(DefElem, marker, markers)
		if (dt_attachments_is_name(marker->defname))
			dt_statement_alter_table(relid,
									 list_make1(dt_statement_command(AT_DropConstraint,
																	 marker->defname,
																	 NULL)));
}

List *
dt_attachments_release(Oid relid)
{
	List *attachments = dt_attachments_load(relid);

	remove_all(relid);
	return attachments;
}

void
dt_attachments_store(Oid relid, List *attachments)
{
	int nmasks = 0;

	remove_all(relid);
	if (attachments == NIL)
	{
		dt_attachments_drop_guard_index(relid);
		end_row_security(relid);
		return;
	}

	/* The names do not depend on the order of the statements, so neither does a dump. */
	attachments = list_copy(attachments);
	foreach_ptr(DtAttachment, attachment, attachments)
	{
		dt_attachments_check_arguments(relid, attachment);
		attachment->attnums = list_make1_int(get_attnum(relid, dt_attachment_column(attachment)));
	}
	list_sort(attachments, compare_positions);
	foreach_ptr(DtAttachment, attachment, attachments)
		store_attachment(relid,
						 attachment,
						 attachment->kind == DT_POLICY_MASKING ?
							 psprintf(DT_MASK_PREFIX "%d", ++nmasks) :
							 DT_ROW_ACCESS_NAME);
	begin_row_security(relid);
	if (!OidIsValid(dt_attachments_guard_index(relid)))
		dt_attachments_create_guard_index(relid, DT_POLICY_GUARD);
}

/* For the view policy_references */

PG_FUNCTION_INFO_V1(dt_sql_list_attachments);

Datum
dt_sql_list_attachments(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *attachments = dt_attachments_load(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(DtAttachment, attachment, attachments)
	{
		ArrayBuildState *columns = initArrayResult(TEXTOID, CurrentMemoryContext, false);
		Datum values[3];
		bool nulls[3] = {false, attachment->policy == NULL};

		foreach_node(String, column, attachment->columns)
			accumArrayResult(columns,
							 CStringGetTextDatum(strVal(column)),
							 false,
							 TEXTOID,
							 CurrentMemoryContext);
		values[0] = BoolGetDatum(attachment->kind == DT_POLICY_MASKING);
		values[1] = ObjectIdGetDatum(attachment->policy != NULL ? attachment->policy->oid : 0);
		values[2] = makeArrayResult(columns, CurrentMemoryContext);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
