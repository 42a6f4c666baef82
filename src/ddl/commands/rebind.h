/*
 * rebind.h
 *		Bind a table's query again at once, where DDL has unbound it.
 */
#ifndef DT_COMMANDS_REBIND_H
#define DT_COMMANDS_REBIND_H

/* Does nothing if it is bound, or cannot be. */
extern void dt_rebind_table(Oid relid);

/* Likewise for all that name "source", with a warning for each that no longer binds. */
extern void dt_rebind_dependents(Oid source);

#endif
