/*
 * check.h
 *		The checks that changes agree with what they are applied to.
 */
#ifndef DT_ROWS_CHECK_H
#define DT_ROWS_CHECK_H

/* Internal: the refresh catches it and rebuilds the table. */
#define DT_ERRCODE_CHECK_FAILED MAKE_SQLSTATE('X', 'X', 'D', 'T', '1')

/* "failure" is a sentence. */
#define dt_check(condition, failure)                                                               \
	do                                                                                             \
	{                                                                                              \
		if (unlikely(!(condition)))                                                                \
			ereport(ERROR, errcode(DT_ERRCODE_CHECK_FAILED), errmsg_internal("%s", failure));      \
	} while (0)

#endif
