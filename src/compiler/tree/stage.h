/*
 * stage.h
 *		The operators that keep their result in a hidden table.
 *
 * A stage has keys, and its rows for a key depend only on its input's rows with
 * that key.  So the general rule is to compute the touched keys again.
 *
 * This is what all stages share.  Each kind has a file in compiler/stages, and one in
 * refresh/stages if it can do better than that rule.
 */
#ifndef DT_TREE_STAGE_H
#define DT_TREE_STAGE_H

#include "access/tupdesc.h"

#include "compiler/tree/op.h"

typedef struct DtStageKind DtStageKind;
struct DtBuilder;
struct DtTouched;

/* How a column of a stage follows the changes to its input. */
typedef enum DtRule
{
	DT_RULE_KEY,
	DT_RULE_DEPENDENT, /* the same in all rows of a group */
	DT_RULE_ROWS,	   /* count(*) */
	DT_RULE_COUNT,
	DT_RULE_SUM,	  /* the state of an exact sum */
	DT_RULE_EXTREME,  /* min, max and their kin */
	DT_RULE_SUPPLIED, /* another stage computes it, and gives it in one row of each group */
	DT_RULE_PERCENTILE,
	DT_RULE_CURSORS, /* the state of a percentile */
	DT_RULE_ONCE,	 /* computed when its row comes */
	DT_RULE_RESCAN	 /* anything else */
} DtRule;

typedef struct DtStageColumn
{
	int number; /* by which readers know it, from 1 */
	DtRule rule;
	Expr *expr;					  /* computes it from the stage's input */
	int argument;				  /* the input's column that it follows, or 0 */
	SortGroupClause *clause;	  /* KEY */
	Oid sortop;					  /* EXTREME */
	Oid collation;				  /* KEY, EXTREME */
	int cursors;				  /* PERCENTILE: the number of the column with its state */
	const struct DtStage *counts; /* EXTREME, PERCENTILE: has its values in order; or NULL */
	bool is_outer_value;		  /* of a subquery; the key that is its image decides it for good */
	AttrNumber attnum;			  /* where it is stored; 0 if nothing needs it */
} DtStageColumn;

/* Where a stage gets the rows of a key that do not follow from the changes. */
typedef enum DtRescanSource
{
	DT_RESCAN_INPUT, /* its input is read again, which calls for an index */
	DT_RESCAN_STAGE, /* its own rows stand in for its input */
	DT_RESCAN_RARELY /* its input, but too seldom to prepare for */
} DtRescanSource;

/* A kind's own struct starts with this. */
typedef struct DtStage
{
	const DtStageKind *kind;
	DtOp *input;		/* a SELECT */
	Bitmapset *per_key; /* its columns that no aggregate reads */
	List *columns;		/* DtStageColumns */
	List *keys;			/* those of them that are keys */
	List *order;		/* of a key's rows: SortGroupClauses that refer to columns of the input */
	DtObstacle *recomputed; /* why any change means computing all of it again, or NULL */
	bool stands_in; /* for a recursive stage, within its own input; see stages/recursive.h */

	/* Set by decorrelation. */
	bool resolved;	 /* its subqueries have been made inputs */
	bool correlated; /* the outer values of a subquery are among its keys */
	bool free_vars_known;
	List *free_vars;

	/* Set by flattening. */
	int number; /* its place among the tree's stages, from 1 */
	int nreaders;
	DtOp *reader; /* the first */
	List *keep; /* conditions of its only reader, so that the rows they reject need not be stored */

	/* Set by pruning. */
	Bitmapset *used; /* the columns that readers use */
	List *stored;	 /* the columns that have an attnum of their own, in that order */
	int natts;		 /* of its table */
	DtRescanSource rescan;

	/*
	 * Set if the plan reads the clock.  Can its query compute it again?  If not, it gets the
	 * difference between its input at the two instants, as changes.
	 */
	bool query_suffices;

	/* Its index has the hash, and then these, if lay_out() asks for them. */
	List *sorted_by;	 /* SortGroupClauses that refer to attnums */
	AttrNumber tiebreak; /* a bigint, or 0 */
} DtStage;

/*
 * What the compiler needs to know of a kind of stage.  A stage is copied bytewise, and
 * its input under a new id, so the kind's struct should refer to columns by number.
 * Only the two methods that lay it out may change the stage.
 */
struct DtStageKind
{
	const char *name; /* enters the fingerprint */
	Size size;		  /* of its struct */

	bool aggregates;  /* it is a GROUP BY, as in stages/group.c, whose helpers it must accept */
	bool by_image;	  /* it has no keys, but finds a row by the image of all its input */
	bool sorts_input; /* it has its input's rows, indexed in its order */
	bool can_discard; /* it follows changes without the rows that "keep" rejects */

	/*
	 * Once the keys are stored: stores the columns that are "needed", and any that the kind
	 * needs itself, by dt_stage_store_columns().  Marks what else it reads of its input as used.
	 */
	void (*lay_out)(DtTree *tree, DtStage *stage, Bitmapset *needed);

	/*
	 * Completes a query of the stage's rows, whose builder has joined rows of the input.
	 * It starts with dt_stage_query_outputs().
	 */
	Query *(*query)(struct DtBuilder *builder, DtStage *stage);

	/*
	 * What it holds and how that is kept, for explain().  Not called if the stage is
	 * "recomputed".
	 */
	const char *(*explain)(const DtStage *stage);

	/* The rest may be NULL. */

	/* Nodes for all in the kind's struct that decides its rows. */
	List *(*fingerprint)(const DtStage *stage);

	/* Like lay_out(), once it is known which of the input's columns are used. */
	void (*finish_layout)(DtTree *tree, DtStage *stage);

	/* Describes the attributes that lay_out() reserved, which belong to no column. */
	void (*describe_reserved)(const DtStage *stage, TupleDesc desc);

	/* Why any change has all of it computed again, or NULL. */
	DtObstacle *(*obstacle)(const DtStage *stage);

	/* Has it at most one row for each key, though it does not aggregate? */
	bool (*is_unique)(const DtStage *stage);

	/*
	 * The orders, each like DtStage.order, in which it reads the first rows of a key
	 * from its input.  An index in that order is advised.
	 */
	List *(*probes)(const DtStage *stage);

	/*
	 * Makes an empty builder's query give the stage's rows for the "touched" keys from such first
	 * rows; or returns NULL if no index has them.  "touched" is NULL for a stage without keys.
	 */
	Query *(*probe)(struct DtBuilder *builder, DtStage *stage, const struct DtTouched *touched);
};

/* A stage's table starts with a hash of the keys, by their types' equality, and then the keys. */
#define DT_STAGE_HASH 1
#define dt_stage_last_key(stage) (DT_STAGE_HASH + list_length((stage)->keys))

/* Functions take no more arguments than this, so hashes cover only the first columns. */
#define DT_MAX_HASHED_COLUMNS FUNC_MAX_ARGS

/* The kind's own fields start as zeros. */
extern DtStage *dt_stage_create(const DtStageKind *kind, DtOp *input);
extern DtOp *dt_stage_read(DtTree *tree, DtStage *stage);
extern DtStageColumn *dt_stage_column(DtStage *stage, int number);

/* The Vars of its input that are its keys. */
extern List *dt_stage_key_values(const DtStage *stage);

/* The column that is computed by this expression, or NULL. */
extern DtStageColumn *dt_stage_find(const DtStage *stage, Expr *expr);

/* Has the input compute a value for each row.  "per_key" is false if an aggregate reads it. */
extern Var *dt_stage_argument(DtStage *stage, Expr *value, bool per_key);

/* Each of these returns the column that the stage has already, if it has it. */
extern DtStageColumn *dt_stage_add(DtStage *stage, DtRule rule, Expr *expr, Var *argument);
extern DtStageColumn *dt_stage_add_key(DtTree *tree, DtStage *stage, Var *argument,
									   SortGroupClause *clause);

/* Passes a column of the input through. */
extern DtStageColumn *dt_stage_add_value(DtStage *stage, Var *argument);

/* Gives the next attnums to those of the columns, by number, that have none. */
extern void dt_stage_store_columns(DtTree *tree, DtStage *stage, Bitmapset *columns);

/* Stores the columns that it is ordered by, and returns clauses that refer to their attnums. */
extern List *dt_stage_store_order(DtTree *tree, DtStage *stage);

/* Could a table hold all columns of its input? */
extern bool dt_stage_can_store_input(const DtStage *stage);

/*
 * Puts a new stage of a kind between a listed stage and its input, with the same keys, and
 * returns it.  The stage's input becomes a projection of its rows.
 */
extern DtStage *dt_stage_insert_below(DtTree *tree, DtStage *stage, const DtStageKind *kind);

/* The stage that sorts its input, if this one's input is a projection of such; or NULL. */
extern DtStage *dt_sorted_below(const DtStage *stage);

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

/* Why the stage is computed all at once, or NULL if it goes by keys. */
extern DtObstacle *dt_stage_obstacle(const DtStage *stage);

#define dt_stage_is_one_row(stage) ((stage)->kind->aggregates && (stage)->keys == NIL)

/* Whether values that the type's equality finds equal always have the same image. */
extern bool dt_type_has_one_spelling(Oid type, int32 typmod, Oid collation);

#endif
