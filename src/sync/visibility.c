/*
 * visibility.c
 *		Tell whether a role may see something else in a table's rows than it did before.
 *
 * A stream shows changes under today's policies, and not that the policies have changed.  So we
 * compile "TABLE name" as for a dynamic table of that role's, and take the plan's fingerprint.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/inspect.h"
#include "sync/visibility.h"

/* Any write gives a row another place or another xmin, and neither tells of its values. */
static uint64
digest_row_versions(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	TupleTableSlot *slot;
	TableScanDesc scan;
	uint64 digest = 0;

	if (!RELKIND_HAS_TABLE_AM(rel->rd_rel->relkind))
	{
		table_close(rel, NoLock);
		return 0;
	}
	slot = table_slot_create(rel, NULL);
	scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		Datum xmin = slot_getsysattr(slot, MinTransactionIdAttributeNumber, &(bool){false});

		CHECK_FOR_INTERRUPTS();
		digest += hash_bytes_extended((const uint8 *) &slot->tts_tid,
									  sizeof(ItemPointerData),
									  (uint64) relid << 32 | DatumGetTransactionId(xmin));
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
	return digest;
}

DtVisibility
dt_visibility_digest(Oid relid)
{
	DtVisibility visibility = {0};
	DtPlan *plan;

	if (check_enable_rls(relid, InvalidOid, false) != RLS_ENABLED)
		return visibility;
	plan = dt_compile(dt_sources_whole(relid), DT_MODE_AUTO);
	visibility.policies = plan->fingerprint;
	visibility.is_unstable = plan->untracked || plan->reads_clock || plan->has_unstable_mask;
	foreach_ptr(DtSource, source, plan->sources)
	{
		if (source->relid == relid)
		{
			visibility.is_unstable |= list_member_ptr(plan->indirect, source);
			continue;
		}
		foreach_oid(member, find_all_inheritors(source->relid, AccessShareLock, NULL))
			visibility.inputs += digest_row_versions(member);
	}
	return visibility;
}
