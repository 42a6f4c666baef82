/*
 * table.h
 *		The table of all functions and operators, a family to a file.
 *
 * values/rule.h says how to read a rule.  The parser makes calls of these names too:
 *
 *	+ - * / % = <> < <= > >= not		operators; "||" is concat, and "and" and "or" take many
 *	in, like, ilike, rlike				the last with the pattern, and the first two with any ESCAPE
 *	is null, is distinct from			also with "not"
 *	case								each condition and its result, and then the last result
 *	[]									one step of a path, by a name or an index
 *	collate, interval, true, false
 *	::number, try::number				a cast, with the type's modifiers; syntax/types.c has
 *										the names.  Without modifiers, also the implicit conversion
 *	lag ignore nulls					and likewise "nth_value from last"
 *	table flatten						a function in FROM, whose SQL is a bare call or a subquery
 */
#ifndef DT_SNOWFLAKE_TABLE_H
#define DT_SNOWFLAKE_TABLE_H

#include "snowflake/values/rule.h"

extern const SfFamily dt_sf_families[];

extern const SfRule dt_sf_conditional_rules[];
extern const SfRule dt_sf_number_rules[];
extern const SfRule dt_sf_string_rules[];
extern const SfRule dt_sf_regexp_rules[];
extern const SfRule dt_sf_hash_rules[];
extern const SfRule dt_sf_date_rules[];
extern const SfRule dt_sf_date_arithmetic_rules[];
extern const SfRule dt_sf_conversion_rules[];
extern const SfRule dt_sf_date_conversion_rules[];
extern const SfRule dt_sf_variant_conversion_rules[];
extern const SfRule dt_sf_variant_rules[];
extern const SfRule dt_sf_table_function_rules[];
extern const SfRule dt_sf_aggregate_rules[];
extern const SfRule dt_sf_statistical_rules[];
extern const SfRule dt_sf_collection_rules[];
extern const SfRule dt_sf_window_rules[];
extern const SfRule dt_sf_monitoring_rules[];

#endif
