/*
 * dialect.h
 *		Hints that give PostgreSQL's form of Snowflake's SQL.
 */
#ifndef DT_BINDING_DIALECT_H
#define DT_BINDING_DIALECT_H

extern void dt_dialect_init(void);

/* An error context callback, for while a part of the definition in "source" is analyzed. */
extern void dt_dialect_callback(void *source);

#endif
