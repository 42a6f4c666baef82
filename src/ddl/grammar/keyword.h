/*
 * keyword.h
 *		Let the dynamic table statements through PostgreSQL's parser.
 */
#ifndef DT_GRAMMAR_KEYWORD_H
#define DT_GRAMMAR_KEYWORD_H

#include "nodes/plannodes.h"

#include "base/lexer.h"

/* Defines dynamic_table.keywords, and installs the hooks. */
extern void dt_keyword_init(void);

/* The statement as typed that a placeholder stands for, or NULL if this is no placeholder. */
extern DtStatement *dt_keyword_original_ddl(const PlannedStmt *planned, const char *source);
extern DtStatement *dt_keyword_original_query(const Query *query, const char *source);

#endif
