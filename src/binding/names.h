/*
 * names.h
 *		The names and constants in the text of a query, without analyzing it.
 *
 * Nothing here takes a lock or stores the definition.  Positions count from 1.
 */
#ifndef DT_BINDING_NAMES_H
#define DT_BINDING_NAMES_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/* Parses a text that must be one SELECT, the same way in any session. */
extern RawStmt *dt_names_parse(const char *text);

/* The raw nodes of one kind.  Texts that differ only in names give them in the same order. */
extern List *dt_names_find(RawStmt *statement, NodeTag kind);

/*
 * How a RangeVar, ColumnRef, FuncCall, TypeName, CollateClause or A_Const spells its name or
 * value in the text that it was parsed from.  Empty if the grammar made it up.
 */
extern char *dt_names_spelling(const char *text, Node *mention);

/* The text with another spelling in that place. */
extern char *dt_names_respell(const char *text, Node *mention, const char *spelling);

/* The kinds of node by which a text mentions objects other than relations. */
#define DT_NUM_MENTION_KINDS 5
extern const NodeTag dt_mention_kinds[DT_NUM_MENTION_KINDS];

/* Those of one kind in a printed text, without the built-in types, whose casts come and go. */
extern List *dt_names_mentions(const char *text, NodeTag kind);

/* Do two printed texts have the same mentions, spelled alike? */
extern bool dt_names_agree(const char *a, const char *b);

/* The value of a string constant, or NULL for any other node. */
extern char *dt_names_string(Node *node);

/* A RangeVar for each time that the text names a relation, in order. */
extern List *dt_names_sources(const DtDefinition *definition);

/* The OIDs of those that exist. */
extern List *dt_names_relations(const DtDefinition *definition);

/* Those that the source at a position had before, the latest first. */
extern List *dt_names_former(const DtDefinition *definition, int position);

/*
 * Writes another name at a position.  With "remember", the present one becomes a
 * former name.  Without, the source goes back to one of those.
 */
extern void dt_names_change(DtDefinition *definition, int position, const RangeVar *name,
							bool remember);

/* Gives each source that is missing the latest of its former names that a relation has. */
extern void dt_names_recover(DtDefinition *definition);

/* A source that a table is waiting for, none of whose names exists; or NULL. */
extern RangeVar *dt_names_missing(Oid relid);

/* These take qualified names.  The lookup checks no privilege, and may return InvalidOid. */
extern Oid dt_names_lookup(const RangeVar *name);
extern bool dt_names_equal(const RangeVar *a, const RangeVar *b);

/* A list of expressions with another name for a column.  NULL gives NULL. */
extern char *dt_names_rename_column(char *expressions, const char *old_name, const char *new_name);

#endif
