/*
 * attempt.c
 *		Run a function so that its failure undoes only its own work.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "base/attempt.h"

static ErrorData *
run(void (*function)(void *arg), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	/* A subtransaction cannot have a child while it has invalidations to process. */
	CommandCounterIncrement();
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		function(arg);
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
dt_attempt(void (*function)(void *arg), void *arg)
{
	return run(function, arg, true);
}

ErrorData *
dt_attempt_without_effect(void (*function)(void *arg), void *arg)
{
	return run(function, arg, false);
}

void
dt_attempt_and_undo(void (*function)(void *arg), void *arg)
{
	ErrorData *error = run(function, arg, false);

	if (error != NULL)
		ReThrowError(error);
}

/* A cancel, a deadlock, a lock timeout, a full disk or a bug says nothing about the work. */
bool
dt_attempt_is_transient(ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_INTERNAL_ERROR ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

ErrorData *
dt_attempt_unless_transient(void (*function)(void *arg), void *arg)
{
	ErrorData *error = dt_attempt(function, arg);

	if (error != NULL && dt_attempt_is_transient(error))
		ReThrowError(error);
	return error;
}
