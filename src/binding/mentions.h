/*
 * mentions.h
 *		The names and constants in the text of a query, without analyzing it.
 */
#ifndef DT_BINDING_MENTIONS_H
#define DT_BINDING_MENTIONS_H

#include "nodes/parsenodes.h"

/* Parses a text that must be one SELECT, the same way in any session. */
extern RawStmt *dt_mentions_parse(const char *text);

/* The raw nodes of one kind.  Texts that differ only in names give them in the same order. */
extern List *dt_mentions_find(RawStmt *statement, NodeTag kind);

/*
 * How a ColumnRef, FuncCall, TypeName, CollateClause or A_Const spells its name or
 * value in the text that it was parsed from.  Empty if the grammar made it up.
 */
extern char *dt_mentions_spelling(const char *text, Node *mention);

/* The text with another spelling in that place. */
extern char *dt_mentions_respell(const char *text, Node *mention, const char *spelling);

/* The value of a string constant, or NULL for any other node. */
extern char *dt_mentions_string(Node *node);

#endif
