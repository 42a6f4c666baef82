"""After every step of a trap case, a dynamic table must equal its query. See support/cases.py."""

import psycopg
import pytest

from cases import CASES, RECOMPUTED


def create(db, case, mode):
    table = f"maintained_{mode.lower()}"
    db.execute(
        f"CREATE DYNAMIC TABLE {table} SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {case.query}"
    )
    assert db.rows_that_differ(table, case.query) == 0, f"{table} is wrong when created"
    return table


def run_steps(db, case, modes, may_recompute):
    tables = [create(db, case, mode) for mode in modes]
    for number, step in enumerate(case.steps, 1):
        db.execute(step)
        for table in tables:
            db.execute(f"ALTER DYNAMIC TABLE {table} REFRESH")
            where = f"{table} after step {number}: {step.strip()}"
            assert db.rows_that_differ(table, case.query) == 0, where
            if not may_recompute:
                assert db.last_refresh_action(table) in ("INCREMENTAL", "NO_DATA"), where


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(db, case):
    if "provider = icu" in case.setup and not db.has_icu():
        pytest.skip(f"{case.name} needs a server built with ICU")
    # A schema outside the default search path shows up names that a refresh fails to qualify.
    db.execute("CREATE SCHEMA trial; SET search_path = trial; SET statement_timeout = '20s'")
    db.execute(case.setup)
    if case.name in RECOMPUTED:
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            create(db, case, "ADAPTIVE")
        run_steps(db, case, ["AUTO"], may_recompute=True)
    elif case.may_recompute:
        run_steps(db, case, ["INCREMENTAL", "AUTO"], may_recompute=True)
    else:
        run_steps(db, case, ["INCREMENTAL"], may_recompute=False)


def test_every_listed_case_exists():
    assert RECOMPUTED - {case.name for case in CASES} == set()
