/*
 * member_event.c
 *		The entries of a log which say that a member came, went or was emptied.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "partitioning/partbounds.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/member_event.h"
#include "compat.h"

#define FIXED_SIZE offsetof(DtMemberEvent, details)

/* Each entry writes WAL. */
uint64
dt_member_event_order(void)
{
	return GetXLogInsertRecPtr();
}

void
dt_member_event_append(Oid log, const DtMemberEvent *event, const DtMemberDetails *details)
{
	char *text = nodeToString(list_make3(details->conditions, details->bound, details->heap));
	Size size = VARHDRSZ + FIXED_SIZE + strlen(text) + 1;
	bytea *contents = palloc(size);

	SET_VARSIZE(contents, size);
	memcpy(VARDATA(contents), event, FIXED_SIZE);
	memcpy(VARDATA(contents) + FIXED_SIZE, text, strlen(text) + 1);
	dt_log_append_member(log, contents);
}

DtMemberEvent *
dt_member_event_read(const DtLogEntry *entry)
{
	bytea *contents = DatumGetByteaPCopy(entry->batch);

	/* This aligns it. */
	return memmove(contents, VARDATA(contents), VARSIZE(contents) - VARHDRSZ);
}

DtMemberDetails
dt_member_event_details(const DtMemberEvent *event)
{
	List *parts = stringToNode(event->details);

	return (DtMemberDetails){linitial(parts), lsecond(parts), lthird(parts)};
}

/* The columns of one table, and those of the same names in the source. */
typedef struct Renumbering
{
	Oid from;
	Oid source;
} Renumbering;

static bool
is_users_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

/* Returns true if that fails, or if the expression uses what could be dropped or redefined. */
static bool
renumber_columns(Node *node, Renumbering *columns)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return IsA(node, CoerceToDomain) ||
			   check_functions_in_node(node, is_users_function, NULL) ||
			   expression_tree_walker(node, renumber_columns, columns);
	if (var->varattno <= 0)
		return true;
	var->varattno = get_attnum(columns->source, get_attname(columns->from, var->varattno, false));
	return var->varattno == InvalidAttrNumber;
}

/* Returns whether it could add them all. */
static bool
add_conditions(DtMemberDetails *details, List *conditions, Oid from, Oid source)
{
	bool is_complete = true;

	foreach_ptr(Node, condition, copyObject(conditions))
	{
		if (contain_mutable_functions(condition) ||
			renumber_columns(condition, &(Renumbering){from, source}))
			is_complete = false;
		else
			details->conditions = lappend(details->conditions, condition);
	}
	return is_complete;
}

/* NULL if it is no partition, or has been detached. */
static PartitionBoundSpec *
find_bound(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	PartitionBoundSpec *bound = NULL;
	bool isnull;
	Datum stored;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);
	if (!isnull)
		bound = stringToNode(TextDatumGetCString(stored));
	ReleaseSysCache(tuple);
	return bound;
}

/*
 * Adds the bounds of each level below the source, and returns whether that is all of them.  What a
 * default partition may hold changes with its siblings, and a hash bound names its parent's OID.
 */
static bool
add_bounds(DtMemberDetails *details, Oid relid, Oid source)
{
	bool is_complete = true;

	while (relid != source)
	{
		PartitionBoundSpec *bound = find_bound(relid);
		Relation parent;

		if (bound == NULL)
			return false;
		relid = get_partition_parent(relid, true);

		/* The application's statement must not come to wait for a table that it does not lock. */
		if (bound->is_default || bound->strategy == PARTITION_STRATEGY_HASH ||
			!ConditionalLockRelationOid(relid, AccessShareLock))
		{
			is_complete = false;
			continue;
		}
		parent = table_open(relid, NoLock);
		is_complete &=
			add_conditions(details, get_qual_from_partbound(parent, bound), relid, source);
		table_close(parent, NoLock);
	}
	return is_complete;
}

DtMemberDetails
dt_member_event_describe(Relation rel, Oid source)
{
	TupleConstr *constraints = RelationGetDescr(rel)->constr;
	DtMemberDetails details = {0};

	if (add_bounds(&details, RelationGetRelid(rel), source))
		details.bound = list_copy(details.conditions);
	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		if (constraints->check[i].ccvalid)
			(void) add_conditions(&details,
								  make_ands_implicit(stringToNode(constraints->check[i].ccbin)),
								  RelationGetRelid(rel),
								  source);
	}
	return details;
}
