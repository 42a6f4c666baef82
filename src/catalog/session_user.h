/*
 * session_user.h
 *		Make a table's owner the session's user for a while.
 */
#ifndef DT_CATALOG_SESSION_USER_H
#define DT_CATALOG_SESSION_USER_H

/*
 * As if "user" had logged in and set no role; the current user stays as it is.  This lasts
 * until dt_session_user_leave() is given the present GUC level, or until an abort.
 */
extern void dt_session_user_enter(Oid user, int guc_level);
extern void dt_session_user_leave(int guc_level);

#endif
