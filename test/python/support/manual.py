"""The pages of the manual, and their SQL examples."""

import re

from build import CHECKOUT

PAGES = {
    page.stem: page
    for pattern in ("README.md", "CONTRIBUTING.md", "doc/*.md")
    for page in sorted(CHECKOUT.glob(pattern))
}
EXAMPLE = re.compile(
    r"^<!-- given:(.*?)-->|^```sql\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def text(name):
    return PAGES[name].read_text()


def examples(name):
    """Each one's SQL, and the output that the page shows, if any."""
    return [(given or sql, shown) for given, sql, shown in EXAMPLE.findall(text(name))]
