"""Random statements that change a table and never fail."""

from fuzz.schemas import KEYS, TYPES, value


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
    return c.weighted(WRITES)(c / "write", table)
