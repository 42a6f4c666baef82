"""The trap cases in test/cases.

A file holds cases made of these markers, each on a line of its own:

    -- case: NAME        -- why: TEXT        -- expect: incremental | any
    -- setup             -- query            -- step (repeated)

`expect: incremental` forbids recomputing in any step. The cases in recomputed.txt must
be refused under REFRESH_MODE = ADAPTIVE; all others must be accepted under INCREMENTAL.
"""

import re
from dataclasses import dataclass

from build import CHECKOUT

FOLDER = CHECKOUT / "test/cases"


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
