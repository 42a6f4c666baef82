/*
 * partition.c
 *		Parse PARTITION BY {RANGE (c) EVERY step | LIST (c) | HASH (c) PARTITIONS n}.
 *
 * Each way in gives what follows PARTITION BY as the text of an option.
 */
#include "postgres.h"

#include "compat.h"
#include "ddl/grammar/grammar.h"
#include "ddl/grammar/parser.h"

static char *
parse_key(DtParser *parser)
{
	char *column;

	dt_syntax_expect(parser, "(");
	column = dt_syntax_name(parser);
	if (!dt_syntax_take(parser, ")"))
		dt_syntax_error_with_hint(
			parser,
			"\")\"",
			"The partition key is one column of the query. Select an expression to use it as one.");
	return column;
}

static char *
parse_size(DtParser *parser)
{
	bool is_enclosed = dt_syntax_take(parser, "(");
	char *size;

	if (dt_syntax_at_name(parser) && !dt_syntax_at(parser, "interval"))
		dt_syntax_error(parser, "a number, or an interval in single quotes");
	size = dt_parse_value(parser);
	if (is_enclosed)
		dt_syntax_expect(parser, ")");
	return size;
}

static DtPartitioning
parse_partitioning(DtParser *parser)
{
	DtPartitioning partitioning = {0};

	if (parser->command->is_iceberg && dt_syntax_at(parser, "("))
		dt_command_refuse(parser->command,
						  dt_syntax_location(parser),
						  "Iceberg's PARTITION BY",
						  "Leave it out. The Iceberg table has no partitions.");
	if (dt_syntax_take(parser, "range"))
	{
		partitioning = (DtPartitioning){"RANGE", parse_key(parser)};
		dt_syntax_expect(parser, "every");
		partitioning.size = parse_size(parser);
	}
	else if (dt_syntax_take(parser, "hash"))
	{
		partitioning = (DtPartitioning){"HASH", parse_key(parser)};
		dt_syntax_expect(parser, "partitions");
		partitioning.size = parse_size(parser);
	}
	else if (dt_syntax_take(parser, "list"))
		partitioning = (DtPartitioning){"LIST", parse_key(parser)};
	else
		dt_syntax_error(parser, "RANGE, LIST or HASH");
	return partitioning;
}

bool
dt_parse_partition_by(DtParser *parser)
{
	int start = dt_syntax_location(parser);
	int first;

	if (!dt_syntax_take(parser, "partition"))
		return false;
	dt_syntax_expect(parser, "by");

	/* Errors point into the statement only now. */
	first = dt_syntax_location(parser);
	(void) parse_partitioning(parser);
	dt_command_add_option(parser->command,
						  "partition_by",
						  pnstrdup(parser->command->source + first,
								   dt_syntax_peek(parser, -1)->end - first),
						  start);
	return true;
}

DtPartitioning
dt_parser_partitioning(const char *text, DtDialect dialect)
{
	DtParser *parser = dt_syntax_begin_value(text, dialect, psprintf("PARTITION BY %s", text));
	DtPartitioning partitioning = parse_partitioning(parser);

	dt_syntax_end_value(parser);
	return partitioning;
}
