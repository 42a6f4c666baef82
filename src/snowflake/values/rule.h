/*
 * rule.h
 *		A rule says what a call with arguments of some types is in PostgreSQL.
 *
 * Operators, casts and the like are calls too; functions/table.h has their names.  Of the rules
 * for a name, the one whose parameters need the least conversion applies, or else the first of
 * those.  Its arguments are converted as Snowflake would, by the rules for casts.
 *
 * Parameters are separated by commas, and each is
 *
 *		[name:] [constant] [only] [sorted] kind [default literal] [...]
 *
 *	name:		it can be given as name => value
 *	constant	it must be a literal, also once it is converted
 *	only		it must be of that class already, or a bare NULL
 *	sorted		text is compared by code point; takes no variant, whose order is not jsonb's
 *	...			the last parameter takes one or more arguments
 *
 * A kind is the name of a class (text, float, boolean, binary, time, date, timestamp_ntz,
 * timestamp_ltz, interval, variant, other), which gives its widest type, or
 *
 *	number		an integer or a numeric, as it is
 *	numeric		one that is cast to numeric; likewise "int" and "bigint", which round
 *	int4		a number that is an int or a smallint already
 *	any			anything, as it is; a bare NULL is text
 *	untyped		the same, but a bare NULL stays that, for a rule that passes it on
 *	same		of one class with all other such arguments
 *	part		a part of a date or time, bare or quoted, in any spelling; see parts.h.
 *				"part(day|week)" takes only those
 *
 * A template is an expression of PostgreSQL's, without comments, in which
 *
 *	$1			is an argument; a part stands as its bare name, as in interval '1 $1'
 *	$*			is the arguments after the last that has stood by number, with commas
 *	${ AND }	is the same with another separator
 *	$D			is DISTINCT, if the call has that
 *	$O			is ORDER BY and the keys of WITHIN GROUP, if it has that
 *	$W			is OVER and the window, if it has one
 *	$F			is the same, with the whole partition as the default frame
 *
 * A call with a clause that its template has no place for is refused.  The result's type is what
 * PostgreSQL's analyzer finds, and its scale the greatest of the arguments'.
 */
#ifndef DT_SNOWFLAKE_RULE_H
#define DT_SNOWFLAKE_RULE_H

#include "snowflake/values/value.h"

typedef struct SfOrdered
{
	SfValue *value; /* in sort order */
	bool descending;
	bool nulls_first;
} SfOrdered;

/* A frame is ROWS or RANGE, and both its bounds. */
#define SF_FROM_START "BETWEEN UNBOUNDED PRECEDING AND"
#define SF_UNBOUNDED SF_FROM_START " UNBOUNDED FOLLOWING"
#define SF_WHOLE_PARTITION "ROWS " SF_UNBOUNDED

/* The clauses of an aggregate or a window function. */
typedef struct SfClauses
{
	bool distinct;
	List *order; /* SfOrdereds, from WITHIN GROUP */

	bool has_window;
	List *partition;	/* SfValues */
	List *window_order; /* SfOrdereds */
	const char *frame;	/* SQL, or NULL */

	/* A template had a place for them.  A rule that acts on one in another way sets these. */
	bool took_distinct;
	bool took_order;
	bool took_window;
} SfClauses;

typedef struct SfCall
{
	SfSite site;
	const char *name;
	List *args;			/* SfValues, converted, and with the defaults */
	List *labelled;		/* until then, those that were given by name */
	bool has_star;		/* they came from a star, and have the names of their columns */
	SfClauses *clauses; /* never NULL */
} SfCall;

#define dt_sf_arg(call, number) ((SfValue *) list_nth((call)->args, (number) -1))

/* It has one of "sql", "same_as", "translate" and "refusal". */
typedef struct SfRule
{
	const char *names;		/* separated by "|" */
	const char *parameters; /* NULL for a refusal that takes any */
	const char *sql;		/* a template */
	const char *same_as;	/* an expression of Snowflake's, with $1 and so on */
	SfValue *(*translate)(SfCall *call);
	const char *refusal; /* a hint, or "" */
	const char *note;	 /* for the manual, on how it differs from Snowflake's; or NULL */
} SfRule;

/* The table of rules is an array of these.  It and each family end with a zeroed entry. */
typedef struct SfFamily
{
	const char *title;
	const SfRule *rules;
} SfFamily;

/* template.c.  "clauses" may be NULL. */
extern SfValue *dt_sf_template(SfSite site, const char *sql, List *args, SfClauses *clauses);

/* ORDER BY and the SfOrdereds, or "" for none. */
extern char *dt_sf_order_by(List *order);

/* call.c: applies the rule that suits the arguments. */
extern SfValue *dt_sf_apply(SfCall *call);

/* Likewise for a call without clauses. */
extern SfValue *dt_sf_call(SfSite site, const char *name, List *args);
extern List *dt_sf_rules(const SfContext *context, const char *name);

/* Is it TRY_CAST or a TRY_ function, which gives NULL in place of an error? */
extern bool dt_sf_is_try(const SfCall *call);

/* expression.c: as for "same_as". */
extern SfValue *dt_sf_same_as(SfSite site, const char *snowflake, List *args);

/* convert.c: Snowflake's implicit conversions. */

/* Gives the widest type of the class, or for a number any. */
extern SfValue *dt_sf_convert(SfSite site, SfValue *value, SfClass class);

/* How far-fetched that is, from 0; or -1 if it is not done. */
extern int dt_sf_conversion_cost(const SfValue *value, SfClass class);

/* The class that values are converted to where they meet. */
extern SfClass dt_sf_common_class(List *values);

/* The values, so converted.  If all are a bare NULL, they stay that. */
extern List *dt_sf_unify(SfSite site, List *values);

/* PostgreSQL's own cast, unless the value has that type. */
extern SfValue *dt_sf_cast(SfValue *value, Oid type);

/* For a value that is written more than once.  Refuses one that would differ each time. */
extern void dt_sf_check_repeatable(SfSite site, const SfValue *value);

#endif
