"""Random statements that change a table and never fail."""

from fuzz.schemas import KEYS, MOVING_BOUND, TYPES, value


def insert(c, table, count=None):
    def row(c):
        values = [str(c.pick(*KEYS)), *(value(c, TYPES[name]) for name in table.columns[1:])]
        return f"({', '.join(values)})"

    rows = [row(c), *map(row, c.parts("row", (count or c.pick(1, 2, 3)) - 1))]
    return (
        f"INSERT INTO {(c / 'target').pick(*table.targets)} ({', '.join(table.columns)})"
        f" VALUES {', '.join(rows)}" + " ON CONFLICT DO NOTHING" * table.keyed
    )


def some_rows(c):
    key = c.pick(*KEYS)
    return c.pick(f"k = {key}", f"k % 4 = {key % 4}", f"k % 3 = {key % 3}", f"a = {key % 4}")


def update(c, table):
    columns = c.some(table.columns[1:], c.pick(1, 2, 3))
    assignments = {name: value(c, TYPES[name]) for name in columns}
    if c.chance(0.4):
        assignments["a"] = c.pick("(a + 1) % 4", "b", "a", value(c, "int"))
    listed = ", ".join(f"{name} = {new}" for name, new in assignments.items())
    return f"UPDATE {table.name} SET {listed} WHERE {some_rows(c)}"


def change_key(c, table):
    old, new = c.some(KEYS, 2)
    free = f" AND NOT EXISTS (SELECT FROM {table.name} WHERE k = {new})"
    return f"UPDATE {table.name} SET k = {new} WHERE k = {old}" + free * table.keyed


def duplicate(c, table):
    if table.keyed:
        return insert(c, table)
    return f"INSERT INTO {table.name} SELECT * FROM {table.name} WHERE k = {c.pick(*KEYS)}"


def delete(c, table):
    return f"DELETE FROM {table.name} WHERE {some_rows(c)}"


def delete_one(c, table):
    """Can take one of two identical rows."""
    end = c.pick("min", "max")
    return f"DELETE FROM {table.name} WHERE ctid = (SELECT {end}(ctid) FROM {table.name})"


def delete_all(_, table):
    return f"DELETE FROM {table.name}"


def truncate(_, table):
    return f"TRUNCATE {table.name}"


def move_member(c, table):
    """DDL that takes rows from a partition or child, or brings them.  It leaves the same tables."""
    name = table.name
    if table.kind == "partitioned":
        member = f"{name}_moving"
        leave = f"ALTER TABLE {name} DETACH PARTITION {member}"
        join = f"ALTER TABLE {name} ATTACH PARTITION {member} {MOVING_BOUND}"
        create = f"CREATE TABLE {member} PARTITION OF {name} {MOVING_BOUND}"
    else:
        member = f"{name}_child"
        leave = f"ALTER TABLE {member} NO INHERIT {name}"
        join = f"ALTER TABLE {member} INHERIT {name}"
        create = f"CREATE TABLE {member} (extra int) INHERITS ({name})"
    emptied = c.pick(member, f"{name}_rest") if table.kind == "partitioned" else member
    copy = (
        f"CREATE TABLE copy (LIKE {member} INCLUDING GENERATED INCLUDING CONSTRAINTS);"
        f" INSERT INTO copy ({', '.join(table.columns)})"
        f" SELECT {', '.join(table.columns)} FROM {member} WHERE NOT ({some_rows(c)})"
    )
    return c.pick(
        f"DROP TABLE {member}; {create}",
        # In a subtransaction, or a table that this transaction made would be emptied in place.
        f"DO $$ BEGIN TRUNCATE {emptied}; EXCEPTION WHEN OTHERS THEN RAISE; END $$",
        f"{leave}; DELETE FROM {member} WHERE {some_rows(c)}; {join}",
        f"{leave}; UPDATE {member} SET b = 1; DROP TABLE {member}; {create}",
        f"{copy}; DROP TABLE {member}; ALTER TABLE copy RENAME TO {member}; {join}",
    )


WRITES = {
    insert: 48,
    update: 48,
    change_key: 14,
    duplicate: 12,
    delete: 20,
    delete_one: 12,
    delete_all: 2,
    truncate: 1,
}


def write(c, tables):
    table = c.pick(*tables)
    if table.kind in ("partitioned", "inherited") and (c / "moves").maybe(0.2):
        return move_member(c / "move", table)
    return c.weighted(WRITES)(c / "write", table)
