"""Every SQL example in the manual runs as written.

A page's SQL blocks and <!-- given: ... --> comments run through psql, in order, in one new
database. A text block right after one is its output, messages included; one without may print
anything but an error.
"""

import re
import subprocess

import pytest

import client
import manual
from scheduling import create_cron_server, has_cron, wait_for_rows

NOISE = re.compile(r"\s*|\(\d+ rows?\)")
SEPARATOR = "-- end of example --"

# These have tests of their own: below, in test_citus.py, and for dbt in test_dbt_upstream.py.
SPECIAL = {"scheduling", "citus", "dbt", "scaling", "streams"}
PAGES = [name for name in manual.PAGES if manual.examples(name) and name not in SPECIAL]


def lines(text):
    return [line.rstrip() for line in text.splitlines() if not NOISE.fullmatch(line)]


def run(server, dbname, examples):
    assert examples
    done = subprocess.run(
        ["psql", "--no-psqlrc", "--quiet"],
        input="".join(f"{sql}\n\\echo '{SEPARATOR}'\n" for sql, _ in examples),
        env=server.environment(dbname),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    )
    outputs = done.stdout.split(SEPARATOR)[:-1]
    for (sql, shown), output in zip(examples, outputs, strict=True):
        if shown:
            assert lines(output) == lines(shown), sql
        else:
            assert "ERROR:" not in output, sql


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_example_is_passed_over(page):
    fences = re.findall(r"^\s*```\s*\w*sql", manual.text(page), re.MULTILINE | re.IGNORECASE)
    assert len(fences) + manual.text(page).count("\n<!-- given:") == len(manual.examples(page))


@pytest.mark.parametrize("page", PAGES)
def test_examples(server, db, page):
    examples = manual.examples(page)
    if any("CREATE EXTENSION dynamic_table" in sql for sql, _ in examples):
        db.execute("DROP EXTENSION dynamic_table")
    run(server, db.info.dbname, examples)


def test_scheduling(installation):
    if not has_cron(installation):
        pytest.skip("pg_cron is not installed")
    with create_cron_server(installation) as server:
        extension = ("CREATE EXTENSION dynamic_table;", "")
        run(server, "postgres", [extension, *manual.examples("scheduling")])


def test_streams(installation):
    """Also has pg_cron run the page's job, at a restart in place of the next minute."""
    if not has_cron(installation):
        pytest.skip("pg_cron is not installed")
    with create_cron_server(installation) as server:
        extension = ("CREATE EXTENSION dynamic_table;", "")
        run(server, "postgres", [extension, *manual.examples("streams")])
        with client.connect(server) as db:
            db.execute("SELECT cron.alter_job(jobid, '@reboot') FROM cron.job; CALL copy_orders()")
            db.execute("""
                UPDATE orders SET status = 'sent' WHERE id = 1; DELETE FROM orders WHERE id = 3;
                INSERT INTO orders VALUES (4, 'new')""")
        server.restart()
        with client.connect(server) as db:
            wait_for_rows(db, "TABLE orders_copy ORDER BY id", [(1, "sent"), (4, "new")])
            check_outbox(server, db)


def check_outbox(server, db):
    """The sender fails on its third batch, which must stay in the stream."""
    [code] = re.findall(r"^```python\n(.*?)^```", manual.text("streams"), re.DOTALL | re.MULTILINE)
    names, batches = {}, []
    exec(code, names)

    def publish(messages):
        if len(batches) == 2:
            raise ConnectionError
        batches.append(sorted((each["id"], each["metadata$action"]) for each in messages))
        db.execute("INSERT INTO orders VALUES (%s)", [10 + len(batches)])

    with (
        client.connect(server) as listener,
        client.connect(server) as sender,
        pytest.raises(ConnectionError),
    ):
        names["send_changes"](listener, sender, publish)
    assert batches == [
        [(1, "DELETE"), (1, "INSERT"), (3, "DELETE"), (4, "INSERT")],
        [(11, "INSERT")],
    ]
    assert db.rows("SELECT id FROM to_send") == [(12,)]


def test_scaling(new_server, server, db):
    """Two servers are the primary and its subscriber, and then the shards."""
    first, second = new_server({"wal_level": "logical"}), new_server()
    alone, publish, (subscribe, _), shard, (coordinate, _) = manual.examples("scaling")
    subscribe = subscribe.replace("'host=primary dbname=shop'", f"$${first.conninfo()}$$")
    run(first, "postgres", [alone, publish, ("INSERT INTO orders VALUES (1, 7, 10);", "")])
    run(second, "postgres", [(subscribe, "")])
    with client.connect(second) as subscriber:
        wait_for_rows(subscriber, "TABLE totals", [(7, 10)])

    for number, each in enumerate([first, second], 1):
        client.create_database(each, "shop").close()
        run(each, "shop", [shard])
        coordinate = coordinate.replace(f"'shard-{number}'", f"'{each.folder}'")
    run(server, db.info.dbname, [(coordinate, "")])
    run(first, "shop", [("INSERT INTO orders VALUES (1, 7, 10);", "")])
    run(second, "shop", [("INSERT INTO orders VALUES (3, 7, 5);", "")])
    wait_for_rows(db, "TABLE totals", [(7, 15)])
    db.execute("DROP TABLE totals")
