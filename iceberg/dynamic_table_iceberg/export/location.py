"""Decides where a new Iceberg table's files go.

The dynamic table's owner chooses its name and BASE_LOCATION, but it is our role that writes there.
"""

import re
from urllib.parse import urlparse

from pyiceberg.catalog import Catalog

from ..errors import Error
from ..registry import Sync

# A URI's path ends at the first three, and control characters are dropped from it.
UNUSABLE = r"[?#;\\\x00-\x1f]"
UNUSABLE_IN_NAME = re.compile(rf"{UNUSABLE}|/|^\.")


def choose_location(catalog: Catalog, sync: Sync) -> str | None:
    """None leaves it to the catalog."""
    location = sync.base_location
    if location is None:
        # Catalogs put names into paths as they are.
        names = [sync.schema_name, sync.name]
        escaped = [UNUSABLE_IN_NAME.sub(lambda m: f"%{ord(m[0]):02X}", name) for name in names]
        return None if escaped == names else _under_warehouse(catalog, "/".join(escaped))

    if found := re.search(UNUSABLE, location):
        raise Error(f"BASE_LOCATION cannot contain {found[0]!r}")
    location = _as_uri(location)
    if not urlparse(location).scheme:
        location = _under_warehouse(catalog, location)
    if not sync.trusts_owner and not _is_under_warehouse(catalog, location):
        raise Error(
            f'BASE_LOCATION "{sync.base_location}" is outside the catalog\'s warehouse',
            "Set it to a relative path, or run the first sync as the table's owner.",
        )
    return location


def _as_uri(location: str) -> str:
    """Some readers take no bare path."""
    return f"file://{location}" if location.startswith("/") else location


def _warehouse(catalog: Catalog) -> str | None:
    """Some catalogs have a name or an ARN there, and not a path."""
    warehouse = _as_uri(str(catalog.properties.get("warehouse", "")))
    return warehouse.rstrip("/") + "/" if ":/" in warehouse else None


def _under_warehouse(catalog: Catalog, path: str) -> str:
    warehouse = _warehouse(catalog)
    if warehouse is None:
        raise Error(
            f'catalog "{catalog.name}" has no warehouse path for "{path}" to be under',
            "Set BASE_LOCATION to a full URI.",
        )
    return warehouse + path


def _is_under_warehouse(catalog: Catalog, location: str) -> bool:
    warehouse = _warehouse(catalog)
    return (
        warehouse is not None
        and location.startswith(warehouse)
        and ".." not in location.removeprefix(warehouse).split("/")
    )
