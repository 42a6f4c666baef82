"""Runs scenarios against a server."""

from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

import psycopg
from psycopg.errors import QueryCanceled
from psycopg.pq import TransactionStatus

import client
from fuzz import readers
from fuzz.choices import Choices
from fuzz.filters import wrong_frozen_rows
from fuzz.scenarios import SETTINGS, STALENESS, Scenario

DATABASE = "fuzz"
ELSEWHERE = "/* In a second session */ "
KEYED_READS = 2  # After each fresh read of a whole table.
FAULT = "the changes raised an error"  # No generated expression can.


@dataclass(eq=False)
class Failure(Exception):
    kind: str  # Shrinking keeps to one kind.
    detail: str
    steps: list  # Up to the one that failed.

    def __str__(self):
        comment = "\n".join(f"-- {line}" for line in [self.kind, *self.detail.splitlines()])
        script = "\n".join(f"{ELSEWHERE * step.elsewhere}{step.sql};" for step in self.steps)
        return f"CREATE EXTENSION IF NOT EXISTS dynamic_table;\n{script}\n{comment}"


def describe(error):
    context = [error.diag.message_detail, error.diag.context, error.diag.source_function]
    return f"ERROR: {error.diag.message_primary}", "\n".join(filter(None, context))


def keep_warning(warnings, notice):
    if notice.severity_nonlocalized == "WARNING":
        warnings.append((f"WARNING: {notice.message_primary}", notice.message_detail or ""))


def is_slow_by_itself(session, table):
    """A comparison runs the plain query several times, within a timeout ten times this one."""
    if not table:
        return False
    if session.info.transaction_status != TransactionStatus.IDLE:
        session.execute("ROLLBACK")
    try:
        session.execute(
            f"RESET {STALENESS}; SET statement_timeout = '3s';"
            f" SELECT count(ROW(q.*)::text) FROM ({table.plain_query()}) q"
        )
    except psycopg.Error as error:
        return isinstance(error, QueryCanceled)
    return False


class Runner:
    def __init__(self, server, mode):
        self.server = server
        self.mode = mode
        self.statistics = Counter()  # Of queries.
        self.actions = Counter()  # Of refreshes, by mode.
        self.too_slow = 0  # Scenarios that were given up.
        self.drawn = {}  # The last rows of each table, with the values computed once.
        self.frozen = {}  # And its frozen rows.
        self.hidden = defaultdict(set)  # Rows that one has hidden, if only until it was erased.

    def new_database(self):
        """Leaves behind the dead catalog rows of earlier scenarios."""
        with client.connect(self.server) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
        client.create_database(self.server, DATABASE).close()

    def check(self, seed):
        """Raises Failure unless the seed's scenario passes."""
        results = self.run(Scenario(self.mode).generate(Choices(seed)))
        self.too_slow += not results
        for table, seen in results.items():
            if table.name.startswith("q"):
                self.statistics.update(table.constructs)
                self.statistics["queries"] += 1
                self.statistics["result: ever has rows"] += any(seen)
                self.statistics["result: changes"] += len(set(seen)) > 1
                self.statistics["result: changes twice or more"] += len(set(seen)) > 2

    def run(self, scenario):
        """The successive contents of each dynamic table; none if a query is too slow to check."""
        self.drawn = {}
        self.hidden.clear()
        results = {table: [] for table in scenario.dynamic_tables}
        with (
            closing(client.connect(self.server, DATABASE)) as first,
            closing(client.connect(self.server, DATABASE)) as second,
        ):
            second.execute(SETTINGS)
            first.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            warnings = []
            for session in (first, second):
                session.add_notice_handler(partial(keep_warning, warnings))
            for count, step in enumerate(scenario.steps, 1):
                session = second if step.elsewhere else first
                try:
                    problem = self.run_step(session, step, results)
                except psycopg.Error as error:
                    if isinstance(error, QueryCanceled) and is_slow_by_itself(session, step.table):
                        return {}
                    problem = self.crash(error) if session.broken else describe(error)
                if warnings and not session.broken:  # It explains the rebuild that follows it.
                    problem = warnings[0]
                if problem:
                    raise Failure(*problem, scenario.steps[:count])
        return results

    def run_step(self, session, step, results):
        """The kind and detail of what is wrong, if anything is."""
        if not step.table:
            session.execute(step.sql)
            return None
        name = step.table.name
        history = (
            "SELECT refresh_action, action_reason FROM dynamic_table.refresh_history"
            f" WHERE relid = '{name}'::regclass ORDER BY refresh_version DESC LIMIT 1"
        )
        [(stored, expected, drawn, frozen, offered, hidden, miscounted)] = session.rows(step.sql)
        self.hidden[name] |= set(hidden.splitlines())
        have, want = Counter(stored.splitlines()), Counter(expected.splitlines())
        lines = [f"extra:   {row}" for row in (have - want).elements()]
        lines += [f"missing: {row}" for row in want - have if row not in self.hidden[name]]
        if lines:
            return "The table differs from its query.", "\n".join(lines[:20])
        if miscounted and not step.fresh:
            return "The violations were miscounted.", f"expected: {miscounted}"
        if not step.refreezes:
            if name.startswith("u"):  # Its consumers may have refreshed it several times.
                offered = frozen
            if wrong := wrong_frozen_rows(self.frozen[name], frozen, offered):
                return "The frozen rows changed.", wrong
        if step.fresh:
            c = Choices(f"{name}/{len(results[step.table])}")
            return self.check_fresh_read(session, step) or self.check_some_keys(session, step, c)
        self.frozen[name] = frozen
        if drawn and name in self.drawn:
            kept = Counter(drawn.splitlines()) & Counter(self.drawn[name].splitlines())
            stayed = Counter(stored.splitlines()) & Counter(results[step.table][-1].splitlines())
            if kept.total() != stayed.total():
                return "A value was computed again.", f"{self.drawn[name]}\nbecame\n{drawn}"
        self.drawn[name] = drawn
        results[step.table].append(stored)
        if step.actions:
            [(action, reason)] = session.rows(history)
            self.actions[step.table.mode, action] += 1
            if action not in step.actions or (reason or "").startswith(FAULT):
                return f"The refresh's action was {action}.", reason or ""
        return None

    def check_fresh_read(self, session, step):
        """A fault in the rules would otherwise hide behind the defining query."""
        [explained] = session.value(f"EXPLAIN (ANALYZE, FORMAT JSON) TABLE {step.table.name}")
        method = explained["Plan"]["Answered From"]
        self.actions[step.table.mode, f"previewed, from the {method}"] += 1
        reason = explained["Plan"].get("Reason", "")
        if method == "defining query" and ("FULL" not in step.actions or reason.startswith(FAULT)):
            return "A fresh read ran the query.", reason
        return None

    def check_some_keys(self, session, step, c):
        """Reads with conditions get their part of the rows that were just found right."""
        name, checks = step.table.name, step.table.checks
        names = [
            column.name
            for column in session.execute(f"SELECT * FROM {name} WHERE false").description
        ]
        for where in (readers.condition(c, names) for _ in range(KEYED_READS)):
            read = f"SELECT * FROM {name} WHERE {where}"
            differences = readers.differences(c, name, names, where)
            if wrong := session.rows(differences):
                return "A fresh read of some keys differs.", f"{differences}\n{wrong[:20]}"

            # An error would otherwise hide behind the second try, without the conditions.
            plan = session.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {read}")[0]["Plan"]
            worked = plan.get("Answered From", "stored rows") != "stored rows"
            if worked and "Restricted By" not in plan and not (checks.region or checks.fatal):
                return "A fresh read of some keys was done for all.", read
        return None

    def crash(self, error):
        """Waits until the server has noticed the loss of a backend, and has recovered."""
        lines = []

        def noticed():
            lines.extend(self.server.take_log_problems())
            return any("terminating any other" in line for line in lines)

        with suppress(TimeoutError):  # A FATAL error ends only the session.
            client.wait_until(noticed, timeout=5)
        client.wait_until(self.server.is_ready, "recovery from a crash")
        return "The session was lost.", "\n".join(lines) or str(error)
