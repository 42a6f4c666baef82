/*
 * dialect.h
 *		Hints that give PostgreSQL's form of Snowflake's SQL.
 */
#ifndef DT_BINDING_DIALECT_H
#define DT_BINDING_DIALECT_H

/* Installs the hook that adds hints to errors raised before any of ours sees the statement. */
extern void dt_dialect_init(void);

/* An error context callback, for while a part of the definition in "source" is analyzed. */
extern void dt_dialect_callback(void *source);

#endif
