\echo Use "ALTER EXTENSION dynamic_table UPDATE" to load this file. \quit

/*
 * The server may still be running the library of 0.1, and CREATE FUNCTION looks for the symbol.
 * So a new C function names dt_sql_anchor here, and gets its own, dt_sql_NAME, at the end.
 *
 * To be written, a catalog is made a table for a moment.  Setting relrewrite meanwhile keeps its
 * rows out of logical replication, whose subscribers would stop at them.
 */

/*
 * In 0.1, REFRESH MATERIALIZED VIEW ... WITH NO DATA could empty a catalog.  Every table is rebuilt
 * after an update anyway, so all that it needs back is a state like that of a restored one.
 * Stages and logs stay as they are: a refresh replaces one that is not populated.
 */
DO $$
DECLARE
    states regclass := 'dynamic_table_internal.states';
    known oid[];
    orphan regclass;
BEGIN
    UPDATE pg_class SET relispopulated = true
    WHERE relnamespace = 'dynamic_table_internal'::regnamespace AND NOT relispopulated
      AND relname !~ '^dt_';
    IF NOT FOUND THEN
        RETURN;
    END IF;

    known := ARRAY(SELECT relid FROM dynamic_table_internal.states);
    UPDATE pg_class SET relkind = 'r', relrewrite = oid WHERE oid = states;
    INSERT INTO dynamic_table_internal.states
        (relid, initialized, fingerprint, locator, incremental, origin)
    SELECT tgrelid, pg_relation_size(tgrelid) > 0, 0, 0, false, 1
    FROM pg_trigger
    WHERE tgfoid = 'dynamic_table.guard'::regproc AND tgrelid <> ALL (known);
    UPDATE pg_class SET relkind = 'm', relrewrite = 0 WHERE oid = states;

    -- Nothing would ever prune a log that has lost its entry.  Its triggers go with it.
    FOR orphan IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'dynamic_table_internal'::regnamespace AND relkind = 'm'
          AND relname ~ '^dt_'
        EXCEPT SELECT log FROM dynamic_table_internal.logs
        EXCEPT SELECT storage FROM dynamic_table_internal.stages
    LOOP
        EXECUTE format('ALTER EXTENSION dynamic_table DROP MATERIALIZED VIEW %s', orphan);
        EXECUTE format('DROP MATERIALIZED VIEW %s CASCADE', orphan);
    END LOOP;
END $$;

-- The states get two more columns, and the views that read them are bound to the new catalog.
ALTER MATERIALIZED VIEW dynamic_table_internal.states RENAME TO old_states;
DROP INDEX dynamic_table_internal.states_pkey;
CREATE MATERIALIZED VIEW dynamic_table_internal.states AS SELECT
    NULL::oid AS relid,
    NULL::boolean AS initialized,
    NULL::timestamptz AS data_timestamp,        -- nullable
    NULL::timestamptz AS frozen_as_of,          -- the current time for IMMUTABLE WHERE; nullable
    NULL::bigint AS fingerprint,
    NULL::oid AS locator,
    NULL::boolean AS incremental,
    NULL::text AS mode_reason,                  -- nullable
    NULL::text AS rebuild_reason,               -- nullable
    NULL::bigint AS origin,                     -- digest of the cluster and the versions
    NULL::smallint[] AS key,                    -- the columns that identify a row; nullable
    NULL::bytea AS position                     -- how far it has read its logs; nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE UNIQUE INDEX states_pkey ON dynamic_table_internal.states (relid);
UPDATE pg_class SET relkind = 'r', relrewrite = oid, relispopulated = true
WHERE oid = 'dynamic_table_internal.states'::regclass;
INSERT INTO dynamic_table_internal.states SELECT *, NULL, NULL FROM dynamic_table_internal.old_states;
UPDATE pg_class SET relkind = 'm', relrewrite = 0 WHERE oid = 'dynamic_table_internal.states'::regclass;
DO $$
DECLARE
    reader record;
BEGIN
    FOR reader IN
        SELECT oid::regclass AS name, pg_get_viewdef(oid) AS query,
               coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', '') AS options
        FROM pg_class
        WHERE oid IN ('dynamic_table_internal.relations'::regclass, 'dynamic_table.violations'::regclass)
    LOOP
        EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', reader.name, reader.options,
                       replace(reader.query, 'old_states', 'states'));
    END LOOP;
END $$;
DROP MATERIALIZED VIEW dynamic_table_internal.old_states;

-- No position outlasts an update.
DROP MATERIALIZED VIEW dynamic_table_internal.positions;

DROP INDEX dynamic_table_internal.subscriptions_by_log;
CREATE INDEX subscriptions_by_log ON dynamic_table_internal.subscriptions (log, relid);

-- See src/catalog/populated.c.
UPDATE pg_class SET relispopulated = false
WHERE oid IN (SELECT relid FROM dynamic_table_internal.states WHERE NOT initialized);

-- What a definition, being public, must not hold.  Dumps get it through dynamic_table.private_data.
CREATE MATERIALIZED VIEW dynamic_table_internal.private AS SELECT
    NULL::oid AS relid,
    NULL::text AS key,
    NULL::text AS value
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX private_by_table ON dynamic_table_internal.private (relid);
UPDATE pg_class SET relispopulated = true WHERE oid = 'dynamic_table_internal.private'::regclass;

-- Refreshed in place of the others by a backend that has only just loaded the library.
CREATE MATERIALIZED VIEW dynamic_table_internal.nothing AS SELECT 1 AS nothing WHERE false;

-- Always empty; see src/ddl/dump.c.  Being unlogged keeps it out of publications.
CREATE UNLOGGED TABLE dynamic_table.private_data (
    schema_name text, name text, key text, value text, CONSTRAINT stays_empty CHECK (false));
GRANT SELECT, INSERT ON dynamic_table.private_data TO PUBLIC;
COMMENT ON TABLE dynamic_table.private_data IS
    'carries what is private to dynamic tables through a dump';

CREATE FUNCTION dynamic_table.dump_private_data() RETURNS SETOF dynamic_table.private_data
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.dump_private_data() IS
    'the rows that a dump gives for private_data';
SELECT pg_extension_config_dump(
    'dynamic_table.private_data', 'UNION ALL SELECT * FROM dynamic_table.dump_private_data()');

CREATE FUNCTION dynamic_table_internal.restore_private_data() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE TRIGGER restore BEFORE INSERT ON dynamic_table.private_data
    FOR EACH ROW EXECUTE FUNCTION dynamic_table_internal.restore_private_data();
ALTER TABLE dynamic_table.private_data ENABLE ALWAYS TRIGGER restore;

CREATE FUNCTION dynamic_table.to_interval(text) RETURNS interval
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.to_interval(text) IS
    'read an interval as TARGET_LAG does, refusing what a cast would misread';

CREATE OR REPLACE FUNCTION dynamic_table.target_lag_is(
    table_name text, lag text, description text DEFAULT NULL)
    RETURNS text LANGUAGE sql
    RETURN dynamic_table_internal.tap_result(
        coalesce(description, format('Dynamic table %s should have target lag %s',
                                     table_name, coalesce(lag, 'NULL'))),
        coalesce(dynamic_table_internal.tap_absence(table_name), (
            SELECT format(E'        have: %s\n        want: %s',
                          coalesce(t.target_lag, 'NULL'), coalesce(target_lag_is.lag, 'NULL'))
            FROM dynamic_table.tables t
            WHERE t.relid = to_regclass(table_name)
              AND (t.target_lag IS NULL, dynamic_table_internal.lag_value(t.target_lag))
                  IS DISTINCT FROM
                  (target_lag_is.lag IS NULL,
                   CASE WHEN upper(target_lag_is.lag) <> 'DOWNSTREAM'
                        THEN dynamic_table.to_interval(target_lag_is.lag) END))));

UPDATE pg_proc SET prosrc = 'dt_sql_' || proname
WHERE probin = 'MODULE_PATHNAME' AND prosrc = 'dt_sql_anchor';

DROP FUNCTION dynamic_table_internal.seal_catalogs();
