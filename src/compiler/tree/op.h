/*
 * op.h
 *		The operator tree that a query is compiled to.
 *
 * Expressions are PostgreSQL's own, except that a Var names a column of an
 * operator: its varno is the operator's id.  See README.md.
 */
#ifndef DT_TREE_OP_H
#define DT_TREE_OP_H

#include "nodes/parsenodes.h"

#include "capture/capture.h"

typedef enum DtOpKind
{
	DT_OP_SCAN,		/* a source table; its columns are attribute numbers */
	DT_OP_STAGE,	/* the stored rows of a stage */
	DT_OP_FUNCTION, /* a FROM item that reads no table, but may read earlier siblings */
	DT_OP_QUERY,	/* a query that has no rule, and can only be run again */
	DT_OP_SELECT,	/* inner join of its inputs, filter and projection */
	DT_OP_OUTER,	/* left or full join of two SELECTs */
	DT_OP_LATERAL,	/* left join of two SELECTs, with only the first matches; see lateral.h */
	DT_OP_UNION		/* UNION ALL of SELECTs with the same column types */
} DtOpKind;

/* The first output of each side of an outer join is true, so that padding can be told. */
#define DT_SIDE_PRESENT 1

typedef struct DtOp
{
	DtOpKind kind;
	int id;
	Bitmapset *used; /* the columns that something reads, from 1 */

	List *inputs;  /* SELECT, OUTER, LATERAL, UNION */
	List *quals;   /* joins: conditions; SCAN: row security, outermost last */
	List *hints;   /* SELECT, OUTER: implied by the conditions; an equality unless a side is NULL */
	List *outputs; /* SELECT; OUTER, LATERAL: columns of its sides */
	bool fenced;   /* SELECT: only leakproof conditions may see rows that its own reject */
	bool barrier;  /* SELECT: its fence hides rows from the table's owner; see flatten.c */
	bool screens;  /* SELECT: PostgreSQL would test a reader's conditions only after its own */
	bool separate; /* SELECT: most of its input's changes cancel here, so net them first */
	bool full;	   /* OUTER */
	int anti;	   /* OUTER: a column that its reader wants NULL, as it now is in no match; or 0 */

	/* We do not keep rows in order, so what depends on their order must be told it. */
	bool ordered;
	List *order; /* SortGroupClauses that refer to columns, if the order is known */

	/* SELECT: what it takes from the clock, by the rule that follows that; see clock_rules.c. */
	List *clock_tests;	/* in its conditions and used outputs */
	List *clock_steps;	/* from which it makes its rows, as a calendar does */
	List *clock_values; /* of the root or a stage's input: all else, also within it */

	RangeTblEntry *rte;	   /* SCAN, FUNCTION */
	Node *call;			   /* FUNCTION: the expressions of "rte", or its subquery's parameters */
	DtSource *source;	   /* SCAN */
	struct DtStage *stage; /* STAGE */
	struct DtLateral *lateral; /* LATERAL */
	Query *query;			   /* QUERY */
	List *sources;			   /* QUERY */
	bool untracked;			   /* QUERY: it can change while those do not */
} DtOp;

/* A subquery within an expression, as a relation of exactly one row. */
typedef struct DtSubquery
{
	DtOp *relation;
	int parameters; /* the varno by which it reads the arguments of a reference */
	bool resolved;
} DtSubquery;

/* What keeps a query, or a part of it, from being refreshed incrementally. */
typedef struct DtObstacle
{
	const char *construct; /* completes "The query uses" */
	const char *remedy;	   /* a sentence, or NULL */
} DtObstacle;

/* How far top-k subqueries may become LATERAL operators, which need indexes. */
typedef struct DtProbing
{
	bool assumes_indexes; /* the tree is only for advice */
	bool stores_answers;  /* such an operator may feed the subquery's stage, but not replace it */
	bool lacks_index;	  /* set if one would have been made with the right index */
} DtProbing;

typedef struct DtTree
{
	DtOp *root;			  /* a SELECT */
	List *stages;		  /* each after those that it reads */
	struct DtStage *once; /* the last of them, if it computes values once */
	int nops;

	/*
	 * Until decorrelation makes them inputs, subqueries are referred to by
	 * SubPlan nodes: plan_id indexes this list and setParam holds the column.
	 */
	List *subqueries;

	List *index_options; /* see dt_tree_takes_index() */
	uint32 declined;	 /* a bit for each of those that is not taken */

	DtProbing probing;
	struct DtTree *advised; /* the tree that those missing indexes would give, or NULL */

	DtObstacle *refusal; /* the first found */
} DtTree;

typedef void (*DtOpFunction)(DtOp *op, void *arg);

extern DtObstacle *dt_obstacle(const char *construct, const char *remedy);

/* Any further options share the bit of the last of these. */
#define DT_MAX_INDEX_OPTIONS 5

/*
 * Ask this where an index allows a rewrite that is not worth rebuilding a table for.
 * "purpose" is any node that tells it from other rewrites.
 */
extern bool dt_tree_takes_index(DtTree *tree, Node *purpose);

extern int dt_tree_new_id(DtTree *tree);
extern void dt_tree_refuse(DtTree *tree, const char *construct, const char *remedy);

/* Visits every operator once, inputs first, those of the stages included. */
extern void dt_tree_walk(DtTree *tree, DtOpFunction visit, void *arg);

extern DtOp *dt_op_create(DtTree *tree, DtOpKind kind);

/* A SELECT of "outputs", which read "input". */
extern DtOp *dt_op_project(DtTree *tree, DtOp *input, List *outputs);

/* The number of columns of any operator but a SCAN. */
extern int dt_op_width(DtOp *op);

/* A Var for a column, and Vars for the first "count". */
extern Var *dt_op_column(DtOp *op, int column);
extern List *dt_op_columns(DtOp *op, int count);

/* Vars for the columns that the operator's changes carry, in order. */
extern List *dt_op_change_columns(DtOp *op);

/* A copy of an expression over its columns, whose Vars have varno 1 and number those instead. */
extern Node *dt_op_over_changes(DtOp *op, Node *expr);

/* Marks as used those columns of the operators that an expression reads. */
extern void dt_op_use_columns(List *ops, void *expr);

/* The expressions of the columns in use, of a SELECT or an OUTER. */
extern List *dt_op_used_outputs(DtOp *op);

/* A copy of an expression, with the operator's outputs in place of its columns. */
extern void *dt_op_inline(DtOp *op, void *expr);

/* The column of a SELECT or an OUTER that has this value, which is added if need be. */
extern Var *dt_op_expose(DtOp *op, Expr *value);

/* A copy of an expression that reads such columns in place of those of the operator's inputs. */
extern Node *dt_op_expose_inputs(DtOp *op, void *expr);

/* Has a SELECT take over what is known of the order of its inputs. */
extern void dt_op_inherit_order(DtOp *select);

/*
 * An expression over the inputs, if it has the same value for all rows and
 * depends on when the query runs, as now() does; with no Var left in it.
 */
extern Expr *dt_op_run_constant(List *inputs, Expr *expr);

/* Has it always exactly one row? */
extern bool dt_op_is_one_row(DtOp *op);

/* Does it read a table or a stage, or is it a calendar? */
extern bool dt_op_can_change(DtOp *op);

/* Does it read a table other than through a stage? */
extern bool dt_op_scans_source(DtOp *op);

/* The OIDs of the tables that it scans, also through stages. */
extern List *dt_op_tables(DtOp *op);

/*
 * The columns of other operators than its own inputs that it reads, at any depth.
 * For the compiler's passes only: it caches its result in the stages.
 */
extern List *dt_op_free_vars(DtOp *op);

/* Does the expression read columns of the operator?  Does it read those of no other?  Both? */
extern bool dt_reads(Node *expr, const DtOp *op);
extern bool dt_reads_no_other(Node *expr, const DtOp *op);
extern bool dt_reads_only(Node *expr, const DtOp *op);

extern Bitmapset *dt_op_ids(List *ops);
extern DtOp *dt_op_find(List *ops, int id);

#endif
