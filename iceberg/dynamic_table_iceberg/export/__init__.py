"""Publishes dynamic tables as Iceberg tables."""

from .sync import sync_table

__all__ = ["sync_table"]
