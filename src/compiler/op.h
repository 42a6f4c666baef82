/*
 * op.h
 *		The operator tree that a query is compiled to.
 *
 * Expressions are PostgreSQL's own, except that a Var names a column of an
 * operator: its varno is the operator's id.  See README.md.
 */
#ifndef DT_COMPILER_OP_H
#define DT_COMPILER_OP_H

#include "nodes/parsenodes.h"

#include "capture/capture.h"

typedef enum DtOpKind
{
	DT_OP_SCAN,		/* a source table; its columns are attribute numbers */
	DT_OP_STAGE,	/* the stored result of a grouping */
	DT_OP_FUNCTION, /* functions or VALUES in FROM, which may read earlier siblings */
	DT_OP_SELECT,	/* inner join of its inputs, filter and projection */
	DT_OP_UNION		/* UNION ALL of SELECTs with the same column types */
} DtOpKind;

typedef struct DtOp
{
	DtOpKind kind;
	int id;
	Bitmapset *used; /* the columns that something reads, from 1 */

	List *inputs;  /* SELECT, UNION */
	List *quals;   /* SELECT: conditions; SCAN: row security, outermost last */
	List *outputs; /* SELECT */
	bool fenced;   /* SELECT: only leakproof conditions may see rows that its own reject */
	bool ordered;  /* the query asked for an order, which we do not keep */

	RangeTblEntry *rte;	   /* SCAN, FUNCTION */
	DtSource *source;	   /* SCAN */
	Node *call;			   /* FUNCTION: the expressions of "rte" */
	struct DtStage *stage; /* STAGE */
} DtOp;

/* How a column of a stage follows the changes to its group. */
typedef enum DtRule
{
	DT_RULE_KEY,
	DT_RULE_DEPENDENT, /* not grouped by, but decided by a primary key that is */
	DT_RULE_ROWS,	   /* count(*) */
	DT_RULE_COUNT,
	DT_RULE_TALLY,	 /* the state of an exact sum or average */
	DT_RULE_EXTREME, /* min, max and their kin */
	DT_RULE_RESCAN	 /* any other aggregate */
} DtRule;

typedef struct DtStageColumn
{
	DtRule rule;
	Expr *expr;				 /* computes it for a group of the stage's input */
	int argument;			 /* the input's column that it follows, or 0 */
	SortGroupClause *clause; /* KEY */
	Oid sortop;				 /* EXTREME */
	Oid collation;			 /* KEY, EXTREME */
	AttrNumber attnum;		 /* where it is stored; 0 if nothing needs it */
} DtStageColumn;

/* The columns that every stage's table starts with.  The keys come next. */
enum
{
	DT_STAGE_HASH = 1, /* of the keys, by their types' equality */
	DT_STAGE_UNIFORM,  /* whether all rows of the group spell the keys alike */
	DT_STAGE_ROWS
};

/* A grouping, whose result is kept in a hidden table. */
typedef struct DtStage
{
	int number;	   /* from 1; a stage reads only stages with lower numbers */
	DtOp *input;   /* a SELECT */
	List *columns; /* DtStageColumns, keys first */
	int nkeys;
	int natts;			/* of its table */
	Bitmapset *used;	/* the columns that something reads, from 1 */
	Bitmapset *indexed; /* those of them that a join looks up */
	Oid storage;		/* the table; set by the refresh */
} DtStage;

typedef struct DtTree
{
	DtOp *root; /* a SELECT */
	List *stages;
	int nops;
	const char *refusal; /* the first construct found that has no incremental rule */
} DtTree;

typedef Node *(*DtVarFunction)(Var *var, void *arg);
typedef void (*DtOpFunction)(DtOp *op, void *arg);

extern DtOp *dt_op_create(DtTree *tree, DtOpKind kind);
extern void dt_tree_refuse(DtTree *tree, const char *construct);

/* Visits every operator once, those of the stages included. */
extern void dt_tree_walk(DtTree *tree, DtOpFunction visit, void *arg);

/* A Var for a column of any operator but a FUNCTION. */
extern Var *dt_op_column(DtOp *op, int column);

/* Vars for the first "count" columns. */
extern List *dt_op_columns(DtOp *op, int count);

/* Vars for the columns that the operator's changes carry, in order. */
extern List *dt_op_change_columns(DtOp *op);

/* The ids of the operators that an expression reads. */
extern Bitmapset *dt_expr_ops(Node *expr);

/* The expression without casts that change nothing, if that is a Var. */
extern Var *dt_expr_var(Node *expr);

/* Whether a condition is an equality that could be used to look rows up. */
extern bool dt_expr_is_equality(Node *qual, Node **left, Node **right);

/* A copy with each Var replaced by what "replace" returns. */
extern Node *dt_expr_replace(Node *expr, DtVarFunction replace, void *arg);

/* A call to one of the extension's functions. */
extern Expr *dt_expr_call(const char *schema, const char *name, Oid type, List *args);

/* A call to a plain aggregate with one argument, or with none if that is NULL. */
extern Expr *dt_expr_aggregate(Oid function, Oid type, Expr *argument);

#endif
