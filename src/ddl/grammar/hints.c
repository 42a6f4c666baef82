/*
 * hints.c
 *		Explain a syntax error that PostgreSQL's grammar raised at one of our keywords.
 *
 * This runs while the error is being reported, so it cannot use the scanner.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "ddl/grammar/classify.h"
#include "ddl/grammar/hints.h"

static const char *
skip_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	if (pg_strncasecmp(text, word, length) != 0 || !scanner_isspace(text[length]))
		return text;
	for (text += length; scanner_isspace(*text); text++)
		;
	return text;
}

static const char *
previous_word(const char *text, const char *word)
{
	while (word > text && scanner_isspace(word[-1]))
		word--;
	while (word > text && isalpha((unsigned char) word[-1]))
		word--;
	return word;
}

static bool
is_word(const char *text, const char *word)
{
	return skip_word(text, word) != text;
}

/* The words DYNAMIC TABLE or WAREHOUSE, if the cursor is where the grammar gives up on those. */
static const char *
find_noun(const char *text, int cursor)
{
	static const char *const leaders[] = {"desc", "describe", "use", "alter", "transient"};
	const char *word = text + pg_mbcharcliplen(text, (int) strlen(text), cursor - 1);

	/* Where "dynamic" could be a name, it gives up one word later. */
	if (pg_strncasecmp(word, "table", strlen("table")) == 0)
		word = previous_word(text, word);
	for (int i = 0; i < lengthof(leaders); i++)
		word = skip_word(word, leaders[i]);
	return dt_classify_find_keywords(word) == word || is_word(word, "warehouse") ? word : NULL;
}

/* Is the word one in the list after GRANT or REVOKE? */
static bool
is_privilege(const char *text, const char *word)
{
	const char *before = previous_word(text, word);

	return is_word(before, "grant") || is_word(before, "revoke") ||
		   (before > text && before[-1] == ',');
}

const char *
dt_hints_find(const char *text, int cursor)
{
	static const char *const our_verbs[] =
		{"create", "replace", "transient", "alter", "drop", "show", "desc", "describe"};
	const char *noun = find_noun(text, cursor);
	const char *verb;

	if (noun == NULL)
		return NULL;
	verb = previous_word(text, noun);

	if (is_word(noun, "warehouse"))
	{
		if (is_word(verb, "desc") || is_word(verb, "describe"))
			return "Use SHOW WAREHOUSES LIKE 'name'.";
		if (is_word(verb, "use"))
			return "Only dynamic tables use warehouses: name one in their WAREHOUSE option.";
		if (is_privilege(text, verb))
			return NULL;
	}
	else if (is_word(verb, "refresh"))
		return "Use ALTER DYNAMIC TABLE ... REFRESH.";
	else if (is_word(verb, "on"))
		return "Leave out DYNAMIC: this statement takes a dynamic table as a TABLE.";
	else if (is_word(verb, "create") && is_privilege(text, verb))
		return "Leave out DYNAMIC TABLE: the CREATE privilege on a schema covers dynamic tables.";

	for (int i = 0; i < lengthof(our_verbs); i++)
	{
		if (is_word(verb, our_verbs[i]))
			return "Dynamic table statements work as typed only at the top level of simple queries and named prepared statements. Elsewhere, pass them to dynamic_table.execute().";
	}
	return NULL;
}
