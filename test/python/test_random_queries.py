"""Random nested queries under random writes: after each refresh the table equals its query.

A failure is reported as a script for psql. CONTRIBUTING.md describes the FUZZ_ variables.
"""

import math
import os
import time

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from fuzz.runner import Failure, Runner
from fuzz.scenarios import QUERIES
from fuzz.shrinking import Shrinker
from server import Server

SEED = os.environ.get("FUZZ_SEED", "0")
MODE = os.environ.get("FUZZ_MODE", "INCREMENTAL")
SHRINK_SECONDS = float(os.environ.get("FUZZ_SHRINK_SECONDS", "60"))
SCENARIOS_PER_BATCH = 10
QUERIES_PER_BATCH = SCENARIOS_PER_BATCH * QUERIES
BATCHES = math.ceil(int(os.environ.get("FUZZ_QUERIES", "2000")) / QUERIES_PER_BATCH)


@pytest.fixture(scope="module")
def runner(installation, request):
    with Server(installation, {"autovacuum": "off"}) as server:
        runner, start = Runner(server, MODE), time.monotonic()
        yield runner
        seconds = time.monotonic() - start
    if "FUZZ_QUERIES" in os.environ:
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print_statistics(runner, seconds)


def print_statistics(runner, seconds):
    queries = runner.statistics.pop("queries", 0)
    print()
    for name, count in sorted(runner.statistics.items(), key=lambda item: item[0].lower()):
        print(f"{count / queries:6.1%}  {name}")
    for (mode, action), count in sorted(runner.actions.items()):
        print(f"{count:6}  refreshes under {mode} were {action}")
    if runner.too_slow:
        print(f"{runner.too_slow} scenarios were given up, as PostgreSQL is slow at a plain query")
    print(f"{queries} queries passed in {seconds:.0f} seconds, with FUZZ_SEED={SEED}")


@pytest.mark.parametrize("batch", range(BATCHES), ids="batch{:04}".format)
def test_table_equals_its_query(runner, batch):
    failures = []

    @seed(f"{SEED}/{batch}")
    @settings(
        max_examples=SCENARIOS_PER_BATCH,
        phases=[Phase.generate],  # A seed has no smaller form. Shrinker works on what it generates.
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.binary(min_size=8, max_size=8))
    def search(drawn):
        scenario_seed = f"{SEED}:{batch}:{drawn.hex()}"  # Every batch begins by drawing zeros.
        # Hypothesis would run a failure again, and drop its script if it did not recur.
        try:
            if not failures:
                runner.check(scenario_seed)
        except Failure as failure:
            failures.append(Shrinker(runner, scenario_seed, failure, SHRINK_SECONDS))

    runner.new_database()
    search()
    if failures:
        failure = failures[0].shrink()
        runner.server.take_log_problems()
        pytest.fail(report(failure, batch), pytrace=False)
    assert not runner.server.take_log_problems()


def report(failure, batch):
    return (
        f"-- {failure.kind}\n"
        f"-- Repeat with: make fuzz FUZZ_SEED={SEED} FUZZ_MODE={MODE}"
        f" FUZZ_QUERIES={(batch + 1) * QUERIES_PER_BATCH} FUZZ_OPTS='-k batch{batch:04}'\n"
        f"-- Or run this in an empty database:\n{failure}"
    )
