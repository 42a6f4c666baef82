/*
 * dump_session.h
 *		Tell a session that writes or replays a dump, by the settings that those need.
 *
 * Unlike application_name, these do not follow the client's environment.  Anyone can
 * set them, so they must give no privilege.
 */
#ifndef DT_BASE_DUMP_SESSION_H
#define DT_BASE_DUMP_SESSION_H

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/guc.h"

static inline bool
dt_session_writes_dump(void)
{
	return namespace_search_path[0] == '\0' && XactReadOnly && IsolationUsesXactSnapshot();
}

static inline bool
dt_session_replays_dump(void)
{
	return namespace_search_path[0] == '\0' && !check_function_bodies;
}

#endif
