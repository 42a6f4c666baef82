/*
 * make_way.h
 *		End a scheduler whose database is to be dropped, renamed, moved or copied.
 */
#ifndef DT_SCHEDULER_MAKE_WAY_H
#define DT_SCHEDULER_MAKE_WAY_H

#include "nodes/nodes.h"

/* Call it before any utility statement.  Returns whether that may change the set of databases. */
extern bool dt_make_way(Node *statement);

#endif
