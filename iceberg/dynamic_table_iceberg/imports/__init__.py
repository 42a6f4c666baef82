"""Keeps mirrors of Iceberg tables."""

from .sync import create, sync_table, unregister

__all__ = ["create", "sync_table", "unregister"]
