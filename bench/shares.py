"""Times a refresh against the share of rows updated, from 0.01% to all of them.

Three tables keep each query: one always incrementally, one always by a rebuild, and one under AUTO,
which should cost little more than the better of those two.
"""

import argparse
import sys
from pathlib import Path

from client import Session, create_database
from measure import at_most, require_equal, serve, timed
from plot import Panel, draw
from server import private_installation

SHARES = [0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 1]
QUERIES = {
    "few groups": "SELECT district, sum(v) FROM facts JOIN dims d ON d.id = dim GROUP BY 1",
    "many groups": "SELECT dim, count(*), sum(v) FROM facts GROUP BY dim",
    "join": "SELECT f.id, v, district FROM facts f JOIN dims d ON d.id = dim",
    "window": "SELECT id, sum(v) OVER (PARTITION BY dim ORDER BY id) FROM facts",
}
WAYS = {
    "incremental": ("INCREMENTAL", ""),
    "rebuild": ("INCREMENTAL", "MODE FULL"),
    "auto": ("AUTO", ""),
}


def prepare(db: Session, rows: int, query: str) -> None:
    db.execute(f"""
        CREATE TABLE dims AS SELECT id, id % 100 AS district
        FROM generate_series(0, {rows // 10}) id;
        CREATE TABLE facts AS SELECT id, abs(hashint4(id)) % {rows // 10} AS dim, id % 1000 AS v
        FROM generate_series(1, {rows}) id;
        ALTER TABLE dims ADD PRIMARY KEY (id);
        ALTER TABLE facts ADD PRIMARY KEY (id);
        CREATE INDEX ON facts (dim);
        ANALYZE""")
    for table, (mode, _) in WAYS.items():
        db.execute(
            f"CREATE DYNAMIC TABLE {table} SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}"
        )


def refresh_all(db: Session, share: float) -> dict[str, float]:
    db.execute(f"UPDATE facts SET v = v + 1 WHERE id % 10000 < {share * 10000}")
    db.execute("VACUUM")
    return {
        table: timed(db, f"ALTER DYNAMIC TABLE {table} REFRESH {how}")
        for table, (_, how) in WAYS.items()
    }


def sweep(db: Session, name: str, rounds: int) -> Panel:
    panel = Panel(name, {way: [] for way in WAYS})
    for share in SHARES:
        runs = [refresh_all(db, share) for _ in range(rounds)]
        for way, points in panel.lines.items():
            points.append((share, min(run[way] for run in runs)))
        times = ", ".join(f"{way} {points[-1][1]:.1f} ms" for way, points in panel.lines.items())
        print(f"{name}, {share:.2%}: {times} ({db.last_refresh_action('auto')})", flush=True)
    for way in WAYS:
        require_equal(db, way, QUERIES[name])
    return panel


def worst_ratio(panel: Panel) -> float:
    times = {way: [time for _, time in points] for way, points in panel.lines.items()}
    better = map(min, times["incremental"], times["rebuild"])
    return float(max(auto / best for auto, best in zip(times["auto"], better, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=2, help="of which the fastest counts")
    parser.add_argument("--only", nargs="+", choices=QUERIES, default=QUERIES, help="queries")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    options = parser.parse_args()

    panels = []
    with private_installation() as installation, serve(installation) as server:
        for number, name in enumerate(options.only):
            db = create_database(server, f"shares_{number}")
            prepare(db, options.rows, QUERIES[name])
            panels.append(sweep(db, name, options.rounds))
    if options.plot:
        options.plot.write_text(draw(panels))
    verdicts = [
        at_most(f"{panel.title}: AUTO at its worst, times the better way", worst_ratio(panel), 1.3)
        for panel in panels
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
