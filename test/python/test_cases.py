"""Runs the trap cases in test/cases: after every step, a dynamic table must equal its query.

A file holds cases made of these markers, each on a line of its own:

    -- case: NAME        -- why: TEXT        -- expect: incremental | any
    -- setup             -- query            -- step (repeated)

`expect: incremental` forbids recomputing in any step. The cases in recomputed.txt must
be refused under REFRESH_MODE = ADAPTIVE; all others must be accepted under INCREMENTAL.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

FOLDER = Path(__file__).parent.parent / "cases"


@dataclass
class Case:
    name: str
    may_recompute: bool
    setup: str
    query: str
    steps: list[str]


def read_cases(file):
    for text in re.split(r"^-- case: ", file.read_text(), flags=re.M)[1:]:
        head, setup, query, *steps = re.split(r"^-- (?:setup|query|step) *\n", text, flags=re.M)
        name = f"{file.stem}/{head.split()[0]}"
        yield Case(name, "-- expect: any" in head, setup, query.strip(), steps)


CASES = [case for file in sorted(FOLDER.glob("*.sql")) for case in read_cases(file)]
RECOMPUTED = set(re.sub("#.*", "", (FOLDER / "recomputed.txt").read_text()).split())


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
