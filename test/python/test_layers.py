"""Each folder of src/ uses only those below it in the table of doc/architecture.md."""

import re

import manual
from build import CHECKOUT

SRC = CHECKOUT / "src"
LAYERS = [SRC / name for name in re.findall(r"^\| `src/(.+?)`", manual.text("architecture"), re.M)]
CODE = {
    file: re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.DOTALL)
    for file in sorted(SRC.rglob("*.[ch]"))
}


def depth(file):
    """The library's entry point is above all folders."""
    if file == SRC / "dynamic_table.c":
        return -1
    return LAYERS.index(file if file.parent == SRC else file.parent)


def upward(uses):
    assert uses
    return [f"{file}: {name}" for file, name, used in uses if depth(used) < depth(file)]


def test_the_table_has_every_folder():
    assert sorted(LAYERS) == sorted({file.parent for file in CODE} - {SRC} | {SRC / "compat.h"})


def test_includes_point_down():
    uses = [
        (file, name, SRC / name)
        for file, code in CODE.items()
        for name in re.findall(r'^#include "(.+)"', code, re.M)
        if SRC / name in CODE
    ]
    assert upward(uses) == []


def test_calls_point_down():
    """A header could declare a function of a folder above its own."""
    homes = {n: file for file, code in CODE.items() for n in re.findall(r"^(dt_\w+)\(", code, re.M)}
    uses = [
        (file, name, homes[name])
        for file, code in CODE.items()
        for name in set(re.findall(r'(?<!")\bdt_\w+', code)) & homes.keys()
    ]
    assert upward(uses) == []


def test_pages_name_files_that_exist():
    pages = [manual.text("architecture"), manual.text("CONTRIBUTING")]
    pages.append((SRC / "compiler/README.md").read_text())
    names = {name for page in pages for name in re.findall(r"`([\w/]+\.[ch])`", page)}
    assert names
    assert {name for name in names if not any(file.match(name) for file in CODE)} == set()
