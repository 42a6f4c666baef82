/*
 * value.h
 *		An expression that has been translated: PostgreSQL's SQL for it, and its type.
 */
#ifndef DT_SNOWFLAKE_VALUE_H
#define DT_SNOWFLAKE_VALUE_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* Snowflake's types, each of which stands for one or more of PostgreSQL's. */
typedef enum SfClass
{
	SF_NULL, /* of a bare NULL, which takes any type */
	SF_TEXT,
	SF_NUMBER, /* the integers and numeric */
	SF_FLOAT,
	SF_BOOLEAN,
	SF_BINARY,
	SF_TIME,
	SF_DATE,
	SF_NTZ, /* timestamp */
	SF_LTZ, /* timestamptz */
	SF_INTERVAL,
	SF_VARIANT, /* jsonb, and so OBJECT and ARRAY too */
	SF_OTHER	/* a type that Snowflake lacks, such as an enum */
} SfClass;

#define SF_NCLASSES (SF_OTHER + 1)

/* What a value has anywhere in it. */
#define SF_HAS_COLUMN 0x01
#define SF_HAS_AGGREGATE 0x02
#define SF_HAS_WINDOW 0x04
#define SF_HAS_VOLATILE 0x08
#define SF_HAS_COLLATION 0x10	 /* that the user chose */
#define SF_HAS_INNER_WINDOW 0x20 /* within another, so it must be translated again */

/* Of a column that a star leaves out, and that a query cannot name. */
#define SF_IS_HIDDEN 0x100

#define SF_UNKNOWN_SCALE (-1)

/* Values are shared, so copy one to change it. */
typedef struct SfValue
{
	char *sql; /* can stand as an operand */
	Oid type;  /* never a domain; UNKNOWNOID for a bare NULL */
	int scale; /* of a number: the digits after its point, as Snowflake's type would have them */
	int traits;
	char *constant; /* its text, if it is a literal */
	List *fields;	/* the columns of a function that returns a table */
	char *name;		/* of the column that it is, or of the argument; or NULL */

	/*
	 * Of a timestamptz that stands for a TIMESTAMP_TZ: the name of its time zone, or its offset as
	 * an interval, or a bare NULL if that is no longer known.  NULL for the session's.
	 */
	struct SfValue *zone;
	int bits; /* if not 0, an integer's magnitude is at most 2 to this power */

	/* For an array that is constructed here: a jsonb[], in which SQL NULLs are still that. */
	struct SfValue *elements;
} SfValue;

/* The window functions that a subquery computes, for others to use. */
typedef struct SfInnerWindows
{
	const char *alias;
	List *values;
} SfInnerWindows;

/* One translation. */
typedef struct SfContext
{
	const char *source;
	const struct SfFamily *families;	 /* of rules */
	Size generated;						 /* bytes of SQL so far */
	List *aliases;						 /* Strings: those given to relations so far */
	List *ctes;							 /* likewise the names of CTEs */
	const struct DtStatement *statement; /* the tokens of what is being translated */
	SfInnerWindows *inner_windows;		 /* NULL except in dt_sf_nest_windows() */
} SfContext;

/* Where in the source something is being translated. */
typedef struct SfSite
{
	SfContext *context;
	int location;
} SfSite;

/* For ereport(). */
extern int dt_sf_errposition(SfSite site);

/* Likewise as an error context callback, whose argument is an SfSite. */
extern void dt_sf_point_at_site(void *site);

/* "Snowflake's CONSTRUCT is not supported".  "hint" may be NULL. */
extern void dt_sf_refuse(SfSite site, const char *construct, const char *hint);

extern SfClass dt_sf_class(const SfValue *value);
extern SfClass dt_sf_class_of_type(Oid type);
extern const char *dt_sf_class_name(SfClass class);

/* The name of its type in Snowflake, or else in PostgreSQL. */
extern const char *dt_sf_type_name(const SfValue *value);

/* Is it the same in all rows?  As a key, PostgreSQL might take such a value for a position. */
extern bool dt_sf_is_invariant(const SfValue *value);

extern SfValue *dt_sf_copy(const SfValue *value);
extern SfValue *dt_sf_named(const SfValue *value, const char *name);
extern SfValue *dt_sf_with_scale(const SfValue *value, int scale);

/* Has a string take the type that PostgreSQL expects in its place.  Leaves other values alone. */
extern SfValue *dt_sf_untyped(SfValue *value);

extern SfValue *dt_sf_null(void);
extern SfValue *dt_sf_string(const char *text);
extern SfValue *dt_sf_number(const char *text);
#define dt_sf_integer(number) dt_sf_number(psprintf("%d", number))

/* A column of one of PostgreSQL's relations.  An array and a json value become variants. */
extern SfValue *dt_sf_column(const char *sql, const char *name, Oid type, int32 typmod,
							 Oid collation);

/* The column of a subquery that outputs the value. */
extern SfValue *dt_sf_column_for(const SfValue *output, const char *alias, const char *field);

/* Values for the columns of a table, under an alias or, with NULL, bare. */
extern List *dt_sf_table_columns(TupleDesc desc, const char *alias);

/* The greatest scale among the numbers, or unknown if one is. */
extern int dt_sf_greatest_scale(List *values);

/* The zone of a value that is any of these, perhaps from another row. */
extern SfValue *dt_sf_common_zone(List *values);

/* Snowflake sorts text by code point.  Each of these leaves other values alone. */
extern SfValue *dt_sf_in_sort_order(SfValue *value);
extern SfValue *dt_sf_in_usual_order(SfValue *value);

/* For a variant, a key that sorts as Snowflake sorts the value.  Leaves other values alone. */
extern SfValue *dt_sf_comparable(SfValue *value);

#endif
