"""Keeps Apache Iceberg tables and PostgreSQL tables in step, for the dynamic_table extension."""
