/*
 * deparse.c
 *		Print a fragment as SQL for each shard.
 *
 * Each relation becomes a subquery that gives the shard's columns their names and types on the
 * coordinator.  PostgreSQL can then print the expressions, and they bind there as they did here.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/settings.h"
#include "compat.h"
#include "compiler/split/deparse.h"
#include "compiler/split/prepare.h"
#include "compiler/split/shippable.h"
#include "compiler/split/split.h"

typedef struct Printer
{
	StringInfo out;
	Query *body;
	const DtSubjoin *part;
	List *context;	  /* for deparse_expression() */
	List *placements; /* of the leaves */
} Printer;

/* Leaves are numbered as they come, so that equal fragments have equal text. */
static char *
leaf_name(const DtSubjoin *part, int rtindex)
{
	foreach_ptr(DtLeaf, leaf, part->leaves)
		if (leaf->rtindex == rtindex)
			return psprintf("t%d", foreach_current_index(leaf) + 1);
	return NULL;
}

/* A Var is printed as it was written, which may be through a join or a subquery that has gone. */
static Node *
forget_spelling(Node *node, void *unused)
{
	node = expression_tree_mutator(node, forget_spelling, NULL);
	if (node != NULL && IsA(node, Var))
	{
		((Var *) node)->varnosyn = ((Var *) node)->varno;
		((Var *) node)->varattnosyn = ((Var *) node)->varattno;
	}
	return node;
}

static void
print_expression(Printer *printer, const char *prefix, Node *expr)
{
	appendStringInfo(printer->out,
					 "%s%s",
					 prefix,
					 deparse_expression(forget_spelling(expr, NULL), printer->context, true, true));
}

/* A cast to such a type's length would cut a value that postgres_fdw rejects. */
static bool
has_length(Oid type)
{
	char category;
	bool is_preferred;

	get_type_category_preferred(type_is_array(type) ? get_element_type(type) : type,
								&category,
								&is_preferred);
	return category == TYPCATEGORY_STRING || category == TYPCATEGORY_BITSTRING;
}

static void
print_leaf(Printer *printer, const DtLeaf *leaf, const DtPlacement *placement)
{
	const DtShardLayout *layout = leaf->layout;
	Bitmapset *used = dt_prepare_used_columns(printer->body, leaf->rtindex);
	const char *separator = " ";

	appendStringInfoString(printer->out, "(SELECT");
	for (int i = -1; (i = bms_next_member(used, i)) >= 0; separator = ", ")
	{
		AttrNumber attnum = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);
		char *name = get_attname(layout->relid, attnum, false);
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(layout->relid, attnum, &type, &typmod, &collation);
		type = getBaseTypeAndTypmod(type, &typmod);
		appendStringInfo(printer->out,
						 "%s%s",
						 separator,
						 quote_identifier(layout->kind->column_name(placement, name)));
		if (dt_shippable_type(type, layout))
			appendStringInfo(printer->out,
							 "::%s",
							 format_type_with_typemod(type, has_length(type) ? -1 : typmod));
		appendStringInfo(printer->out, " AS %s", quote_identifier(name));
	}
	appendStringInfo(printer->out,
					 " FROM %s) %s",
					 placement->table,
					 leaf_name(printer->part, leaf->rtindex));
}

static void
print_from(Printer *printer, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		foreach_ptr(DtLeaf, leaf, printer->part->leaves)
			if (leaf->rtindex == ((RangeTblRef *) from)->rtindex)
				print_leaf(printer,
						   leaf,
						   list_nth(printer->placements, foreach_current_index(leaf)));
		return;
	}
	appendStringInfoChar(printer->out, '(');
	print_from(printer, join->larg);
	appendStringInfoString(printer->out,
						   join->jointype == JOIN_INNER ? " CROSS JOIN " :
						   join->jointype == JOIN_LEFT	? " LEFT JOIN " :
						   join->jointype == JOIN_RIGHT ? " RIGHT JOIN " :
														  " FULL JOIN ");
	print_from(printer, join->rarg);
	if (join->jointype != JOIN_INNER)
		print_expression(printer, " ON ", join->quals);
	appendStringInfoChar(printer->out, ')');
}

static void
print_query(Printer *printer)
{
	Query *body = printer->body;
	const char *prefix = "SELECT ";

	foreach_node(TargetEntry, output, body->targetList)
	{
		print_expression(printer, prefix, (Node *) output->expr);
		appendStringInfo(printer->out, " AS %s", output->resname);
		prefix = ", ";
	}
	appendStringInfoString(printer->out, " FROM ");
	print_from(printer, linitial(body->jointree->fromlist));
	if (body->jointree->quals != NULL)
		print_expression(printer, " WHERE ", body->jointree->quals);
	prefix = " GROUP BY ";
	foreach_node(TargetEntry, output, body->targetList)
	{
		if (output->ressortgroupref == 0)
			continue;
		appendStringInfo(printer->out, "%s%d", prefix, output->resno);
		prefix = ", ";
	}
	if (body->havingQual != NULL)
		print_expression(printer, " HAVING ", body->havingQual);
}

static List *
make_context(Query *body, const DtSubjoin *part)
{
	PlannedStmt *holder = makeNode(PlannedStmt);
	List *names = NIL;

	holder->rtable = copyObject(body->rtable);
	foreach_node(RangeTblEntry, rte, holder->rtable)
	{
		rte->alias = NULL;
		names = lappend(names, leaf_name(part, foreach_current_index(rte) + 1));
	}
	return deparse_context_for_plan_tree(holder, names);
}

List *
dt_deparse_fragment(Query *body, const DtSubjoin *part, List *places)
{
	Printer printer = {NULL, body, part, make_context(body, part)};
	List *queries = NIL;
	DtSavedUser saved;

	dt_settings_enter_canonical(&saved);
	foreach_ptr(List, placements, places)
	{
		DtShardQuery *query = palloc(sizeof(DtShardQuery));

		CHECK_FOR_INTERRUPTS();
		printer.out = makeStringInfo();
		printer.placements = placements;
		print_query(&printer);
		*query = (DtShardQuery){((DtPlacement *) linitial(placements))->shard, printer.out->data};
		queries = lappend(queries, query);
	}
	dt_settings_leave(&saved);
	return queries;
}
