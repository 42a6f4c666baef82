/*
 * trust.c
 *		Whose objects a dynamic table's query may be bound to by name.
 *
 * Whoever takes a name that has come free must not get to run code as the table's
 * owner.  So the definition lists the roles that could do so already: the owners
 * of what the query uses.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "binding/trust.h"
#include "compat.h"

static void
add_object(List **objects, Oid catalog, Oid oid)
{
	ObjectAddress *object;

	if (oid < FirstUnpinnedObjectId)
		return;
	object = palloc(sizeof(ObjectAddress));
	ObjectAddressSet(*object, catalog, oid);
	*objects = lappend(*objects, object);
}

static bool
add_function(Oid function, void *objects)
{
	add_object(objects, ProcedureRelationId, function);
	return false;
}

static void
add_objects(List **objects, Oid catalog, List *oids)
{
	foreach_oid(oid, oids)
		add_object(objects, catalog, oid);
}

/* The types that a node makes values of.  Making one can run the checks of a domain within. */
static List *
types_made_by(Node *node)
{
	if (IsA(node, Const) || IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) ||
		IsA(node, RowExpr) || dt_is_sql_json(node))
		return list_make1_oid(exprType(node));
	if (IsA(node, RangeTblFunction))
		return ((RangeTblFunction *) node)->funccoltypes;
	if (IsA(node, TableFunc))
		return ((TableFunc *) node)->coltypes;
	return NIL;
}

/* An operator's owner chooses which function it calls, of those that are trusted too. */
static List *
operators_of(Node *node)
{
	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		return list_make1_oid(((OpExpr *) node)->opno);
	if (IsA(node, ScalarArrayOpExpr))
		return list_make1_oid(((ScalarArrayOpExpr *) node)->opno);
	if (IsA(node, RowCompareExpr))
		return ((RowCompareExpr *) node)->opnos;
	return NIL;
}

/* A function can read the relation that it is given. */
static void
add_relation_constant(List **objects, const Const *constant)
{
	if (constant->consttype == REGCLASSOID && !constant->constisnull &&
		SearchSysCacheExists1(RELOID, constant->constvalue))
		add_object(objects, RelationRelationId, DatumGetObjectId(constant->constvalue));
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
	if (IsA(node, Const))
		add_relation_constant(objects, (Const *) node);
	add_objects(objects, TypeRelationId, types_made_by(node));
	add_objects(objects, OperatorRelationId, operators_of(node));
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

static Node *
role_name(Oid role)
{
	return (Node *) makeString(GetUserNameFromId(role, false));
}

List *
dt_trust_owners(Oid relid, Query *query)
{
	List *objects = query_objects(query);
	List *owners = NIL;
	ListCell *cell;

	foreach(cell, objects)
	{
		Oid owner = object_owner(lfirst(cell));

		if (OidIsValid(owner) && owner != BOOTSTRAP_SUPERUSERID &&
			owner != dt_relation_owner(relid))
			owners = list_append_unique(owners, role_name(owner));
	}
	return owners;
}

static bool
is_trusted(const DtDefinition *definition, Oid role)
{
	return role == dt_relation_owner(definition->relid) || superuser_arg(role) ||
		   list_member(definition->source_owners, role_name(role));
}

bool
dt_trust_successor(DtDefinition *definition, Oid source, Oid successor)
{
	Oid owner = dt_relation_owner(successor);

	/* Renaming a role fires no event trigger, so the list may be out of date. */
	if (owner == dt_relation_owner(source))
		definition->source_owners = list_append_unique(definition->source_owners, role_name(owner));
	return is_trusted(definition, owner);
}

static void
check_object(const DtDefinition *definition, const ObjectAddress *object)
{
	Oid owner = object_owner(object);

	if (!is_trusted(definition, owner))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot bind dynamic table \"%s\" to %s",
					   get_rel_name(definition->relid),
					   getObjectDescription(object, false)),
				errdetail("It belongs to role \"%s\", which owned nothing that the query used.",
						  GetUserNameFromId(owner, false)),
				errhint(DT_REDEFINE_HINT));
}

static bool
constants_walker(Node *node, void *definition)
{
	if (node == NULL)
		return false;
	if (IsA(node, TypeCast) && IsA(((TypeCast *) node)->arg, A_Const))
	{
		Oid type = LookupTypeNameOid(NULL, ((TypeCast *) node)->typeName, false);

		check_object(definition, &(ObjectAddress){TypeRelationId, type, 0});
	}
	return raw_expression_tree_walker(node, constants_walker, definition);
}

void
dt_trust_check_constants(const DtDefinition *definition, Node *statement)
{
	constants_walker(statement, unconstify(DtDefinition *, definition));
}

void
dt_trust_check(const DtDefinition *definition, Query *query)
{
	List *objects = query_objects(query);
	ListCell *cell;

	foreach(cell, objects)
		check_object(definition, lfirst(cell));
}

static object_access_hook_type next_object_access;
static Oid analyzed_table;

static void
refuse_execution(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot bind dynamic table \"%s\" to a constant that a domain must check",
					   get_rel_name(analyzed_table)),
				errhint(DT_REDEFINE_HINT));
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, part, arg);
}

void
dt_trust_forbid_execution(Oid relid, void (*function)(void *arg), void *arg)
{
	Assert(object_access_hook != refuse_execution);
	analyzed_table = relid;
	next_object_access = object_access_hook;
	object_access_hook = refuse_execution;
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		object_access_hook = next_object_access;
	}
	PG_END_TRY();
}

void
dt_trust_check_permanent(Query *query)
{
	List *objects = query_objects(query);

	foreach_ptr(ObjectAddress, object, objects)
	{
		if (isAnyTempNamespace(get_object_namespace(object)))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a dynamic table cannot use temporary %s",
						   getObjectDescription(object, false)),
					errdetail("Other sessions refresh it too."));
	}
}
