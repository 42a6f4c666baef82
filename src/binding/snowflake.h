/*
 * snowflake.h
 *		Snowflake's SQL, by the error that it raises here, with PostgreSQL's form of it.
 */
#ifndef DT_BINDING_SNOWFLAKE_H
#define DT_BINDING_SNOWFLAKE_H

/*
 * A pattern lists the tokens around the error's cursor, with "^" before the one at it.
 * "a|b" is either, "_" is any token, and "@" is any name.
 */
typedef struct DtTranslation
{
	const char *pattern;
	const char *hint;
	const char *call; /* if set, the function whose parentheses must hold the cursor */
} DtTranslation;

/* In order of precedence, up to a null pattern.  NULL if no dialect raises this error. */
extern const DtTranslation *dt_snowflake_translations(int sqlerrcode);

#endif
