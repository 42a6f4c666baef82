/*
 * rebind.h
 *		Bind a table's query again at once, where DDL has unbound it.
 */
#ifndef DT_COMMANDS_REBIND_H
#define DT_COMMANDS_REBIND_H

/*
 * Also gives its columns the types that the query now has.  Waits for the table's refresh
 * lock and for its sources, and binds as its owner.  Does nothing if the query is invalid.
 */
extern void dt_rebind_table(Oid relid);

/*
 * Likewise for all unbound ones that name "source", with a warning for each that no
 * longer binds.  Leaves to its next refresh any table whose other sources are busy.
 */
extern void dt_rebind_dependents(Oid source);

#endif
