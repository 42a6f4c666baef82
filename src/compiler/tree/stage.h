/*
 * stage.h
 *		The operators that keep their result in a hidden table.
 *
 * A stage has keys, and its rows for a key depend only on its input's rows with
 * that key.  So the general rule is to compute the touched keys again.
 */
#ifndef DT_TREE_STAGE_H
#define DT_TREE_STAGE_H

#include "access/tupdesc.h"

#include "compiler/tree/op.h"

typedef enum DtStageKind
{
	DT_STAGE_GROUP,	 /* one row for each key */
	DT_STAGE_WINDOW, /* the input's rows, with window functions over each key's */
	DT_STAGE_LIMIT,	 /* some of each key's rows, in an order */
	DT_STAGE_QUERY,	 /* the rows of a QUERY; no keys */
	DT_STAGE_ONCE	 /* the input's rows, with values computed once; found by all of the input */
} DtStageKind;

/* How a column of a stage follows the changes to its input. */
typedef enum DtRule
{
	DT_RULE_KEY,
	DT_RULE_DEPENDENT, /* the same in all rows of a group */
	DT_RULE_ROWS,	   /* count(*) */
	DT_RULE_COUNT,
	DT_RULE_TALLY,	 /* the state of an exact sum */
	DT_RULE_EXTREME, /* min, max and their kin */
	DT_RULE_ONCE,	 /* computed when its row comes */
	DT_RULE_RESCAN	 /* anything else */
} DtRule;

typedef struct DtStageColumn
{
	int number; /* by which readers know it, from 1 */
	DtRule rule;
	Expr *expr;				 /* computes it from the stage's input */
	int argument;			 /* the input's column that it follows, or 0 */
	SortGroupClause *clause; /* KEY */
	Oid sortop;				 /* EXTREME */
	Oid collation;			 /* KEY, EXTREME */
	AttrNumber attnum;		 /* where it is stored; 0 if nothing needs it */
} DtStageColumn;

typedef struct DtStage
{
	DtStageKind kind;
	DtOp *input;			/* a SELECT */
	Bitmapset *per_key;		/* its columns that no aggregate reads */
	List *columns;			/* DtStageColumns */
	List *keys;				/* those of them that are keys */
	DtObstacle *recomputed; /* why any change means computing all of it again, or NULL */

	List *windows; /* WINDOW: WindowClauses; their orders refer to columns of the input */
	bool slices;   /* WINDOW: it stands for a LIMIT whose bounds come from an outer row */
	List *order;   /* LIMIT: SortGroupClauses that refer to columns of the input */
	int64 limit;   /* LIMIT: or -1 for all */
	int64 offset;
	bool with_ties;
	List *computed; /* ONCE: the expressions of those columns, which still read the clock */

	/* Conditions of its only reader, so that the rows that they reject need not be stored. */
	List *keep;
	DtOp *reader;

	bool resolved; /* its subqueries have been made inputs */
	bool free_vars_known;
	List *free_vars;

	int number; /* its place among the tree's stages, from 1 */
	int nreaders;
	Bitmapset *used;  /* the columns that readers use */
	List *stored;	  /* the columns that have an attnum of their own, in that order */
	List *kept_input; /* WINDOW: the attnum of each used column of the input, or none */
	int natts;		  /* of its table */
} DtStage;

/*
 * A stage's table starts with a hash of the keys, by their types' equality, and
 * then the keys.  A group also has its row count, and whether all its rows
 * spell the keys alike.
 */
#define DT_STAGE_HASH 1
#define dt_stage_last_key(stage) (DT_STAGE_HASH + list_length((stage)->keys))
#define dt_stage_rows(stage) (dt_stage_last_key(stage) + 1)
#define dt_stage_uniform(stage) (dt_stage_last_key(stage) + 2)

/* Functions take no more arguments than this, so hashes cover only the first columns. */
#define DT_MAX_HASHED_COLUMNS FUNC_MAX_ARGS

extern DtStage *dt_stage_create(DtStageKind kind, DtOp *input);
extern DtOp *dt_stage_read(DtTree *tree, DtStage *stage);
extern DtStageColumn *dt_stage_column(DtStage *stage, int number);

/* Has the input compute a value for each row.  "per_key" is false if an aggregate reads it. */
extern Var *dt_stage_argument(DtStage *stage, Expr *value, bool per_key);

/* Each of these returns the column that the stage has already, if it has it. */
extern DtStageColumn *dt_stage_add(DtStage *stage, DtRule rule, Expr *expr, Var *argument);
extern DtStageColumn *dt_stage_add_key(DtTree *tree, DtStage *stage, Var *argument,
									   SortGroupClause *clause);

/* Passes a column of the input through. */
extern DtStageColumn *dt_stage_add_value(DtStage *stage, Var *argument);

/* A NULL for each column of the input. */
extern List *dt_stage_blank_row(DtStage *stage);

/*
 * Adds the rows of "selects" to a group stage's input.  They make groups exist,
 * but an aggregate sees them only where its argument is not NULL.
 */
extern void dt_stage_add_rows(DtTree *tree, DtStage *stage, List *selects);

/* The shape of its table once the tree is pruned, and of the part through the last key. */
extern TupleDesc dt_stage_desc(DtStage *stage);
extern TupleDesc dt_stage_keys_desc(DtStage *stage);

/* For each column of the table, the reader's Var for it, or NULL. */
extern List *dt_stage_table_columns(DtOp *reader);

/*
 * A condition on the stage's columns, as one on its input's.  NULL unless the rows
 * that meet the first come from exactly the input's rows that meet the second.
 */
extern Node *dt_stage_input_condition(DtStage *stage, Node *condition);

/* Why a stage that is recomputed, or a window stage without keys, is computed all at once. */
extern DtObstacle *dt_stage_obstacle(DtStage *stage);

/* Whether some changes make it compute a key's rows again. */
extern bool dt_stage_reads_input_again(DtStage *stage);

/* Whether values that the type's equality finds equal always have the same image. */
extern bool dt_type_has_one_spelling(Oid type, int32 typmod, Oid collation);

#endif
