/*
 * apply.c
 *		Put the policies of the tables that a query reads into the query.
 *
 * A policy's body is inlined, as a view's query is.  So it runs as the reader, and yet its
 * mapping tables need only another role's privileges.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "replication/walsender.h"
#include "rewrite/rewriteDefine.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "base/dump_session.h"
#include "base/statement.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "policy/apply.h"
#include "policy/attachments.h"
#include "policy/conceal.h"
#include "policy/roles.h"

/* In a field that the entry of a table does not use, and that no stored query keeps. */
#define APPLIED_MARK "policies applied"

bool
dt_policies_were_applied(Query *query, RangeTblEntry *rte)
{
	return rte->enrname != NULL || dt_required_permissions(query, rte) == 0;
}

bool
dt_policies_bind_user(Oid relid)
{
	return check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED;
}

/* Inlining a body */

static Var *
column_var(Relation rel, AttrNumber attnum)
{
	const FormData_pg_attribute *column = attnum > 0 ?
											  TupleDescAttr(RelationGetDescr(rel), attnum - 1) :
											  SystemAttributeDefinition(attnum);

	return makeVar(1, attnum, column->atttypid, column->atttypmod, column->attcollation, 0);
}

/* As an explicit cast does, it cuts a string that is too long. */
static Node *
convert(Node *value, Oid type, int32 typmod, Oid collation)
{
	Node *result = coerce_to_target_type(NULL,
										 value,
										 exprType(value),
										 type,
										 typmod,
										 COERCION_EXPLICIT,
										 COERCE_IMPLICIT_CAST,
										 -1);

	if (result == NULL)
		ereport(ERROR,
				errcode(ERRCODE_CANNOT_COERCE),
				errmsg("cannot cast type %s to %s for a policy",
					   format_type_be(exprType(value)),
					   format_type_be(type)));
	if (exprCollation(result) == collation && exprTypmod(result) == typmod)
		return result;
	return (Node *) makeRelabelType((Expr *) result, type, typmod, collation, COERCE_IMPLICIT_CAST);
}

typedef struct Call
{
	Relation rel;
	List *attnums;
	int depth;
} Call;

static Node *
substitute_parameters(Node *node, Call *call)
{
	Param *parameter = (Param *) node;
	Var *column;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Call inner = {call->rel, call->attnums, call->depth + 1};

		return (Node *) query_tree_mutator((Query *) node, substitute_parameters, &inner, 0);
	}
	if (!IsA(node, Param) || parameter->paramkind != PARAM_EXTERN)
		return expression_tree_mutator(node, substitute_parameters, call);
	if (parameter->paramid > list_length(call->attnums))
		return (Node *) makeNullConst(parameter->paramtype, -1, parameter->paramcollid);

	column = column_var(call->rel, list_nth_int(call->attnums, parameter->paramid - 1));
	column->varlevelsup = call->depth;
	return convert((Node *) column, parameter->paramtype, -1, parameter->paramcollid);
}

static Query *
rewrite_body(const DtPolicy *policy, Oid table_owner, DtPolicyUse *use)
{
	Oid role = dt_policy_lookup_role(policy, table_owner);
	Query *body = dt_policy_body(policy);
	List *entries;

	setRuleCheckAsUser((Node *) body, role);
	AcquireRewriteLocks(body, true, false);
	body = linitial_node(Query, QueryRewrite(body));

	entries = dt_statement_range_tables((Node *) body);
	foreach_node(RangeTblEntry, rte, entries)
	{
		if (rte->rtekind != RTE_RELATION)
			continue;
		if (pg_class_aclcheck(rte->relid, role, ACL_TRIGGER) == ACLCHECK_OK)
			use->capturable = list_append_unique_oid(use->capturable, rte->relid);
		else
			use->uncapturable = list_append_unique_oid(use->uncapturable, rte->relid);
	}
	return body;
}

static Node *
inline_policy(Relation rel, const DtAttachment *attachment, DtPolicyUse *use)
{
	const DtPolicy *policy = attachment->policy;
	Query *body;
	Node *value;

	if (list_member_oid(use->being_expanded, policy->oid))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("infinite recursion detected in %s \"%s\"",
					   dt_policy_kind_name(policy->kind),
					   policy->name),
				errdetail("Its body reads a table that has this policy."));
	body = rewrite_body(policy, rel->rd_rel->relowner, use);
	use->policies = list_append_unique_oid(use->policies, policy->oid);
	use->being_expanded = lappend_oid(use->being_expanded, policy->oid);
	dt_policies_apply(body, use);
	use->being_expanded = list_delete_last(use->being_expanded);

	value = substitute_parameters((Node *) linitial_node(TargetEntry, body->targetList)->expr,
								  &(Call){rel, attachment->attnums});
	return dt_conceal_errors(dt_roles_fold(value, use->for_refresh), policy->oid);
}

/* One table */

static void
check_applicable(Relation rel, List *attachments, const DtPolicyUse *use)
{
	/* This raises an error if row_security is off. */
	(void) check_enable_rls(RelationGetRelid(rel), InvalidOid, false);

	foreach_ptr(DtAttachment, attachment, attachments)
	{
		bool is_mask = attachment->kind == DT_POLICY_MASKING;

		dt_attachments_check_present(RelationGetRelid(rel), attachment);
		if (is_mask && !use->for_refresh && (dt_session_writes_dump() || am_walsender))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot dump or replicate table \"%s\", whose column \"%s\" is masked",
						   RelationGetRelationName(rel),
						   dt_attachment_column(attachment)),
					errdetail("The copy would have the masked values in place of the real ones."),
					errhint("Use a role that has BYPASSRLS."));
	}
}

/* Takes out what row security has made of the attachments. */
static void
remove_stand_ins(RangeTblEntry *rte, List *attachments)
{
	foreach_ptr(DtAttachment, attachment, attachments)
		rte->securityQuals = list_delete(rte->securityQuals, attachment->qual);
	rte->enrname = APPLIED_MARK;
}

/* Returns the masks that the user is subject to.  "rte" has varno 1. */
static List *
restrict_rows(Relation rel, RangeTblEntry *rte, DtPolicyUse *use)
{
	List *attachments = dt_attachments_load(RelationGetRelid(rel));
	DtAttachment *row_access = dt_attachments_find(attachments, NULL);

	use->found = true;
	dt_roles_follow();
	remove_stand_ins(rte, attachments);
	if (!dt_policies_bind_user(RelationGetRelid(rel)))
		return NIL;
	check_applicable(rel, attachments, use);

	/* Any condition here keeps the statistics from functions that are not leakproof. */
	if (row_access != NULL)
		rte->securityQuals =
			lcons(convert(inline_policy(rel, row_access, use), BOOLOID, -1, InvalidOid),
				  rte->securityQuals);
	else if (rte->securityQuals == NIL)
		rte->securityQuals = list_make1(makeBoolConst(true, false));
	return list_delete_ptr(attachments, row_access);
}

static List *
mask_columns(Relation rel, List *masks, DtPolicyUse *use)
{
	List *values = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);
		DtAttachment *mask = dt_attachments_find(masks, NameStr(column->attname));

		if (column->attisdropped)
			values = lappend(values, makeNullConst(INT4OID, -1, InvalidOid));
		else if (mask == NULL)
			values = lappend(values, column_var(rel, column->attnum));
		else
			values = lappend(values,
							 convert(inline_policy(rel, mask, use),
									 column->atttypid,
									 column->atttypmod,
									 column->attcollation));
	}
	return values;
}

static bool
owner_may_copy(Oid relid)
{
	return dt_attachments_own_forcing(relid) && dt_owns_relation(relid, GetUserId());
}

bool
dt_policies_allow_copy(Oid relid)
{
	return !dt_policies_bind_user(relid) || owner_may_copy(relid);
}

void
dt_policies_waive_for_copy(Query *query, Oid relid)
{
	RangeTblEntry *rte = linitial_node(RangeTblEntry, query->rtable);

	if (!owner_may_copy(relid))
		return;
	rte->securityQuals = NIL;
	rte->enrname = APPLIED_MARK;
}

/* Its subquery */

static AttrNumber
add_output(Query *subquery, Expr *value, char *name)
{
	AttrNumber position = (AttrNumber) (list_length(subquery->targetList) + 1);

	subquery->targetList = lappend(subquery->targetList,
								   makeTargetEntry(value, position, name, false));
	return position;
}

typedef struct Renumbering
{
	int varno;
	int depth;
	AttrNumber from;
	AttrNumber to;
} Renumbering;

static bool
renumber_column(Node *node, Renumbering *change)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Renumbering inner = {change->varno, change->depth + 1, change->from, change->to};

		return query_tree_walker((Query *) node, renumber_column, &inner, 0);
	}
	if (IsA(node, Var) && var->varno == change->varno && var->varlevelsup == change->depth &&
		var->varattno == change->from)
		var->varattno = var->varattnosyn = change->to;
	return expression_tree_walker(node, renumber_column, change);
}

static bool
is_selected(Bitmapset *selected, AttrNumber attnum)
{
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, selected);
}

/* A subquery has none, so they become further outputs, which a whole row would include. */
static void
pass_system_columns(Query *query, int varno, Relation rel, Bitmapset *selected)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);

	for (AttrNumber attnum = FirstLowInvalidHeapAttributeNumber + 1; attnum < 0; attnum++)
	{
		char *name = pstrdup(NameStr(SystemAttributeDefinition(attnum)->attname));
		Renumbering change = {varno, -1, attnum};

		if (!is_selected(selected, attnum))
			continue;
		if (is_selected(selected, InvalidAttrNumber))
			ereport(
				ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read both a system column and the whole row of masked table \"%s\"",
					   RelationGetRelationName(rel)),
				errhint("Name the columns."));
		change.to = add_output(rte->subquery, (Expr *) column_var(rel, attnum), name);
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(name));
		renumber_column((Node *) query, &change);
	}
}

static void
make_subquery(Query *query, int varno, Relation rel, List *values)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	RangeTblEntry *table = copyObject(rte);
	Bitmapset *selected = dt_selected_columns(query, rte);
	RowMarkClause *lock = get_parse_rowmark(query, varno);
	RangeTblRef *from = makeNode(RangeTblRef);
	Query *subquery = makeNode(Query);

	from->rtindex = 1;
	subquery->commandType = CMD_SELECT;
	subquery->canSetTag = true;
	subquery->rtable = list_make1(table);
	subquery->jointree = makeFromExpr(list_make1(from), NULL);
	subquery->hasRowSecurity = true;
	subquery->hasSubLinks = checkExprHasSubLink(
		(Node *) list_make3(values, table->securityQuals, table->tablesample));
	dt_copy_permissions(query, table, subquery);
	dt_remove_permissions(query, rte);
	IncrementVarSublevelsUp((Node *) table->tablesample, 1, 0);
	if (lock != NULL)
		applyLockingClause(subquery, 1, lock->strength, lock->waitPolicy, true);

	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_SUBQUERY,
						   .subquery = subquery,
						   .alias = rte->alias,
						   .eref = makeAlias(rte->eref->aliasname, NIL),
						   .lateral = table->tablesample != NULL,
						   .inFromCl = rte->inFromCl};
	foreach_ptr(Expr, value, values)
	{
		int index = foreach_current_index(value);
		char *name = index < list_length(table->eref->colnames) ?
						 strVal(list_nth(table->eref->colnames, index)) :
						 NameStr(TupleDescAttr(RelationGetDescr(rel), index)->attname);

		(void) add_output(subquery, value, pstrdup(name));
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(pstrdup(name)));
	}
	pass_system_columns(query, varno, rel, selected);
}

/* The target of a write cannot be a subquery. */
static void
check_target(Query *query, Relation rel, List *masks)
{
	Bitmapset *selected = dt_selected_columns(query,
											  rt_fetch(query->resultRelation, query->rtable));
	ListCell *cell;

	foreach_ptr(DtAttachment, mask, masks)
	{
		if (is_selected(selected, InvalidAttrNumber) ||
			is_selected(selected, (AttrNumber) linitial_int(mask->attnums)))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot read masked column \"%s\" of table \"%s\" while writing to it",
						   dt_attachment_column(mask),
						   RelationGetRelationName(rel)),
					errhint("Find the rows in a subquery, and match them by other columns."));
	}
	foreach(cell, query->withCheckOptions)
	{
		char *policy = lfirst_node(WithCheckOption, cell)->polname;

		if (policy != NULL && dt_attachments_is_name(policy))
			query->withCheckOptions = foreach_delete_current(query->withCheckOptions, cell);
	}
}

static void
apply_to_table(Query *query, int varno, Relation rel, DtPolicyUse *use)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	List *masks;

	ChangeVarNodes((Node *) rte->securityQuals, varno, 1, 0);
	masks = restrict_rows(rel, rte, use);
	if (masks != NIL && varno != query->resultRelation)
	{
		make_subquery(query, varno, rel, mask_columns(rel, masks, use));
		use->masked = lappend(use->masked, rte);
		return;
	}
	if (varno == query->resultRelation)
		check_target(query, rel, masks);
	ChangeVarNodes((Node *) rte->securityQuals, 1, varno, 0);
	query->hasSubLinks |= checkExprHasSubLink((Node *) rte->securityQuals);
}

/* The query */

static bool
apply_to_sublinks(Node *node, DtPolicyUse *use)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, apply_to_sublinks, use);
	dt_policies_apply((Query *) node, use);
	return false;
}

static void
visit_relation(Query *query, int varno, DtPolicyUse *use)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	Relation rel = RelationIdGetRelation(rte->relid);

	if (!RelationIsValid(rel))
		return;
	if (dt_policies_exist(rel) && !dt_policies_were_applied(query, rte))
		apply_to_table(query, varno, rel, use);
	RelationClose(rel);
}

static bool
may_be_inlined(RangeTblEntry *rte)
{
	FuncExpr *call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;

	return IsA(call, FuncExpr) && call->funcretset && call->funcid >= FirstNormalObjectId &&
		   GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(call->funcid)) ==
			   SQLlanguageId;
}

void
dt_policies_apply(Query *query, DtPolicyUse *use)
{
	check_stack_depth();
	if (query->hasSubLinks)
		query_tree_walker(query, apply_to_sublinks, use, QTW_IGNORE_RC_SUBQUERIES);
	foreach_node(CommonTableExpr, cte, query->cteList)
		dt_policies_apply(castNode(Query, cte->ctequery), use);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL)
			dt_policies_apply(rte->subquery, use);
		else if (rte->rtekind == RTE_FUNCTION)
			use->may_inline |= may_be_inlined(rte);
		else if (rte->rtekind == RTE_RELATION && dt_relkind_is_table(rte->relkind))
			visit_relation(query, foreach_current_index(rte) + 1, use);
	}
}
