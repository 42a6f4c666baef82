/*
 * binding.c
 *		A definition's query, analyzed and tied to the objects that it names.
 *
 * The query's dependencies are recorded for a trigger on the dynamic table, its
 * anchor.  DROP of a source is thus refused as it is for a view, but CASCADE
 * takes only the anchor.  The stored tree is trusted only while the anchor that
 * it was stored with exists; no dump or upgrade carries one over.
 *
 * The definition lock protects a table's row in "bindings".
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/binding.h"
#include "catalog/settings.h"
#include "catalog/triggers.h"

enum
{
	BINDING_RELID,
	BINDING_ANCHOR,
	BINDING_QUERY,
	BINDING_OWNERS,
	BINDING_NCOLUMNS
};

typedef struct Binding
{
	Oid anchor; /* InvalidOid once released */
	char *tree;
	List *owners; /* of the objects in the query */
} Binding;

#define REPLACE_HINT "Use CREATE OR REPLACE DYNAMIC TABLE to define it anew."

static Binding *
read_binding(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan("bindings", relid);
	Binding *binding = NULL;

	if (dt_catalog_next(scan))
	{
		ArrayType *owners = DatumGetArrayTypeP(scan->values[BINDING_OWNERS]);

		binding = palloc0(sizeof(Binding));
		binding->anchor = DatumGetObjectId(scan->values[BINDING_ANCHOR]);
		binding->tree = TextDatumGetCString(scan->values[BINDING_QUERY]);
		for (int i = 0; i < ArrayGetNItems(ARR_NDIM(owners), ARR_DIMS(owners)); i++)
			binding->owners = lappend_oid(binding->owners, ((Oid *) ARR_DATA_PTR(owners))[i]);
	}
	dt_catalog_end(scan);
	return binding;
}

static void
write_binding(Oid relid, const Binding *binding)
{
	int nowners = list_length(binding->owners);
	Datum *owners = palloc(nowners * sizeof(Datum));
	Datum values[BINDING_NCOLUMNS];
	bool nulls[BINDING_NCOLUMNS] = {0};

	for (int i = 0; i < nowners; i++)
		owners[i] = ObjectIdGetDatum(list_nth_oid(binding->owners, i));
	values[BINDING_RELID] = ObjectIdGetDatum(relid);
	values[BINDING_ANCHOR] = ObjectIdGetDatum(binding->anchor);
	values[BINDING_QUERY] = CStringGetTextDatum(binding->tree);
	values[BINDING_OWNERS] = PointerGetDatum(
		construct_array(owners, nowners, OIDOID, sizeof(Oid), true, TYPALIGN_INT));
	dt_catalog_upsert("bindings", values, nulls);
	CommandCounterIncrement();
}

static Oid
find_anchor(Oid relid)
{
	HeapTuple anchor = dt_trigger_find(relid, DT_ANCHOR);

	return anchor != NULL ? dt_trigger_form(anchor)->oid : InvalidOid;
}

static bool
is_anchored(Oid relid, const Binding *binding)
{
	return binding != NULL && OidIsValid(binding->anchor) && binding->anchor == find_anchor(relid);
}

bool
dt_binding_is_valid(Oid relid)
{
	return is_anchored(relid, read_binding(relid));
}

PG_FUNCTION_INFO_V1(dt_sql_anchor);

Datum
dt_sql_anchor(PG_FUNCTION_ARGS)
{
	return PointerGetDatum(NULL);
}

static void
refuse_construct(const char *construct)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the query of a dynamic table cannot contain %s", construct));
}

static bool
check_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		refuse_construct("parameters");
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (query->hasModifyingCTE)
			refuse_construct("data-modifying statements in WITH");
		if (query->rowMarks != NIL)
			refuse_construct("FOR UPDATE or FOR SHARE");
		return query_tree_walker(query, check_walker, context, 0);
	}
	return expression_tree_walker(node, check_walker, context);
}

static void
refuse_statement(void)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a dynamic table must be defined by one SELECT, TABLE or VALUES statement"));
}

void
dt_binding_check(Query *query)
{
	if (query->commandType != CMD_SELECT)
		refuse_statement();
	check_walker((Node *) query, NULL);
}

static void
add_object(List **objects, Oid catalog, Oid oid)
{
	ObjectAddress *object = palloc(sizeof(ObjectAddress));

	ObjectAddressSet(*object, catalog, oid);
	*objects = lappend(*objects, object);
}

static bool
add_function(Oid function, void *objects)
{
	add_object(objects, ProcedureRelationId, function);
	return false;
}

/* Collects the objects whose owners can have code run by the query. */
static bool
objects_walker(Node *node, void *objects)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, objects_walker, objects, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_RELATION)
			add_object(objects, RelationRelationId, rte->relid);
		return false;
	}
	if (IsA(node, CoerceToDomain))
		add_object(objects, TypeRelationId, ((CoerceToDomain *) node)->resulttype);
	check_functions_in_node(node, add_function, objects);
	return expression_tree_walker(node, objects_walker, objects);
}

static List *
query_objects(Query *query)
{
	List *objects = NIL;

	objects_walker((Node *) query, &objects);
	return objects;
}

static Oid
object_owner(const ObjectAddress *object)
{
	return GetSysCacheOid1(get_object_catcache_oid(object->classId),
						   get_object_attnum_owner(object->classId),
						   ObjectIdGetDatum(object->objectId));
}

static List *
query_owners(Query *query)
{
	List *objects = query_objects(query);
	List *owners = NIL;
	ListCell *cell;

	foreach(cell, objects)
		owners = list_append_unique_oid(owners, object_owner(lfirst(cell)));
	return owners;
}

/* Whoever takes a name that has come free must not get to run code as the table's owner. */
static void
check_owners(Oid relid, Query *query, List *former_owners)
{
	List *objects = query_objects(query);
	ListCell *cell;

	foreach(cell, objects)
	{
		Oid owner = object_owner(lfirst(cell));

		if (owner != GetUserId() && !list_member_oid(former_owners, owner) && !superuser_arg(owner))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot bind dynamic table \"%s\" to %s",
						   get_rel_name(relid),
						   getObjectDescription(lfirst(cell), false)),
					errdetail("It belongs to role \"%s\", which owned nothing that the query used.",
							  GetUserNameFromId(owner, false)),
					errhint(REPLACE_HINT));
	}
}

char *
dt_binding_deparse(Query *query)
{
	DtSavedUser saved;
	char *text;

	dt_settings_enter_canonical(&saved);
	text = pg_get_querydef((Query *) copyObject(query), false);
	dt_settings_leave(&saved);
	return text + strspn(text, " ");
}

static void
binding_error_context(void *name)
{
	/* The position is in a text that the client never sent. */
	errposition(0);
	errcontext("binding the query of dynamic table \"%s\"", (char *) name);
}

static Query *
analyze_text(const DtDefinition *definition)
{
	ErrorContextCallback context = {.previous = error_context_stack,
									.callback = binding_error_context,
									.arg = get_rel_name(definition->relid)};
	DtSavedUser saved;
	List *statements;
	Query *query;

	error_context_stack = &context;
	dt_settings_enter_canonical(&saved);
	statements = raw_parser(definition->query, RAW_PARSE_DEFAULT);
	if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		refuse_statement();
	query = parse_analyze_fixedparams(linitial(statements), definition->query, NULL, 0, NULL);
	dt_binding_check(query);
	dt_settings_leave(&saved);
	error_context_stack = context.previous;
	return query;
}

Node *
dt_binding_cast(Node *value, const char *column, Oid type, int32 typmod)
{
	Node *cast = coerce_to_target_type(NULL,
									   value,
									   exprType(value),
									   type,
									   typmod,
									   COERCION_ASSIGNMENT,
									   COERCE_IMPLICIT_CAST,
									   -1);

	if (cast == NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s but the query gives type %s",
					   column,
					   format_type_be(type),
					   format_type_be(exprType(value))),
				errhint("You will need to rewrite or cast the expression."));
	assign_expr_collations(NULL, cast);
	return cast;
}

static char *
describe_type(Oid type, int32 typmod, Oid collation)
{
	char *name = format_type_with_typemod(type, typmod);

	if (!OidIsValid(collation) || collation == get_typcollation(type))
		return name;
	return psprintf("%s COLLATE %s", name, quote_identifier(get_collation_name(collation)));
}

static void
report_mismatch(Relation rel, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("the query of dynamic table \"%s\" no longer matches its columns",
				   RelationGetRelationName(rel)),
			errdetail_internal("%s", detail),
			errhint(REPLACE_HINT));
}

static void
check_column(Relation rel, Form_pg_attribute column, Node *value)
{
	if (exprType(value) != column->atttypid || exprCollation(value) != column->attcollation ||
		(column->atttypmod >= 0 && exprTypmod(value) != column->atttypmod))
		report_mismatch(rel,
						psprintf("Column \"%s\" is of type %s, but the query gives type %s.",
								 NameStr(column->attname),
								 describe_type(column->atttypid,
											   column->atttypmod,
											   column->attcollation),
								 describe_type(exprType(value),
											   exprTypmod(value),
											   exprCollation(value))));
}

/* SELECT targets FROM (query) */
static Query *
wrap_query(Query *query, List *targets)
{
	ParseState *pstate = make_parsestate(NULL);
	Query *outer = makeNode(Query);
	RangeTblRef *from = makeNode(RangeTblRef);

	from->rtindex =
		addRangeTableEntryForSubquery(pstate, query, makeAlias("query", NIL), false, true)
			->p_rtindex;
	outer->commandType = CMD_SELECT;
	outer->canSetTag = true;
	outer->rtable = pstate->p_rtable;
	outer->jointree = makeFromExpr(list_make1(from), NULL);
	outer->targetList = targets;
	return outer;
}

/*
 * Checks the query against the table, and casts the columns that were declared
 * with a type.  The casts go in a query of their own, so that GROUP BY and
 * DISTINCT keep their meaning.  They are not stored, as SQL text has no way to
 * write an assignment cast.
 */
static Query *
fit_to_table(const DtDefinition *definition, Query *query)
{
	Relation rel = table_open(definition->relid, AccessShareLock);
	List *columns = NIL;
	List *targets = NIL;
	bool casts = false;
	ListCell *column_cell;
	ListCell *target_cell;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		if (!TupleDescAttr(RelationGetDescr(rel), i)->attisdropped)
			columns = lappend(columns, TupleDescAttr(RelationGetDescr(rel), i));
	}
	if (list_length(columns) != count_nonjunk_tlist_entries(query->targetList))
		report_mismatch(rel, "The table and the query have different numbers of columns.");

	forboth(column_cell, columns, target_cell, query->targetList)
	{
		Form_pg_attribute column = lfirst(column_cell);
		TargetEntry *target = lfirst(target_cell);
		char *name = pstrdup(NameStr(column->attname));
		Node *value = (Node *) makeVarFromTargetEntry(1, target);

		if (list_member_int(definition->typed_columns, target->resno))
			value = dt_binding_cast(value, name, column->atttypid, column->atttypmod);
		casts |= !IsA(value, Var);
		check_column(rel, column, value);
		targets = lappend(targets, makeTargetEntry((Expr *) value, target->resno, name, false));
	}
	table_close(rel, AccessShareLock);
	return casts ? wrap_query(query, targets) : query;
}

static Query *
load_query(const DtDefinition *definition, bool store)
{
	Binding *binding = read_binding(definition->relid);
	Query *query;
	Query *fitted;

	if (is_anchored(definition->relid, binding))
		return fit_to_table(definition, stringToNode(binding->tree));

	/* A restored table was never bound here.  Its names are trusted as the dump is. */
	query = analyze_text(definition);
	if (binding != NULL)
		check_owners(definition->relid, query, binding->owners);

	/* Storing drops the tree's locations, and every load must give the same tree. */
	fitted = fit_to_table(definition, stringToNode(nodeToString(query)));
	if (store)
		dt_binding_store(definition->relid, query);
	return fitted;
}

Query *
dt_binding_load(const DtDefinition *definition)
{
	return load_query(definition, true);
}

Query *
dt_binding_peek(const DtDefinition *definition)
{
	return load_query(definition, false);
}

static SysScanDesc
scan_dependencies(Relation catalog, Oid anchor)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0],
				Anum_pg_depend_classid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(TriggerRelationId));
	ScanKeyInit(&keys[1],
				Anum_pg_depend_objid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(anchor));
	return systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
}

List *
dt_binding_relations(Oid relid)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	SysScanDesc scan = scan_dependencies(catalog, find_anchor(relid));
	List *relids = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependency->refclassid == RelationRelationId &&
			dependency->deptype == DEPENDENCY_NORMAL)
			relids = list_append_unique_oid(relids, dependency->refobjid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

/* Removes an anchor's dependencies on one column, or else all that its query gave it. */
static void
remove_dependencies(Oid anchor, Oid source, int column)
{
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	SysScanDesc scan = scan_dependencies(catalog, anchor);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);
		bool remove;

		if (OidIsValid(source))
			remove = dependency->refclassid == RelationRelationId &&
					 dependency->refobjid == source && dependency->refobjsubid == column;
		else
			remove = dependency->deptype == DEPENDENCY_NORMAL &&
					 !(dependency->refclassid == ProcedureRelationId &&
					   dt_trigger_is(dependency->refobjid, DT_ANCHOR));
		if (remove)
			CatalogTupleDelete(catalog, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
}

void
dt_binding_store(Oid relid, Query *query)
{
	Binding binding = {.tree = nodeToString(query), .owners = query_owners(query)};
	ObjectAddress anchor;

	dt_definition_lock(relid);

	/* An anchor is used again, because dropping a trigger locks out readers. */
	binding.anchor = find_anchor(relid);
	if (OidIsValid(binding.anchor))
		remove_dependencies(binding.anchor, InvalidOid, 0);
	else
		binding.anchor = dt_trigger_create(relid, DT_ANCHOR, NIL);

	ObjectAddressSet(anchor, TriggerRelationId, binding.anchor);
	recordDependencyOnExpr(&anchor, (Node *) query, NIL, DEPENDENCY_NORMAL);
	write_binding(relid, &binding);
}

void
dt_binding_forget(Oid relid)
{
	ObjectAddress anchor;

	ObjectAddressSet(anchor, TriggerRelationId, find_anchor(relid));
	if (OidIsValid(anchor.objectId))
		performDeletion(&anchor, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	dt_catalog_delete_all("bindings", relid);
	CommandCounterIncrement();
}

List *
dt_binding_dependents(Oid catalog, Oid object, int column)
{
	List *dependencies = dt_catalog_dependencies_on(catalog, object);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);
		Oid relid;

		if (dependency->classid != TriggerRelationId || dependency->deptype != DEPENDENCY_NORMAL ||
			(column != 0 && dependency->refobjsubid != column))
			continue;
		relid = dt_trigger_table(dependency->objid, DT_ANCHOR);
		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

void
dt_binding_release(Oid relid, Oid source, int column)
{
	ObjectAddress anchor;
	ObjectAddress table;
	Binding *binding;

	dt_definition_lock(relid);
	binding = read_binding(relid);
	ObjectAddressSet(anchor, TriggerRelationId, find_anchor(relid));
	if (binding == NULL || !OidIsValid(anchor.objectId))
		return;

	/* The source as a whole stays protected. */
	remove_dependencies(anchor.objectId, source, column);
	ObjectAddressSet(table, RelationRelationId, source);
	recordDependencyOn(&anchor, &table, DEPENDENCY_NORMAL);

	/* REASSIGN OWNED fires no event trigger, so the owners may be out of date. */
	if (OidIsValid(binding->anchor))
		binding->owners = query_owners(stringToNode(binding->tree));
	binding->anchor = InvalidOid;
	write_binding(relid, binding);
}

void
dt_binding_follow(Oid relid)
{
	DtDefinition *definition;
	Binding *binding;
	Query *query;
	List *owners;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	binding = read_binding(relid);
	if (definition == NULL || !is_anchored(relid, binding))
		return;

	query = stringToNode(binding->tree);
	definition->query = dt_binding_deparse(query);
	dt_definition_store(definition);

	owners = query_owners(query);
	if (!equal(owners, binding->owners))
	{
		binding->owners = owners;
		write_binding(relid, binding);
	}
}
