/*
 * lines.c
 *		The text in which a shard's functions answer a coordinator.
 */
#include "postgres.h"

#include "refresh/shards/lines.h"

void
dt_line_begin(StringInfo out, DtLineTag tag)
{
	appendStringInfoCharMacro(out, (char) tag);
}

void
dt_line_add(StringInfo out, const char *field)
{
	appendStringInfoCharMacro(out, '\t');
	if (field == NULL)
		appendStringInfoString(out, "\\N");
	while (field != NULL)
	{
		int plain = (int) strcspn(field, "\t\n\\");
		char special = field[plain];

		appendBinaryStringInfo(out, field, plain);
		if (special == '\0')
			break;
		appendStringInfoString(out, special == '\t' ? "\\t" : special == '\n' ? "\\n" : "\\\\");
		field += plain + 1;
	}
}

void
dt_line_end(StringInfo out)
{
	appendStringInfoCharMacro(out, '\n');
}

void
dt_line_reject(void)
{
	ereport(ERROR,
			errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("the answer of a shard is not what was asked for"));
}

char
dt_line_next(const char **cursor)
{
	if (**cursor == '\t')
		dt_line_reject();
	if (**cursor == '\n')
		(*cursor)++;
	if (**cursor == '\0')
		return 0;
	return *(*cursor)++;
}

char *
dt_line_field(const char **cursor)
{
	const char *next = *cursor + 1;
	char *field;
	char *out;

	if (**cursor != '\t')
		dt_line_reject();
	*cursor = next + strcspn(next, "\t\n");
	if (next[0] == '\\' && next[1] == 'N')
		return NULL;
	out = field = palloc(*cursor - next + 1);
	for (; next < *cursor; next++)
	{
		if (*next != '\\')
			*out++ = *next;
		else if (++next < *cursor)
			*out++ = *next == 't' ? '\t' : *next == 'n' ? '\n' : '\\';
	}
	*out = '\0';
	return field;
}
