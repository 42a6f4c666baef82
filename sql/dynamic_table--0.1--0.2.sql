\echo Use "ALTER EXTENSION dynamic_table UPDATE" to load this file. \quit

SELECT dynamic_table_internal.seal_catalogs();
