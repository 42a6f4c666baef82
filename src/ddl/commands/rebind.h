/*
 * rebind.h
 *		Bind a table's query again at once, where DDL has unbound it.
 */
#ifndef DT_COMMANDS_REBIND_H
#define DT_COMMANDS_REBIND_H

/* Also gives its columns the types that the query now has.  Does nothing if it cannot. */
extern void dt_rebind_table(Oid relid);

/* Likewise for all unbound ones that name "source", with a warning for each that no longer binds.
 */
extern void dt_rebind_dependents(Oid source);

#endif
