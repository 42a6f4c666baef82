/*
 * operators.c
 *		Parse operators, from those that bind least to those that bind most.
 *
 * Each becomes a call, and some become calls of others: "a NOT BETWEEN b AND c" is
 * not(and(>=(a, b), <=(a, c))).
 */
#include "postgres.h"

#include "compat.h"
#include "snowflake/syntax/parser.h"

#define COMPARISONS "=|<>|!=|<|<=|>|>="

static SfExpr *
binary(const char *name, SfExpr *left, SfExpr *right, int location)
{
	return dt_sf_make_call(name, list_make2(left, right), location);
}

static SfExpr *
negated_if(bool negate, SfExpr *test)
{
	return negate ? dt_sf_make_call("not", list_make1(test), test->location) : test;
}

/* In a path, a name keeps its case. */
static SfExpr *
parse_field(SfParser *parser)
{
	const DtToken *token = dt_sf_peek(parser, 0);

	(void) dt_sf_parse_name(parser);
	return dt_sf_make_expr(SF_EXPR_STRING,
						   token->kind == DT_TOKEN_WORD ? dt_sf_typed_since(parser, token->start) :
														  token->value,
						   NIL,
						   token->start);
}

/* operand {::type | :field | .field | [index] | COLLATE 'name'}... */
static SfExpr *
parse_postfix(SfParser *parser)
{
	int depth = dt_sf_descend(parser);
	SfExpr *value = dt_sf_parse_operand(parser);

	for (;; dt_sf_descend(parser))
	{
		int location = dt_sf_location(parser);

		dt_sf_refuse_phrases(parser, "( + )", "outer join by (+)", "Write LEFT JOIN.");
		if (dt_sf_take(parser, "::"))
			value = dt_sf_parse_cast(parser, value, false, location);
		else if (dt_sf_take(parser, ":|."))
			value = binary("[]", value, parse_field(parser), location);
		else if (dt_sf_take(parser, "["))
		{
			value = binary("[]", value, dt_sf_parse_expr(parser), location);
			dt_sf_expect(parser, "]");
		}
		else if (dt_sf_peek(parser, 1)->kind == DT_TOKEN_STRING && dt_sf_take(parser, "collate"))
			value = binary("collate", value, dt_sf_parse_operand(parser), location);
		else
			break;
	}
	dt_sf_ascend(parser, depth);
	return value;
}

static SfExpr *
parse_signed(SfParser *parser)
{
	const DtToken *sign = dt_sf_peek(parser, 0);
	SfExpr *value;
	int depth;

	if (!dt_sf_take(parser, "-|+"))
		return parse_postfix(parser);
	depth = dt_sf_descend(parser);
	value = parse_signed(parser);
	dt_sf_ascend(parser, depth);

	/* Some functions take only a constant. */
	if (value->kind == SF_EXPR_NUMBER && isdigit((unsigned char) value->text[0]))
		return dt_sf_make_expr(SF_EXPR_NUMBER,
							   psprintf("%s%s", sign->value, value->text),
							   NIL,
							   sign->start);
	return dt_sf_make_call(sign->value, list_make1(value), sign->start);
}

static bool
is_associative(const char *name)
{
	return strcmp(name, "and") == 0 || strcmp(name, "or") == 0 || strcmp(name, "||") == 0;
}

/* A run of an associative operator is one call, so that its length is no depth. */
static SfExpr *
parse_chain(SfParser *parser, const char *operators, SfExpr *(*parse_part)(SfParser *parser))
{
	int depth = parser->depth;
	SfExpr *value = parse_part(parser);
	const char *former = "";

	for (const DtToken *token = dt_sf_peek(parser, 0); dt_sf_take(parser, operators);
		 former = token->value, token = dt_sf_peek(parser, 0))
	{
		if (strcmp(token->value, former) == 0 && is_associative(former))
			value->args = lappend(value->args, parse_part(parser));
		else
		{
			dt_sf_descend(parser);
			value = binary(token->value, value, parse_part(parser), token->start);
		}
	}
	dt_sf_ascend(parser, depth);
	return value;
}

static SfExpr *
parse_product(SfParser *parser)
{
	return parse_chain(parser, "*|/|%", parse_signed);
}

SfExpr *
dt_sf_parse_sum(SfParser *parser)
{
	return parse_chain(parser, "+|-|||", parse_product);
}

static SfExpr *
parse_quantified(SfParser *parser, SfExpr *value, const char *name, bool for_all, int location)
{
	bool has_fields = value->kind == SF_EXPR_ROW && value->args != NIL;
	SfExpr *test = dt_sf_make_expr(SF_EXPR_SUBQUERY,
								   name,
								   has_fields ? value->args : list_make1(value),
								   location);

	test->for_all = for_all;
	test->query = dt_sf_parse_subquery(parser);
	return test;
}

/* Rows are equal if all their fields are. */
static SfExpr *
equal_fields(SfParser *parser, SfExpr *left, SfExpr *right, int location)
{
	List *tests = NIL;
	ListCell *a;
	ListCell *b;

	if (right->kind != SF_EXPR_ROW || list_length(left->args) != list_length(right->args))
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("unequal number of entries in row expressions"),
				dt_lexer_errposition(parser->statement.source, right->location));
	forboth(a, left->args, b, right->args)
		tests = lappend(tests, binary("=", lfirst(a), lfirst(b), location));
	return dt_sf_make_call("and", tests, location);
}

static SfExpr *
parse_comparison(SfParser *parser, SfExpr *left)
{
	int location = dt_sf_location(parser);
	const char *name = dt_sf_at(parser, "!=") ? "<>" : dt_sf_peek(parser, 0)->value;
	bool for_all = dt_sf_at_offset(parser, 1, "all");

	parser->next++;
	if (dt_sf_take(parser, "any|some|all"))
		return parse_quantified(parser, left, name, for_all, location);
	if (left->kind == SF_EXPR_ROW && (strcmp(name, "=") == 0 || strcmp(name, "<>") == 0))
		return negated_if(strcmp(name, "<>") == 0,
						  equal_fields(parser, left, dt_sf_parse_sum(parser), location));
	return binary(name, left, dt_sf_parse_sum(parser), location);
}

static SfExpr *
parse_in(SfParser *parser, SfExpr *value, int location)
{
	List *members;
	ListCell *cell;

	if (dt_sf_at_subquery(parser))
		return parse_quantified(parser, value, "=", false, location);
	members = dt_sf_parse_parenthesized(parser, dt_sf_parse_expr);
	if (value->kind != SF_EXPR_ROW)
		return dt_sf_make_call("in", lcons(value, members), location);
	foreach(cell, members)
		lfirst(cell) = equal_fields(parser, value, lfirst(cell), location);
	return dt_sf_make_call("or", members, location);
}

/* [ANY | ALL] pattern [ESCAPE character] */
static SfExpr *
parse_like(SfParser *parser, SfExpr *value, const char *name, int location)
{
	const char *connective = dt_sf_at(parser, "all") ? "and" : "or";
	List *patterns = dt_sf_take(parser, "any|all") ?
						 dt_sf_parse_parenthesized(parser, dt_sf_parse_expr) :
						 list_make1(dt_sf_parse_sum(parser));
	List *escape = dt_sf_take(parser, "escape") ? list_make1(dt_sf_parse_operand(parser)) : NIL;
	ListCell *cell;

	foreach(cell, patterns)
		lfirst(cell) =
			dt_sf_make_call(name, list_concat(list_make2(value, lfirst(cell)), escape), location);
	return list_length(patterns) > 1 ? dt_sf_make_call(connective, patterns, location) :
									   linitial(patterns);
}

static SfExpr *
parse_between(SfParser *parser, SfExpr *value, int location)
{
	SfExpr *above = binary(">=", value, dt_sf_parse_sum(parser), location);

	dt_sf_expect(parser, "and");
	return binary("and", above, binary("<=", value, dt_sf_parse_sum(parser), location), location);
}

static SfExpr *
parse_is(SfParser *parser, SfExpr *value, int location)
{
	bool negate = dt_sf_take(parser, "not");

	if (dt_sf_at(parser, "true|false"))
		return binary(negate ? "is distinct from" : "is not distinct from",
					  value,
					  dt_sf_parse_operand(parser),
					  location);
	if (dt_sf_take(parser, "distinct from"))
		return binary(negate ? "is not distinct from" : "is distinct from",
					  value,
					  dt_sf_parse_sum(parser),
					  location);
	dt_sf_expect(parser, "null");
	return dt_sf_make_call(negate ? "is not null" : "is null", list_make1(value), location);
}

/* NULL if no test of the value comes next. */
static SfExpr *
parse_test(SfParser *parser, SfExpr *value)
{
	int location = dt_sf_location(parser);
	bool negate = dt_sf_at(parser, "not");
	const char *word = dt_sf_peek(parser, negate)->value;

	if (dt_sf_at(parser, COMPARISONS))
		return parse_comparison(parser, value);
	if (dt_sf_take(parser, "is"))
		return parse_is(parser, value, location);
	if (dt_sf_take(parser, "in|not in"))
		return negated_if(negate, parse_in(parser, value, location));
	if (dt_sf_take(parser, "between|not between"))
		return negated_if(negate, parse_between(parser, value, location));
	if (dt_sf_take(parser, "like|not like|ilike|not ilike"))
		return negated_if(negate, parse_like(parser, value, word, location));
	if (dt_sf_take(parser, "rlike|not rlike|regexp|not regexp"))
		return negated_if(negate, binary("rlike", value, dt_sf_parse_sum(parser), location));
	return NULL;
}

static SfExpr *
parse_predicate(SfParser *parser)
{
	int depth = dt_sf_descend(parser);
	int location = dt_sf_location(parser);
	SfExpr *value = NULL;

	if (dt_sf_take(parser, "not"))
		value = dt_sf_make_call("not", list_make1(parse_predicate(parser)), location);
	else
		for (SfExpr *test = dt_sf_parse_sum(parser); test != NULL; dt_sf_descend(parser))
			test = parse_test(parser, value = test);
	dt_sf_ascend(parser, depth);
	return value;
}

static SfExpr *
parse_conjunction(SfParser *parser)
{
	return parse_chain(parser, "and", parse_predicate);
}

void *
dt_sf_parse_expr(SfParser *parser)
{
	return parse_chain(parser, "or", parse_conjunction);
}
