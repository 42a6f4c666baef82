/*
 * command.h
 *		A dynamic table statement, whichever way it came in.
 */
#ifndef DT_GRAMMAR_COMMAND_H
#define DT_GRAMMAR_COMMAND_H

#include "nodes/parsenodes.h"

#include "base/lexer.h"
#include "catalog/definition.h"
#include "snowflake/snowflake.h"

typedef enum DtCommandKind
{
	DT_COMMAND_CREATE,
	DT_COMMAND_SET, /* also UNSET */
	DT_COMMAND_SUSPEND,
	DT_COMMAND_RESUME,
	DT_COMMAND_RENAME,
	DT_COMMAND_SWAP,
	DT_COMMAND_REFRESH,
	DT_COMMAND_DROP,
	DT_COMMAND_GRANT,
	DT_COMMAND_REVOKE,
	DT_COMMAND_SHOW,
	DT_COMMAND_DESCRIBE
} DtCommandKind;

#define DT_NUM_COMMAND_KINDS (DT_COMMAND_DESCRIBE + 1)

/* What a command is about. */
typedef enum DtObjectKind
{
	DT_OBJECT_TABLE,
	DT_OBJECT_WAREHOUSE,
	DT_OBJECT_STREAM,
	DT_OBJECT_MASKING_POLICY,
	DT_OBJECT_ROW_ACCESS_POLICY
} DtObjectKind;

#define DT_NUM_OBJECT_KINDS (DT_OBJECT_ROW_ACCESS_POLICY + 1)

typedef struct DtColumn
{
	char *name;
	TypeName *type; /* NULL takes the query's */
	bool not_null;
	char *comment;
	int location;
} DtColumn;

/* The filters of SHOW; NULL or -1 where not given. */
typedef struct DtShowFilter
{
	char *like;
	char *schema;
	char *starts_with;
	int64 limit;
} DtShowFilter;

typedef struct DtCommand
{
	DtCommandKind kind;
	DtDialect dialect;	 /* of the query and the predicates */
	const char *source;	 /* the text that all locations point into */
	List *names;		 /* RangeVars; several only for REFRESH, SWAP, DROP and GRANT */
	bool missing_ok;	 /* IF EXISTS */
	DtObjectKind object; /* for a warehouse the names are Strings, and RENAME has two */

	/*
	 * CREATE and SET: DefElems with lower-case names and String values, not yet
	 * checked.  A NULL value unsets the option.
	 */
	List *options;
	List *policy_changes; /* DtPolicyChanges */
	List *expectations;	  /* DtExpectations to add, with only the text of their conditions */
	char *dropped_expectation;
	bool expectation_missing_ok;

	/* CREATE */
	bool or_replace;
	bool or_alter;
	bool if_not_exists;
	bool is_iceberg;			   /* it said DYNAMIC ICEBERG TABLE */
	List *columns;				   /* DtColumns */
	Query *query;				   /* analyzed, not rewritten */
	char *query_text;			   /* as typed */
	DtSnowflakeQuery *translation; /* if the query was Snowflake's; its locations are in that */
	List *storage_options;		   /* DefElems for CREATE TABLE ... WITH */
	char *tablespace;
	RangeVar *original; /* for CLONE, in place of the columns and the query */
	bool copy_grants;
	bool on_dynamic_table; /* CREATE STREAM said so of its table */
	bool top_level;		   /* it came from the client, and not from a function */

	/* CREATE STREAM.  It takes the position of "original", and without a table all else too. */
	RangeVar *on_table;

	/* GRANT and REVOKE */
	List *schemas;	  /* Strings, for ALL ... IN SCHEMA */
	List *privileges; /* DtPrivileges */
	GrantStmt *grant; /* the grantees, and PostgreSQL's own privileges if there are any */

	RangeVar *new_name;	   /* RENAME */
	bool force_full;	   /* REFRESH */
	DropBehavior behavior; /* DROP */
	DtShowFilter filter;   /* SHOW */

	struct DtPolicyText *policy; /* for a statement on a policy */
} DtCommand;

/* An empty command, in the current memory context.  "source" is not copied. */
extern DtCommand *dt_command_make(const char *source);

/* Adds an option under its canonical name.  A NULL value unsets it. */
extern void dt_command_add_option(DtCommand *command, const char *name, const char *value,
								  int location);

/* NULL unless the command sets or unsets the option. */
extern const DefElem *dt_command_option(const DtCommand *command, const char *name);

/* NULL unless it sets it. */
extern char *dt_command_value(const DtCommand *command, const char *name);

/* Sets the command's dialect to that of its DIALECT option, if it has one. */
extern void dt_command_choose_dialect(DtCommand *command);

/* Sets it to that of an existing table, which the option may only repeat. */
extern void dt_command_keep_dialect(DtCommand *command, DtDialect dialect);

/* Parses the tokens from "first" to "last" as Snowflake's query, for the command's columns. */
extern void dt_command_parse_snowflake(DtCommand *command, const DtStatement *statement, int first,
									   int last);

/* Gives the command its analyzed query, typed as the tokens from "first" to "last". */
extern void dt_command_set_query(DtCommand *command, Query *query, const DtStatement *statement,
								 int first, int last);

/* Reports that something is not supported for dynamic tables.  "hint" may be NULL. */
extern void dt_command_refuse(const DtCommand *command, int location, const char *name,
							  const char *hint);

#endif
