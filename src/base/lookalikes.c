/*
 * lookalikes.c
 *		Characters that pass for a space, a quote or a hyphen, or cannot be seen.
 *
 * They come with text pasted from web pages and word processors.  PostgreSQL's
 * scanner takes each for a letter, so it gives an error that looks absurd, or a
 * name that nobody can type.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/lookalikes.h"

typedef enum Kind
{
	SPACE,
	INVISIBLE,
	JOINER, /* invisible, but Persian and Indic words are spelled with it */
	QUOTE,
	DASH
} Kind;

typedef struct Lookalike
{
	pg_wchar first;
	pg_wchar last;
	Kind kind;
	const char *name;
} Lookalike;

static const Lookalike lookalikes[] = {
	{0x0085, 0x0085, SPACE, "next-line character"},
	{0x00A0, 0x00A0, SPACE, "non-breaking space"},
	{0x00AB, 0x00AB, QUOTE, "angle quote"},
	{0x00AD, 0x00AD, INVISIBLE, "soft hyphen"},
	{0x00B4, 0x00B4, QUOTE, "acute accent"},
	{0x00BB, 0x00BB, QUOTE, "angle quote"},
	{0x061C, 0x061C, INVISIBLE, "text direction mark"},
	{0x1680, 0x1680, SPACE, "Ogham space"},
	{0x2000, 0x2006, SPACE, "typographic space"},
	{0x2007, 0x2007, SPACE, "non-breaking figure space"},
	{0x2008, 0x200A, SPACE, "thin space"},
	{0x200B, 0x200B, INVISIBLE, "zero-width space"},
	{0x200C, 0x200C, JOINER, "zero-width non-joiner"},
	{0x200D, 0x200D, JOINER, "zero-width joiner"},
	{0x200E, 0x200F, INVISIBLE, "text direction mark"},
	{0x2010, 0x2010, DASH, "typographic hyphen"},
	{0x2011, 0x2011, DASH, "non-breaking hyphen"},
	{0x2012, 0x2012, DASH, "figure dash"},
	{0x2013, 0x2013, DASH, "en dash"},
	{0x2014, 0x2015, DASH, "em dash"},
	{0x2018, 0x201F, QUOTE, "curly quote"},
	{0x2028, 0x2028, SPACE, "line separator"},
	{0x2029, 0x2029, SPACE, "paragraph separator"},
	{0x202A, 0x202E, INVISIBLE, "text direction mark"},
	{0x202F, 0x202F, SPACE, "narrow non-breaking space"},
	{0x2032, 0x2033, QUOTE, "prime"},
	{0x2039, 0x203A, QUOTE, "angle quote"},
	{0x205F, 0x205F, SPACE, "typographic space"},
	{0x2060, 0x2060, INVISIBLE, "word joiner"},
	{0x2061, 0x2064, INVISIBLE, "invisible operator"},
	{0x2066, 0x2069, INVISIBLE, "text direction mark"},
	{0x2212, 0x2212, DASH, "minus sign"},
	{0x3000, 0x3000, SPACE, "ideographic space"},
	{0xFEFF, 0xFEFF, INVISIBLE, "byte order mark"},
	{0xFF02, 0xFF02, QUOTE, "full-width quote"},
	{0xFF07, 0xFF07, QUOTE, "full-width quote"},
	{0xFF0D, 0xFF0D, DASH, "full-width hyphen"},
};

/*
 * The code point of a character, and its length.  Other encodings than these would
 * need a conversion from the catalog, and give 0.
 */
static pg_wchar
decode(const char *character, int *length)
{
	const unsigned char *bytes = (const unsigned char *) character;
	int encoding = GetDatabaseEncoding();

	*length = 1;
	if (encoding == PG_LATIN1 || encoding == PG_WIN1252)
		return *bytes >= 0xA0 ? *bytes : 0;
	if ((encoding != PG_UTF8 && encoding != PG_SQL_ASCII) ||
		!pg_utf8_islegal(bytes, (int) strnlen(character, pg_utf_mblen(bytes))) ||
		strnlen(character, MAX_MULTIBYTE_CHAR_LEN) < pg_utf_mblen(bytes))
		return 0;
	*length = pg_utf_mblen(bytes);
	return utf8_to_unicode(bytes);
}

/* NULL if the character is not one. */
static const Lookalike *
identify(const char *character, int *length)
{
	pg_wchar code = decode(character, length);

	for (int i = 0; i < lengthof(lookalikes) && lookalikes[i].first <= code; i++)
	{
		if (code <= lookalikes[i].last)
			return &lookalikes[i];
	}
	return NULL;
}

const char *
dt_lookalike_find(const char *text, size_t length)
{
	int width;

	for (const char *c = text; c < text + length; c += width)
	{
		if (identify(c, &width) != NULL)
			return c;
	}
	return NULL;
}

/* Inside a word, a quote is an apostrophe and a dash is a hyphen. */
const char *
dt_lookalike_find_in_name(const char *name, size_t length)
{
	const char *end = name + length;
	int width;

	for (const char *c = name; (c = dt_lookalike_find(c, end - c)) != NULL; c += width)
	{
		Kind kind = identify(c, &width)->kind;

		if (c == name || c + width == end || kind == SPACE || kind == INVISIBLE ||
			(kind == JOINER && !IS_HIGHBIT_SET(c[-1])))
			return c;
	}
	return NULL;
}

char *
dt_lookalike_name(const char *character)
{
	int length;

	return psprintf("%s (U+%04X)", identify(character, &length)->name, decode(character, &length));
}

char *
dt_lookalike_hint(const char *character)
{
	int length;
	char *name = dt_lookalike_name(character);

	switch (identify(character, &length)->kind)
	{
		case SPACE:
			return psprintf("Replace the %s with an ordinary space.", name);
		case QUOTE:
			return psprintf("Replace the %s with ' for a string, or \" for a name.", name);
		case DASH:
			return psprintf("Replace the %s with \"-\".", name);
		default:
			return psprintf("Remove the %s, which is invisible.", name);
	}
}

char *
dt_lookalike_explain(const char *text)
{
	const char *character = dt_lookalike_find(text, strlen(text));

	return character != NULL ? dt_lookalike_hint(character) : NULL;
}
