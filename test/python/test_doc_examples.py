"""The examples of each page in doc/ that is marked <!-- tested --> run as written.

A page's SQL blocks run through psql, in order, in one new database. A text block right after
one is its output, messages included; one without may print anything but an error.
"""

import re
import subprocess
from pathlib import Path

import pytest

DOC = Path(__file__).resolve().parents[2] / "doc"
PAGES = [page for page in sorted(DOC.glob("*.md")) if "<!-- tested -->" in page.read_text()]
EXAMPLE = re.compile(r"^```sql\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
NOISE = re.compile(r"\s*|\(\d+ rows?\)")
SEPARATOR = "-- end of example --"


def lines(text):
    return [line.rstrip() for line in text.splitlines() if not NOISE.fullmatch(line)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(server, db, page):
    examples = EXAMPLE.findall(page.read_text())
    assert examples
    done = subprocess.run(
        ["psql", "--no-psqlrc", "--quiet"],
        input="".join(f"{sql}\\echo '{SEPARATOR}'\n" for sql, _ in examples),
        env=server.environment(db.info.dbname),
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
