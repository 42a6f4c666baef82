/*
 * enforce.c
 *		No table with policies is planned without them.
 *
 * One hook applies them before planning begins.  Another checks each table that the planner
 * comes to, which finds those that the first did not see: in an inlined function, or in the
 * query that loaded the library.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "policy/apply.h"
#include "policy/attachments.h"
#include "policy/conceal.h"
#include "policy/enforce.h"
#include "policy/roles.h"

static planner_hook_type next_planner;
static get_relation_info_hook_type next_relation_info;
static needs_fmgr_hook_type next_needs_fmgr;

/* While a query is planned that can be planned again without inlining. */
typedef struct Trial
{
	bool missed_table;
	bool inlines;
} Trial;

static Trial *trial;

/* Checking */

/* Row security does all that is needed for a row access policy that only compares its arguments. */
static bool
row_security_suffices(Oid relid, RangeTblEntry *rte)
{
	List *attachments = dt_attachments_load(relid);
	DtAttachment *row_access = dt_attachments_find(attachments, NULL);
	Query *body;

	if (rte->securityQuals == NIL || list_length(attachments) != 1 || row_access == NULL ||
		row_access->policy == NULL)
		return false;
	body = dt_policy_body(row_access->policy);
	return !body->hasSubLinks && !dt_conceal_is_needed((Node *) body);
}

static bool
is_read_through_parent(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	AppendRelInfo *link = root->append_rel_array != NULL ? root->append_rel_array[rel->relid] :
														   NULL;

	return link != NULL && OidIsValid(link->parent_reloid) && link->parent_reloid != relid;
}

static bool
has_policies(Oid relid)
{
	Relation table = RelationIdGetRelation(relid);
	bool exist = dt_policies_exist(table);

	RelationClose(table);
	return exist;
}

/* A partition has its table's policies.  Only its own guard index may have loaded the library. */
static RelOptInfo *
with_the_policies(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	AppendRelInfo *link = is_read_through_parent(root, rel, relid) ?
							  root->append_rel_array[rel->relid] :
							  NULL;

	if (link != NULL && get_rel_relispartition(relid) && has_policies(link->parent_reloid))
		return root->simple_rel_array[link->parent_relid];
	return rel;
}

static void
check_relation(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	RangeTblEntry *rte;

	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, rel);
	rel = with_the_policies(root, rel, relid);
	rte = planner_rt_fetch(rel->relid, root);
	relid = rte->relid;
	if (!has_policies(relid) ||
		(dt_policies_were_applied(root->parse, rte) && !is_read_through_parent(root, rel, relid)))
		return;

	root->glob->dependsOnRole = true;
	dt_roles_follow();
	if (trial != NULL && trial->inlines)
	{
		/* This plan will be discarded.  Meanwhile it must not look at the statistics. */
		trial->missed_table = true;
		rte->securityQuals = list_make1(list_make1(makeBoolConst(false, false)));
		root->qual_security_level = Max(root->qual_security_level, 1);
	}
	else if (dt_policies_bind_user(relid) ? !row_security_suffices(relid, rte) :
											rte->securityQuals != NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot apply the policies of table \"%s\"", get_rel_name(relid)),
				is_read_through_parent(root, rel, relid) ?
					errdetail("It is read through a parent table.") :
					errdetail("This session had not loaded the library dynamic_table."),
				is_read_through_parent(root, rel, relid) ?
					0 :
					errhint("Run the statement again, and add the library to "
							"shared_preload_libraries or session_preload_libraries."));
}

/* Planning */

/* PostgreSQL does not inline a function that a plugin wants to see the calls of. */
static bool
prevents_inlining(Oid function)
{
	return (trial != NULL && !trial->inlines && get_func_retset(function)) ||
		   (next_needs_fmgr != NULL && next_needs_fmgr(function));
}

/* A function that is called, and not inlined, has its own query planned through the hook. */
static PlannedStmt *
plan_with_trial(Query *query, const char *text, int options, ParamListInfo parameters)
{
	Trial *outer = trial;
	Trial this = {.inlines = true};
	PlannedStmt *volatile plan = NULL;

	trial = &this;
	PG_TRY();
	{
		plan = next_planner(copyObject(query), text, options, parameters);
		this.inlines = false;
		if (this.missed_table)
			plan = next_planner(query, text, options, parameters);
	}
	PG_FINALLY();
	{
		trial = outer;
	}
	PG_END_TRY();
	return plan;
}

/* Who is exempt, and much of what a policy gives for the reader, is decided in planning. */
static void
record_dependencies(PlannedStmt *plan, const DtPolicyUse *use)
{
	plan->dependsOnRole = true;
	foreach_oid(policy, use->policies)
	{
		PlanInvalItem *item = makeNode(PlanInvalItem);

		item->cacheId = PROCOID;
		item->hashValue = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(policy));
		plan->invalItems = lappend(plan->invalItems, item);
	}
}

static PlannedStmt *
plan_with_policies(Query *query, const char *text, int options, ParamListInfo parameters)
{
	DtPolicyUse use = {0};
	PlannedStmt *plan;

	dt_policies_apply(query, &use);
	plan = (use.may_inline ? plan_with_trial : next_planner)(query, text, options, parameters);
	if (use.found)
		record_dependencies(plan, &use);
	return plan;
}

void
dt_policies_init(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_with_policies;
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = check_relation;
	next_needs_fmgr = needs_fmgr_hook;
	needs_fmgr_hook = prevents_inlining;
}
