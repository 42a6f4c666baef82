/*
 * hints.h
 *		Explain a syntax error that PostgreSQL's grammar raised at one of our keywords.
 */
#ifndef DT_GRAMMAR_HINTS_H
#define DT_GRAMMAR_HINTS_H

/* NULL if there is nothing to say.  "cursor" counts characters, from 1.  Never raises. */
extern const char *dt_hints_find(const char *text, int cursor);

#endif
