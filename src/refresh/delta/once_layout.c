/*
 * once_layout.c
 *		What the columns of a stage with values computed once stand for.
 *
 * The layout is kept as the comment of the stage's table, so that the two come
 * and go together, also through pg_upgrade.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "base/version.h"
#include "binding/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/compile.h"
#include "compiler/passes/once_digest.h"
#include "compiler/tree/expr.h"
#include "refresh/delta/once_layout.h"

/* The parts of a printed digest. */
enum
{
	DIGEST_ORIGIN,
	DIGEST_BY_OID,
	DIGEST_BY_NAME
};

#define DIGEST_PART_LENGTH 16

typedef struct Compilation
{
	DtDefinition *definition;
	DtTree *tree;
} Compilation;

static AttrNumber
input_attnum(DtStage *stage, Var *input)
{
	ListCell *cell;

	foreach(cell, stage->stored)
		if (((DtStageColumn *) lfirst(cell))->argument == input->varattno)
			return ((DtStageColumn *) lfirst(cell))->attnum;
	elog(ERROR, "column %d of the input of stage %d is not stored", input->varattno, stage->number);
	pg_unreachable();
}

static DtOnceLayout *
list_columns(DtTree *tree)
{
	DtOnceLayout *layout = palloc0(sizeof(DtOnceLayout));
	List *read = dt_expr_vars((Node *) tree->once->computed);
	ListCell *cell;

	foreach(cell, tree->root->outputs)
	{
		DtStageColumn *column = dt_stage_column(tree->once, lfirst_node(Var, cell)->varattno);

		layout->outputs = lappend_int(layout->outputs, column->attnum);
		if (column->rule == DT_RULE_ONCE)
			layout->values = lappend_int(layout->values, column->attnum);
		else
			layout->inputs = lappend_int(layout->inputs, column->attnum);
	}
	foreach(cell, read)
		layout->inputs = lappend_int(layout->inputs, input_attnum(tree->once, lfirst(cell)));
	return layout;
}

DtOnceLayout *
dt_once_layout(DtTree *tree)
{
	DtOnceLayout *layout = list_columns(tree);
	DtOnceDigest digest = dt_once_digest(tree->once);

	layout->digest = psprintf("%016llx%016llx%016llx",
							  (unsigned long long) dt_version_origin(),
							  (unsigned long long) digest.by_oid,
							  (unsigned long long) digest.by_name);
	return layout;
}

bool
dt_once_layout_hides_inputs(const DtOnceLayout *layout)
{
	return list_difference_int(layout->inputs, layout->outputs) != NIL;
}

static bool
same_part(const char *a, const char *b, int part)
{
	int start = part * DIGEST_PART_LENGTH;

	return strlen(a) == strlen(b) && strncmp(a + start, b + start, DIGEST_PART_LENGTH) == 0;
}

/* A digest from before an upgrade cannot be compared, and losing a value is the greater harm. */
bool
dt_once_layout_accepts(const DtOnceLayout *layout, const char *digest)
{
	return digest == NULL || !same_part(digest, layout->digest, DIGEST_ORIGIN) ||
		   same_part(digest, layout->digest, DIGEST_BY_OID) ||
		   same_part(digest, layout->digest, DIGEST_BY_NAME);
}

void
dt_once_layout_store(DtTree *tree, Oid storage)
{
	DtOnceLayout *layout = dt_once_layout(tree);

	CreateComments(storage,
				   RelationRelationId,
				   0,
				   nodeToString(list_make4(makeString(layout->digest),
										   layout->outputs,
										   layout->inputs,
										   layout->values)));
}

static void
compile(void *arg)
{
	Compilation *compilation = arg;
	DtSavedUser user;

	dt_settings_enter(compilation->definition, &user);
	dt_settings_silence();
	compilation->tree =
		dt_compile(dt_binding_peek(compilation->definition), DT_MODE_INCREMENTAL)->tree;
	dt_settings_leave(&user);
}

/* A stage from before an upgrade may have no comment.  Then the query has to tell. */
static DtOnceLayout *
infer_layout(Oid relid, Oid storage, DtTree *tree)
{
	DtState *state = dt_state_load(relid);
	Compilation compilation = {.tree = tree};
	Relation rel;
	int natts;

	if (state == NULL || !state->initialized ||
		(state->fingerprint != 0 && state->origin == dt_version_origin()))
		return NULL;
	compilation.definition = dt_definition_load(relid);
	if (compilation.definition == NULL ||
		compilation.definition->refresh_mode != DT_MODE_INCREMENTAL)
		return NULL;
	if (tree == NULL)
		(void) dt_attempt_unless_transient(compile, &compilation);
	tree = compilation.tree;

	rel = relation_open(storage, NoLock);
	natts = RelationGetNumberOfAttributes(rel);
	relation_close(rel, NoLock);
	return tree != NULL && tree->once != NULL && tree->once->natts == natts ? list_columns(tree) :
																			  NULL;
}

DtOnceLayout *
dt_once_layout_load(Oid relid, Oid storage, DtTree *tree)
{
	char *comment = GetComment(storage, RelationRelationId, 0);
	DtOnceLayout *layout;
	List *fields;

	if (comment == NULL)
		return infer_layout(relid, storage, tree);
	fields = stringToNode(comment);
	layout = palloc(sizeof(DtOnceLayout));
	*layout =
		(DtOnceLayout){strVal(linitial(fields)), lsecond(fields), lthird(fields), lfourth(fields)};
	return layout;
}
