"""Packs the last commit as dynamic_table-VERSION.tar.gz in the current folder, for PGXN.

Refuses if META.json or debian/changelog disagrees with the version in the control file.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from build import CHECKOUT


def git(*arguments: str) -> str:
    done = subprocess.run(["git", "-C", CHECKOUT, *arguments], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit("the archive is made from a commit, and git failed")
    return done.stdout


def committed(name: str) -> str:
    return git("show", f"HEAD:./{name}")


def main() -> None:
    [extension] = re.findall(r"default_version = '(.*)'", committed("dynamic_table.control"))
    release = extension + ".0" * (2 - extension.count("."))  # PGXN wants three numbers.
    meta = json.loads(committed("META.json"))
    provided = meta["provides"]["dynamic_table"]
    for what, found, expected in [
        ("the version in META.json", meta["version"], release),
        ("the provided version in META.json", provided["version"], release),
        ("the provided file in META.json", provided["file"], f"sql/dynamic_table--{extension}.sql"),
        (
            "the version in debian/changelog",
            committed("debian/changelog").split()[1],
            f"({release})",
        ),
    ]:
        if found != expected:
            sys.exit(f"{what} is {found}, but the control file calls for {expected}")

    if git("status", "--porcelain"):
        print("Changes that are not committed are left out.", file=sys.stderr)
    name = f"dynamic_table-{release}"
    archive = Path(f"{name}.tar.gz").absolute()
    git("archive", f"--prefix={name}/", f"--output={archive}", "HEAD")
    print(archive)


if __name__ == "__main__":
    main()
