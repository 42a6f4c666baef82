"""The reference has every statement, view, function and setting, and the manual's links hold."""

import re

import pytest

import manual
from build import CHECKOUT

DDL = CHECKOUT / "src/ddl"
SOURCES = {str(file.relative_to(DDL)): file.read_text() for file in DDL.rglob("*.c")}
ALL_SOURCES = "".join(SOURCES.values())
PHRASE = re.compile(r'dt_syntax_(?:take|at|expect)\(&?parser,\s*"([a-z_ ]+)"')
TABLE_ENTRY = re.compile(r'^\t\{"([a-z_ ]+?)(?: \()?",', re.MULTILINE)
POSTGRESQLS_OWN = {"setof", "uescape", "with time"}


def headings(text):
    """Each heading's anchor, and what follows it up to the next."""
    _, *parts = re.split(r"^#+ (.*)\n", text, flags=re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2]]
    assert len(set(anchors)) == len(anchors), "two headings have the same anchor"
    return dict(zip(anchors, parts[1::2], strict=True))


def test_keywords():
    """Each phrase that the parser knows has its words, in order, on a line of these pages."""
    pages = "".join(map(manual.text, ["reference", "privileges", "scheduling", "policies"]))
    tables = SOURCES["commands/options.c"] + SOURCES["grammar/syntax.c"]
    phrases = {*PHRASE.findall(ALL_SOURCES), *TABLE_ENTRY.findall(tables)}
    assert {"swap", "alter warehouse", "target_lag", "undrop"} <= phrases

    pages = pages.replace("DESC[RIBE]", "DESC DESCRIBE")
    patterns = {p: r"\b.*\b".join(re.split("[ _]", p.upper())) for p in phrases - POSTGRESQLS_OWN}
    words = pages.replace("_", " ")
    missing = [p for p, pattern in patterns.items() if not re.search(rf"\b{pattern}\b", words)]
    assert missing == []


def test_statements():
    listed = headings(manual.text("reference"))["statements"]
    phrases = set(PHRASE.findall(SOURCES["grammar/parser.c"]))
    verbs = phrases - {"cascade", "restrict", "desc"}
    on_tables = [v if v in ("grant", "revoke") else f"{v} dynamic table" for v in verbs]
    on_warehouses = re.findall(r'"(\w+ warehouses?)"', ALL_SOURCES)
    assert on_tables and on_warehouses
    assert [name for name in on_tables + on_warehouses if f"`{name.upper()}" not in listed] == []


def test_views_and_their_columns(db):
    views = dict(
        db.rows("""
            SELECT table_name, array_agg(column_name::text) FROM information_schema.columns
            WHERE table_schema = 'dynamic_table' GROUP BY 1""")
    )
    listed = re.findall(r"^\| \[`(\w+)`\]\(([\w-]+)\.md#(.*?)\)", manual.text("reference"), re.M)
    assert {view for view, _, _ in listed if view.islower()} == set(views)
    for view, page, anchor in listed:
        section = headings(manual.text(page))[anchor]
        missing = [column for column in views.get(view, []) if f"`{column}`" not in section]
        assert missing == [], view


def test_functions(db):
    names = "SELECT proname FROM pg_proc WHERE pronamespace = 'dynamic_table'::regnamespace"
    first_cells = re.findall(r"^\| `\w+\(.*? \|", manual.text("reference"), re.MULTILINE)
    listed = re.findall(r"`(\w+)\(", "".join(first_cells))
    assert sorted(listed) == sorted(name for (name,) in db.rows(names))


def test_settings_and_their_defaults(db):
    settings = "SELECT name, current_setting(name) FROM pg_settings WHERE name ^@ 'dynamic_table.'"
    listed = re.findall(r"^\| `(dynamic_table\.\w+)` \| `(.*?)`", manual.text("reference"), re.M)
    assert sorted(listed) == sorted(db.rows(settings))


@pytest.mark.parametrize(
    "page", [*manual.PAGES.values(), CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.stem
)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in headings(target.read_text()), f"{path}#{anchor}"


def test_readme_lists_every_page():
    pages = {f"doc/{page.name}" for page in CHECKOUT.glob("doc/*.md")}
    assert set(re.findall(r"^\| \[.*?\]\((doc/.*?)\)", manual.text("README"), re.M)) == pages
