"""The command's output and exit status, its installation, and tables on an object store."""

import re
import shutil
import subprocess
import sys

import pytest

from dynamic_table_iceberg import progress
from lake import PACKAGE
from mirrors import append, create, imported, mirror, mirrored, sync


def test_mistakes(lake, db, tmp_path):
    assert "exit status" in lake.run("--help")
    assert "usage" in lake.run(status=2)
    assert "not a positive number" in lake.run("sync", "--interval", "nan", status=2)
    assert "failed" in lake.run("--dsn", f"host={tmp_path}", "status", status=3)
    assert "CREATE EXTENSION" in lake.run("sync", "--dsn", "dbname=template1", status=3)

    imported(lake, (1, "a"))
    for arguments, message in [
        ("nowhere raw.sales t", 'could not open catalog "nowhere"'),
        ("lake raw.missing t", 'table "raw.missing" does not exist'),
        ("lake sales t", "lacks a namespace"),
        ("lake raw.sales sales", 'relation "sales" already exists'),
        ("lake raw.sales missing.t", 'schema "missing" does not exist'),
        ("lake raw.sales t;t", "not a valid identifier"),
        ("lake raw.sales pg_temp.t", "cannot be a mirror"),
    ]:
        output = lake.run("import", "--catalog", *arguments.split(), status=1)
        assert message in output
        assert "Traceback" not in output
    assert "Traceback" in lake.run("unregister", "missing", "--verbose", status=1)


def test_one_failure_stops_nothing_else(lake, db, monkeypatch):
    assert lake.run("status") == "Nothing is imported or exported.\n"
    create(lake, name="raw.broken")
    mirror(lake, "broken")
    table = imported(lake, (1, "a"))
    lake.catalog.drop_table("raw.broken")
    append(table, (2, "b"))
    monkeypatch.setattr(progress, "INTERVAL", -1)
    assert "public.sales: 1 of 1 rows" in lake.sync(status=1)
    assert mirrored(db) == [(1, "a"), (2, "b")]
    assert re.sub(r"0:0\d:\d\d", "0:00:00", lake.run("status", status=1)).splitlines() == [
        "TABLE          DIRECTION  CATALOG  ICEBERG TABLE  LAG      STATE",
        "public.broken  import     lake     raw.broken     0:00:00  failing",
        "public.sales   import     lake     raw.sales      0:00:00  ok",
        "",
        "public.broken:",
        '  table "raw.broken" does not exist in catalog "lake"',
    ]
    assert ("SYNC_FAILING",) in db.rows("SELECT kind FROM dynamic_table.problems")

    db.execute("DROP TABLE broken")
    lake.run("unregister", "sales")
    append(table, (3, "c"))
    assert lake.sync() == ""
    assert lake.run("status") == "Nothing is imported or exported.\n"
    assert mirrored(db) == [(1, "a"), (2, "b")]
    db.execute("DELETE FROM sales")


def test_installation_from_a_wheel_and_from_git(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    def pip(*arguments):
        run(sys.executable, "-m", "pip", *arguments, "-q", "--no-index", "--no-build-isolation")

    leftovers = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "iceberg", ignore=leftovers)
    run("git", "init", "-q")
    run("git", "add", ".")
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "all")
    pip("wheel", "--no-deps", f"git+{tmp_path.as_uri()}#subdirectory=iceberg")
    [wheel] = tmp_path.glob("*.whl")
    # Without an index, this also shows that the tested versions meet the package's requirements.
    pip("install", "--prefix", "installed", wheel)

    [folder] = tmp_path.glob("installed/lib/*/site-packages")
    modules = {file.relative_to(PACKAGE) for file in PACKAGE.glob("dynamic_table_iceberg/**/*.py")}
    assert {file.relative_to(folder) for file in folder.rglob("*.py")} == modules
    usage = run("env", f"PYTHONPATH={folder}", "installed/bin/dynamic-table-iceberg", "--help")
    assert usage.startswith("usage: dynamic-table-iceberg")


@pytest.fixture
def bucket(lake, installation, tmp_path, monkeypatch):
    """Moves the catalog's warehouse to an S3 server on loopback, which keeps it in this folder."""
    rclone = installation.build.folder.parent / "s3-server/bin/rclone"
    if not rclone.exists():
        pytest.skip("tools/install-missing needs micromamba to install the S3 server")
    # rclone does not take the checksums that AWS's clients send after a body.
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    folder = tmp_path / "s3/bucket"
    folder.mkdir(parents=True)
    command = [rclone, "serve", "s3", folder.parent, "--config=", "--auth-key=key,secret"]
    with subprocess.Popen(
        [*command, "--addr=127.0.0.1:0"], stderr=subprocess.PIPE, text=True
    ) as s3:
        try:
            endpoint = next(
                m[0] for line in s3.stderr if (m := re.search(r"http://127\.0\.0\.1:\d+", line))
            )
            access = {
                "endpoint": endpoint,
                "region": "us-east-1",
                "access-key-id": "key",
                "secret-access-key": "secret",
            }
            lake.configure(warehouse="s3://bucket", **{f"s3.{k}": v for k, v in access.items()})
            yield folder
        finally:
            s3.kill()


def test_in_and_out_through_s3(lake, db, bucket):
    table = imported(lake, (1, "a"), (2, "a"), (3, "b"))
    db.execute("""
        CREATE DYNAMIC ICEBERG TABLE counts CATALOG = 'lake' SCHEDULER = DISABLE
        AS SELECT item, count(*) FROM sales GROUP BY item""")
    table.delete("id = 1")
    append(table, (4, "c"))
    assert sync(lake, db) == (1, 1)
    assert lake.rows("public.counts") == [("a", 2), ("b", 1)]
    db.execute("ALTER DYNAMIC TABLE counts REFRESH")
    lake.sync()
    assert lake.rows("public.counts") == [("a", 1), ("b", 1), ("c", 1)]
    assert {file.relative_to(bucket).parts[1] for file in bucket.rglob("*.parquet")} == {
        "sales",
        "counts",
    }
    assert not (lake.folder / "warehouse").exists()
