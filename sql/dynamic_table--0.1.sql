\echo Use "CREATE EXTENSION dynamic_table" to load this file. \quit

CREATE SCHEMA dynamic_table;
GRANT USAGE ON SCHEMA dynamic_table TO PUBLIC;

/*
 * Derived state.  Nothing here is dumped: a definition travels in the arguments
 * of its table's guard trigger, and the rest is rebuilt from that.  The C code
 * finds rows by the first column of each primary key.
 */
CREATE SCHEMA dynamic_table_internal;

-- The analyzed query of each dynamic table.
CREATE TABLE dynamic_table_internal.bindings (
    relid oid PRIMARY KEY,
    anchor oid NOT NULL,            -- the trigger that carries the query's dependencies
    query text NOT NULL,
    text_is_stale boolean NOT NULL  -- the definition's text must be printed anew
);

-- What the rows of each dynamic table were computed from.
CREATE TABLE dynamic_table_internal.states (
    relid oid PRIMARY KEY,
    initialized boolean NOT NULL,
    data_timestamp timestamptz,
    fingerprint bigint NOT NULL,
    locator oid NOT NULL,
    incremental boolean NOT NULL,
    mode_reason text,
    rebuild_reason text,
    origin bigint NOT NULL          -- digest of the cluster and the versions
);

-- The relations that each dynamic table reads, also through views.
CREATE TABLE dynamic_table_internal.inputs (
    relid oid,
    input oid,
    PRIMARY KEY (relid, input)
);
CREATE INDEX inputs_by_input ON dynamic_table_internal.inputs (input);

-- The hidden tables that hold a query's intermediate results.
CREATE TABLE dynamic_table_internal.stages (
    relid oid,
    stage integer,
    storage oid NOT NULL,
    PRIMARY KEY (relid, stage)
);

-- One change log for each source.
CREATE TABLE dynamic_table_internal.logs (
    source oid,
    inherit boolean,                -- whether partitions and children are included
    log oid NOT NULL,
    columns smallint[] NOT NULL,
    revision bigint NOT NULL,       -- grows when the log is widened or pruned
    PRIMARY KEY (source, inherit)
);

-- Which dynamic table reads which log.
CREATE TABLE dynamic_table_internal.subscriptions (
    relid oid,
    log oid,
    source oid NOT NULL,
    inherit boolean NOT NULL,
    columns smallint[] NOT NULL,
    PRIMARY KEY (relid, log)
);
CREATE INDEX subscriptions_by_log ON dynamic_table_internal.subscriptions (log);

-- How far each dynamic table has read its logs.
CREATE TABLE dynamic_table_internal.positions (
    relid oid PRIMARY KEY,
    snapshot_xmin xid8 NOT NULL,
    snapshot_xmax xid8 NOT NULL,
    snapshot_xip xid8[] NOT NULL,
    own_xid xid8 NOT NULL,          -- the refresher's, judged by own_sequence alone
    own_sequence bigint NOT NULL,
    continuity bigint NOT NULL,     -- digest of the capture that fed the logs
    abandoned boolean NOT NULL      -- the logs no longer wait for it
);

-- A crash empties this table, as it does unlogged sources.
CREATE UNLOGGED TABLE dynamic_table_internal.crash_markers (
    relid oid PRIMARY KEY
);

CREATE TABLE dynamic_table_internal.history (
    relid oid,
    refresh_version bigint,
    state text NOT NULL,
    state_code text,
    state_message text,
    refresh_action text,
    action_reason text,
    refresh_trigger text NOT NULL,
    requested_by oid,
    data_timestamp timestamptz,
    refresh_start_time timestamptz NOT NULL,
    refresh_end_time timestamptz,
    completion_target timestamptz,
    rows_inserted bigint,
    rows_deleted bigint,
    PRIMARY KEY (relid, refresh_version)
);

/* Commands */

CREATE FUNCTION dynamic_table.execute(statements text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_execute';
COMMENT ON FUNCTION dynamic_table.execute(text) IS
    'run dynamic table statements through any driver';

CREATE FUNCTION dynamic_table.refresh(dynamic_table regclass, force_full boolean DEFAULT false)
    RETURNS text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_refresh';
COMMENT ON FUNCTION dynamic_table.refresh(regclass, boolean) IS
    'refresh a dynamic table and its upstream, and return the action taken';

CREATE FUNCTION dynamic_table.verify(dynamic_table regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_verify';
COMMENT ON FUNCTION dynamic_table.verify(regclass) IS
    'the number of rows by which a dynamic table differs from its query now';

CREATE FUNCTION dynamic_table.explain(dynamic_table regclass) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_explain';
COMMENT ON FUNCTION dynamic_table.explain(regclass) IS
    'how a dynamic table is refreshed';

CREATE FUNCTION dynamic_table.get_ddl(dynamic_table regclass) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_get_ddl';
COMMENT ON FUNCTION dynamic_table.get_ddl(regclass) IS
    'the statement that would create a dynamic table as it is';

CREATE FUNCTION dynamic_table.has_privilege(
    dynamic_table regclass, privilege text, role name DEFAULT CURRENT_USER) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'dt_sql_has_privilege';
COMMENT ON FUNCTION dynamic_table.has_privilege(regclass, text, name) IS
    'whether a role holds MONITOR, OPERATE or OWNERSHIP on a dynamic table';

/* Functions that dumps of dynamic tables name */

CREATE FUNCTION dynamic_table.guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_guard';
COMMENT ON FUNCTION dynamic_table.guard() IS
    'refuses writes to a dynamic table; its arguments hold the definition';

CREATE FUNCTION dynamic_table.row_hash(VARIADIC "any") RETURNS bigint
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_row_hash';
COMMENT ON FUNCTION dynamic_table.row_hash("any") IS
    'hash of the stored form of its arguments, by which a refresh finds rows';

/* Functions of compiled queries and internal triggers */

CREATE FUNCTION dynamic_table_internal.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_capture';

CREATE FUNCTION dynamic_table_internal.anchor() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE FUNCTION dynamic_table_internal.replica_guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_replica_guard';

CREATE FUNCTION dynamic_table_internal.refuse_read() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_refuse_read';

CREATE FUNCTION dynamic_table_internal.key_hash(VARIADIC "any") RETURNS bigint
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_key_hash';

CREATE FUNCTION dynamic_table_internal.tally_add(internal, numeric) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_add';
CREATE FUNCTION dynamic_table_internal.tally_combine(internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_combine';
CREATE FUNCTION dynamic_table_internal.tally_pack(internal) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_pack';
CREATE FUNCTION dynamic_table_internal.tally_unpack(bytea, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_unpack';
CREATE AGGREGATE dynamic_table_internal.tally(numeric) (
    SFUNC = dynamic_table_internal.tally_add,
    STYPE = internal,
    SSPACE = 256,
    FINALFUNC = dynamic_table_internal.tally_pack,
    COMBINEFUNC = dynamic_table_internal.tally_combine,
    SERIALFUNC = dynamic_table_internal.tally_pack,
    DESERIALFUNC = dynamic_table_internal.tally_unpack,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_internal.tally_of(count bigint, sum numeric) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_of';
CREATE FUNCTION dynamic_table_internal.tally_sum(bytea) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_sum';
CREATE FUNCTION dynamic_table_internal.tally_avg(bytea) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_avg';
CREATE FUNCTION dynamic_table_internal.tally_variance(
    "values" bytea, squares bytea, sample boolean, root boolean) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_tally_variance';
CREATE FUNCTION dynamic_table_internal.interval_part(interval, part bigint) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_interval_part';
CREATE FUNCTION dynamic_table_internal.interval_of(
    months numeric, days numeric, microseconds numeric) RETURNS interval
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_interval_of';

CREATE FUNCTION dynamic_table_internal.image(VARIADIC "any") RETURNS bytea
    LANGUAGE c IMMUTABLE LEAKPROOF PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_image';

CREATE FUNCTION dynamic_table_internal.first_of(anyelement, anyelement) RETURNS anyelement
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_first_of';
CREATE AGGREGATE dynamic_table_internal.any_value(anyelement) (
    SFUNC = dynamic_table_internal.first_of,
    STYPE = anyelement,
    COMBINEFUNC = dynamic_table_internal.first_of,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_internal.only_value(anyelement, one_of_many boolean) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_only_value';
CREATE FUNCTION dynamic_table_internal.in_slice(
    number bigint, rank bigint, "limit" bigint, "offset" bigint) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_in_slice';

/* Monitoring */

CREATE FUNCTION dynamic_table_internal.list_tables(
    OUT relid regclass,
    OUT target_lag text,
    OUT effective_lag interval,
    OUT lag interval,
    OUT refresh_mode text,
    OUT refresh_mode_reason text,
    OUT warehouse text,
    OUT scheduling_state text,
    OUT scheduling_reason text,
    OUT data_timestamp timestamptz,
    OUT definition text,
    OUT scheduler text,
    OUT configured_refresh_mode text,
    OUT initialize text,
    OUT initialization_warehouse text,
    OUT cluster_by text,
    OUT created_on timestamptz)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_list_tables';

CREATE VIEW dynamic_table.tables AS
SELECT t.relid, n.nspname AS schema_name, c.relname AS name,
       pg_get_userbyid(c.relowner) AS owner,
       t.target_lag, t.effective_lag, t.lag, t.refresh_mode, t.refresh_mode_reason, t.warehouse,
       t.scheduling_state, t.scheduling_reason, t.data_timestamp, t.definition,
       t.scheduler, t.configured_refresh_mode, t.initialize, t.initialization_warehouse,
       t.cluster_by, t.created_on
FROM dynamic_table_internal.list_tables() t
JOIN pg_class c ON c.oid = t.relid
JOIN pg_namespace n ON n.oid = c.relnamespace;
COMMENT ON VIEW dynamic_table.tables IS 'dynamic tables, their settings and their lag';

-- History rows that are only in shared memory: running refreshes and runs without a change.
CREATE FUNCTION dynamic_table_internal.recent_history()
    RETURNS SETOF dynamic_table_internal.history
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_recent_history';

-- Error messages can quote rows, so MONITOR is not enough to see them.  In a reason, one
-- follows a colon.
CREATE VIEW dynamic_table.refresh_history WITH (security_barrier) AS
SELECT h.relid::regclass, n.nspname AS schema_name, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified_name,
       h.refresh_version, h.state, h.state_code,
       CASE WHEN h.state <> 'FAILED' OR pg_has_role(c.relowner, 'USAGE') THEN h.state_message
            ELSE 'the error message is shown only to the table''s owner' END AS state_message,
       h.refresh_action,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN h.action_reason
            ELSE split_part(h.action_reason, ': ', 1) END AS action_reason,
       h.refresh_trigger, h.requested_by::regclass,
       h.data_timestamp, h.refresh_start_time, h.refresh_end_time,
       h.refresh_end_time - h.refresh_start_time AS duration,
       h.completion_target, h.rows_inserted, h.rows_deleted
FROM (SELECT * FROM dynamic_table_internal.history
      UNION ALL
      SELECT * FROM dynamic_table_internal.recent_history()) h
JOIN pg_class c ON c.oid = h.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE dynamic_table.has_privilege(h.relid, 'MONITOR');
COMMENT ON VIEW dynamic_table.refresh_history IS 'refreshes of dynamic tables, failures included';

GRANT SELECT ON dynamic_table.tables, dynamic_table.refresh_history TO PUBLIC;

/* Event triggers see DDL even in a backend that has not loaded the library. */

CREATE FUNCTION dynamic_table_internal.on_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_on_ddl';

CREATE EVENT TRIGGER dynamic_table_ddl_start ON ddl_command_start
    EXECUTE FUNCTION dynamic_table_internal.on_ddl();
CREATE EVENT TRIGGER dynamic_table_ddl_end ON ddl_command_end
    EXECUTE FUNCTION dynamic_table_internal.on_ddl();
CREATE EVENT TRIGGER dynamic_table_drop ON sql_drop
    EXECUTE FUNCTION dynamic_table_internal.on_ddl();
ALTER EVENT TRIGGER dynamic_table_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER dynamic_table_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER dynamic_table_drop ENABLE ALWAYS;

/* Every script ends with this call, which keeps the tables above out of publications. */

CREATE FUNCTION dynamic_table_internal.seal_catalogs() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_seal_catalogs';
SELECT dynamic_table_internal.seal_catalogs();
