/*
 * once_record.c
 *		Describe the rows that have values computed once, in a form that outlasts their types.
 *
 * Stored images are good for one type in one cluster.  What a value prints as
 * under fixed settings is good anywhere.  Dumps hold these digests, so the way in
 * which they are made must never change.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "common/sha2.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/settings.h"
#include "refresh/delta/once_record.h"

/* NULL for a NULL. */
static char **
print_columns(TupleDesc desc, Datum *values, bool *nulls)
{
	char **texts = palloc0(desc->natts * sizeof(char *));

	for (int i = 0; i < desc->natts; i++)
	{
		Oid output;
		bool is_varlena;

		if (nulls[i] || TupleDescAttr(desc, i)->attisdropped)
			continue;
		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &output, &is_varlena);
		texts[i] = OidOutputFunctionCall(output, values[i]);
	}
	return texts;
}

/* A dump may be restored into a database with another encoding. */
static char *
in_utf8(char *string)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return string;
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

static char *
digest_columns(char **texts, List *attnums)
{
	char *hex = palloc0(PG_SHA256_DIGEST_STRING_LENGTH);
	StringInfoData all;
	bytea *digest;
	ListCell *cell;

	initStringInfo(&all);
	appendStringInfoSpaces(&all, VARHDRSZ);
	foreach(cell, attnums)
	{
		char *text = texts[lfirst_int(cell) - 1];

		if (text != NULL)
			appendStringInfo(&all, "=%s", in_utf8(text));
		appendStringInfoChar(&all, '\0');
	}
	SET_VARSIZE(all.data, all.len);
	digest = DatumGetByteaP(DirectFunctionCall1(sha256_bytea, PointerGetDatum(all.data)));
	hex_encode(VARDATA(digest), PG_SHA256_DIGEST_LENGTH, hex);
	return hex;
}

static char *
print_array(char **texts, List *attnums)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, attnums)
	{
		char *text = texts[lfirst_int(cell) - 1];

		accumArrayResult(array,
						 text != NULL ? CStringGetTextDatum(text) : (Datum) 0,
						 text == NULL,
						 TEXTOID,
						 CurrentMemoryContext);
	}
	return OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(array, CurrentMemoryContext));
}

DtOnceRecord
dt_once_record_make(const DtOnceLayout *layout, TupleDesc desc, Datum *values, bool *nulls)
{
	char **texts = print_columns(desc, values, nulls);

	return (DtOnceRecord){digest_columns(texts, layout->outputs),
						  digest_columns(texts, layout->inputs),
						  print_array(texts, layout->values)};
}

void
dt_once_record_read_values(const char *printed, const DtOnceLayout *layout, TupleDesc desc,
						   Datum *values, bool *nulls)
{
	Datum array = OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, printed), TEXTOID, -1);
	Datum *texts;
	bool *absent;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array),
					  TEXTOID,
					  -1,
					  false,
					  TYPALIGN_INT,
					  &texts,
					  &absent,
					  &count);
	if (count != list_length(layout->values))
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("saved values do not match the columns that are computed once"));
	for (int i = 0; i < count; i++)
	{
		int column = list_nth_int(layout->values, i) - 1;
		Form_pg_attribute attribute = TupleDescAttr(desc, column);
		Oid input;
		Oid parameter;

		getTypeInputInfo(attribute->atttypid, &input, &parameter);
		nulls[column] = absent[i];
		if (!absent[i])
			values[column] = OidInputFunctionCall(input,
												  TextDatumGetCString(texts[i]),
												  parameter,
												  attribute->atttypmod);
	}
}

void
dt_once_record_stage(Oid storage, const DtOnceLayout *layout, DtOnceRecordFunction receive,
					 void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stage row", ALLOCSET_DEFAULT_SIZES);
	Relation rel = table_open(storage, NoLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	DtSavedUser user;

	dt_settings_enter_canonical(&user);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);
		DtOnceRecord record;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		record =
			dt_once_record_make(layout, RelationGetDescr(rel), slot->tts_values, slot->tts_isnull);
		receive(&record, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	dt_settings_leave(&user);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
	MemoryContextDelete(row_context);
}
