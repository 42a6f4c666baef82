/*
 * lookalikes.h
 *		Characters that pass for a space, a quote or a hyphen, or cannot be seen.
 *
 * Nothing here raises an error or reads a catalog.
 */
#ifndef DT_BASE_LOOKALIKES_H
#define DT_BASE_LOOKALIKES_H

/* The first one in "length" bytes of text, or NULL. */
extern const char *dt_lookalike_find(const char *text, size_t length);

/* Likewise in an unquoted name, but passes over those that belong to the spelling of a word. */
extern const char *dt_lookalike_find_in_name(const char *name, size_t length);

/* For one that was found: "non-breaking space (U+00A0)", and a sentence on what to type instead. */
extern char *dt_lookalike_name(const char *character);
extern char *dt_lookalike_hint(const char *character);

/* That sentence for the first one in a string, or NULL. */
extern char *dt_lookalike_explain(const char *text);

#endif
